//! One owned object together with the settings that apply to it.

use jiff::Timestamp;

use super::{Amendment, Facts, Field, Finding, Need, Ownership, Subject, Target, Topic, Voice};
use crate::{
    field::Json,
    marks::{Mark, Overrides, Record},
    owner::{ObjectId, Owner},
    policy::{Labels, ObjectScope, Policy, Scope, Settings},
};

pub struct Guard<'a> {
    pub target: &'a Target,
    pub ownership: Ownership<'a>,
    pub stored: Json<'a>,
    pub settings: Settings<'a>,
    pub now: Timestamp,
    namespace: Option<Json<'a>>,
    /// Why the audit could not store the edited values. driftgate then resets none of them.
    pub(super) unsaved: Option<&'a String>,
}

impl<'a> Guard<'a> {
    /// With no policy, the object is seen as it is in a cluster without driftgate.
    pub fn new(
        target: &'a Target,
        ownership: Ownership<'a>,
        stored: Json<'a>,
        namespace: Option<Json<'a>>,
        policy: Option<&'a Policy>,
        now: Timestamp,
    ) -> Self {
        let mut guard = Self { target, ownership, stored, settings: Settings::absent(), now, namespace, unsaved: None };
        if let Some(policy) = policy {
            guard.settings = policy.resolve(guard.scope(stored));
        }
        guard
    }

    /// None while the object's namespace is terminating.
    pub(super) fn in_cluster(
        target: &'a Target,
        ownership: Ownership<'a>,
        stored: Json<'a>,
        facts: &'a Facts,
    ) -> Result<Option<Self>, Need> {
        let namespace = match Self::namespace_of(&target.id, &ownership.owner) {
            _ if target.id.is("Namespace") => Some(stored),
            "" => None,
            name => facts.namespace(name)?,
        };
        let terminating = !target.id.namespace.is_empty()
            && namespace.is_some_and(|namespace| namespace.meta("deletionTimestamp").is_some());
        Ok((!terminating).then(|| Self {
            unsaved: facts.unsaved.get(&target.uid),
            ..Self::new(target, ownership, stored, namespace, Some(facts.policy), facts.now)
        }))
    }

    /// The namespace whose rules and unlock apply. A cluster-scoped object goes with its release.
    pub fn namespace_of<'n>(id: &'n ObjectId, owner: &'n Owner) -> &'n str {
        match owner {
            _ if id.is("Namespace") => &id.name,
            Owner::Helm(release) if id.namespace.is_empty() => &release.namespace,
            _ => &id.namespace,
        }
    }

    /// What rules see of this object when it has the labels of `object`.
    pub(super) fn scope<'s>(&'s self, object: Json<'s>) -> Scope<'s> {
        let id = &self.target.id;
        Scope {
            namespace: Self::namespace_of(id, &self.ownership.owner),
            namespace_labels: self.namespace.and_then(labels),
            release: self.ownership.owner.release().map(|release| release.name.as_str()),
            object: Some(ObjectScope { kind: &id.kind, name: &id.name, labels: labels(object) }),
        }
    }

    pub(super) fn is_unlocked(&self, overrides: Overrides) -> bool {
        overrides.is_unlocked(self.now)
            || self.namespace.is_some_and(|namespace| Overrides::of(namespace).is_unlocked(self.now))
    }

    pub(super) fn finding(&self, overrides: Overrides, voice: Voice, topic: Topic, fields: Vec<Field>) -> Finding {
        let namespace = self.namespace.map(Overrides::of).filter(|namespace| namespace.is_unlocked(self.now));
        let subject = Subject {
            target: self.target.clone(),
            owner: Some(self.ownership.owner.clone()),
            rule: self.settings.rule.map(Into::into),
            hint: self.settings.hint.map(Into::into),
            reason: namespace.and_then(|namespace| namespace.reason).or(overrides.reason).map(Into::into),
            keep: overrides.keep(self.now),
            keep_expired: overrides.has_expired(self.now),
            unsaved: self.unsaved.cloned(),
        };
        Finding { subject, voice, topic, fields }
    }

    pub(super) fn amendment(&self) -> Amendment {
        Amendment {
            target: self.target.clone(),
            release: self.ownership.owner.release().map(ToString::to_string),
            ..Amendment::default()
        }
    }

    /// Every mark that `object` should be stored with, whatever the request says about them.
    pub(super) fn marks(&self, mut record: Record, overrides: Overrides, object: Json) -> Vec<Mark> {
        record.release = self.ownership.owner.release().map(ToString::to_string);
        record.marks(&self.target.uid, object).into_iter().chain(overrides.marks(self.now)).collect()
    }
}

pub(super) fn labels(object: Json) -> Labels {
    object.at(&["metadata", "labels"])
}
