//! One owned object's drift, judged as the webhook would judge it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    installation::Installation,
    session::{Session, WRITE},
};
use crate::{
    cluster::{ApiError, Write},
    decide::{Fate, Guard, Ownership, Target, drift},
    field::{Doc, Json, Path, restore},
    marks::{DriftKind, Entry, Overrides, Record, Source},
    owner::{Declared, Owner, helm::ReleaseId, release::Release},
    render::patch,
};

/// One object to look at; an addon has no revisions.
pub struct Candidate<'a> {
    pub target: Target,
    pub revisions: &'a [Arc<Release>],
    pub live: Option<Doc>,
}

pub struct Drifted {
    pub target: Target,
    pub owner: Owner,
    /// The last good manifest.
    pub declared: Arc<Declared>,
    pub server_side: bool,
    /// None for a deleted object.
    pub live: Option<Doc>,
    pub fields: Vec<DriftedField>,
}

pub struct DriftedField {
    pub entry: Entry,
    pub fate: Fate,
    pub declared: Option<Doc>,
    pub live: Option<Doc>,
}

impl Candidate<'_> {
    pub fn inspect(self, namespaces: &BTreeMap<String, Doc>, installation: &Installation) -> Option<Drifted> {
        let (id, live) = (&self.target.id, self.live.as_ref().map(Doc::json));
        let ownership = Ownership::helm(self.revisions.iter().map(Arc::as_ref).collect(), id)
            .or_else(|| Ownership::addon(id, live?, installation.policy.as_ref()))?;
        let (owner, declared) = (ownership.owner.clone(), ownership.last_good().clone());
        let fields = match live {
            Some(live) => {
                let record = Record::of(live);
                let adopted = ReleaseId::claimed(live, &record)
                    .zip(owner.release())
                    .is_some_and(|(claimed, release)| claimed != *release);
                if adopted || live.meta("deletionTimestamp").is_some() {
                    return None;
                }
                let (shape, now) = (id.shape(live), Timestamp::now());
                let namespace = namespaces.get(Guard::namespace_of(id, &owner)).map(Doc::json);
                let policy = installation.policy_in(namespace.filter(|_| !id.namespace.is_empty()));
                let guard = Guard::new(&self.target, ownership, live, namespace, policy, now);
                let keep = Overrides::of(live).keep(now);
                (drift::current(&shape, live, &guard.ownership.manifests(), &record).into_iter())
                    .filter(|drift| !guard.settings.allows("", &[], Some(&drift.entry.path)))
                    .map(|drift| DriftedField {
                        fate: guard.forecast(&drift, &shape, keep.as_ref()),
                        declared: drift.entry.path.get(declared.json()).map(Json::to_doc),
                        live: drift.live.map(Json::to_doc),
                        entry: drift.entry,
                    })
                    .collect()
            }
            // Helm has yet to create or has deleted it, or Kubernetes cleans it up.
            None if ownership.declared.len() < ownership.releases.len()
                || declared.json().at(&["spec", "ttlSecondsAfterFinished"]).is_some() =>
            {
                Vec::new()
            }
            None => vec![DriftedField {
                entry: Entry::found(Path::default(), DriftKind::Deleted),
                fate: Fate::ComesBack,
                declared: None,
                live: None,
            }],
        };
        let server_side = self.revisions.first().is_some_and(|release| release.server_side);
        (!fields.is_empty()).then_some(Drifted {
            target: self.target,
            owner,
            declared,
            server_side,
            live: self.live,
            fields,
        })
    }
}

impl Drifted {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.fields.iter().map(|field| &field.entry)
    }

    /// `object` with the given fields as they are in `source`.
    pub fn merged<'a>(object: Json, source: Json, entries: impl IntoIterator<Item = &'a Entry>) -> serde_json::Value {
        let mut merged = object.to_value();
        restore(&mut merged, source, entries.into_iter().map(|entry| &entry.path));
        merged
    }

    /// Patches the given fields back to their declared values.
    pub async fn restore(
        &self,
        session: &Session,
        live: Json<'_>,
        entries: &[&Entry],
        write: Write,
    ) -> Result<Doc, ApiError> {
        let restored = Self::merged(live, self.declared.json(), entries.iter().copied());
        session
            .cluster
            .patch(&self.target, patch::conditional(json_patch::diff(&live.to_value(), &restored).0, live), write)
            .await
    }

    /// A field that the API server drops looks like one that was removed. A dry run tells them apart.
    pub async fn without_pruned(mut self, session: &Session) -> Option<Self> {
        let is_doubtful = |entry: &Entry| (entry.kind, entry.source) == (DriftKind::Removed, Source::Found);
        let doubtful: Vec<_> = self.entries().filter(|entry| is_doubtful(entry)).collect();
        if let Some(live) = self.live.as_ref().filter(|_| !doubtful.is_empty())
            && let Ok(result) = self.restore(session, live.json(), &doubtful, Write { dry_run: true, ..WRITE }).await
        {
            self.fields
                .retain(|DriftedField { entry, .. }| !is_doubtful(entry) || entry.path.get(result.json()).is_some());
        }
        (!self.fields.is_empty()).then_some(self)
    }
}
