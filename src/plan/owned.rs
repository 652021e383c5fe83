//! One owned object, together with the settings that apply to it.

use jiff::Timestamp;

use crate::{
    field::Json,
    marks::{DriftRecord, Mark, Overrides},
    object::{ObjectId, Target},
    owner::Ownership,
    policy::{Labels, Mode, ObjectScope, Policy, Scope, Settings},
};

pub struct OwnedObject<'a> {
    pub target: &'a Target,
    pub ownership: Ownership<'a>,
    /// As the API server has it. For an object that is gone or was not read, as it is declared.
    pub stored: Json<'a>,
    pub settings: Settings<'a>,
    pub now: Timestamp,
    /// The namespace whose rules and unlock apply.
    pub namespace: Option<Json<'a>>,
    /// Why the audit could not store the edited values. driftgate then resets none of them.
    pub unsaved: Option<&'a String>,
}

impl<'a> OwnedObject<'a> {
    /// With no policy, the object is seen as it is in a cluster without driftgate.
    pub fn new(
        target: &'a Target,
        ownership: Ownership<'a>,
        stored: Json<'a>,
        namespace: Option<Json<'a>>,
        policy: Option<&'a Policy>,
        now: Timestamp,
    ) -> Self {
        let mut object =
            Self { target, ownership, stored, settings: Settings::absent(), now, namespace, unsaved: None };
        if let Some(policy) = policy {
            object.settings = policy.resolve(object.scope(stored));
        }
        object
    }

    /// The name of the namespace whose rules and unlock apply. A cluster-scoped object goes with its release.
    pub fn namespace_of<'n>(id: &'n ObjectId, ownership: &Ownership<'n>) -> &'n str {
        match ownership.release() {
            _ if id.is("Namespace") => &id.name,
            Some(release) if id.namespace.is_empty() => &release.namespace,
            _ => &id.namespace,
        }
    }

    /// What rules see of this object when it has the labels of `version`.
    pub fn scope<'s>(&'s self, version: Json<'s>) -> Scope<'s> {
        let id = &self.target.id;
        Scope {
            namespace: Self::namespace_of(id, &self.ownership),
            namespace_labels: self.namespace.and_then(labels),
            owner: self.ownership.profile().name,
            release: self.ownership.release().map(|release| release.name.as_str()),
            object: Some(ObjectScope { kind: &id.kind, name: &id.name, labels: labels(version) }),
        }
    }

    pub fn is_off(&self) -> bool {
        self.settings.mode == Mode::Off
    }

    /// Whether the object, with these overrides, or its namespace is unlocked.
    pub fn is_unlocked(&self, overrides: Overrides) -> bool {
        overrides.is_unlocked(self.now)
            || self.namespace.is_some_and(|namespace| Overrides::of(namespace).is_unlocked(self.now))
    }

    /// As a drift record names the release.
    pub fn release_name(&self) -> Option<String> {
        self.ownership.release().map(ToString::to_string)
    }

    /// Every mark that `version` should be stored with, whatever the request says about them.
    pub fn marks(&self, mut record: DriftRecord, overrides: Overrides, version: Json) -> Vec<Mark> {
        record.release = self.release_name();
        let mut marks = Vec::from(record.marks(&self.target.uid, version));
        marks.extend(overrides.marks(self.now));
        marks.extend(self.ownership.marks.iter().cloned());
        marks
    }
}

pub fn labels(object: Json) -> Labels {
    object.at(&["metadata", "labels"])
}
