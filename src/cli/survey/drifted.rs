//! One owned object with its drift, and putting fields of it back.

use std::sync::Arc;

use crate::{
    cli::session::{Session, WRITE},
    cluster::{ApiError, Write},
    field::{Doc, Json, restore},
    marks::{DriftKind, Entry, Source},
    object::{Declared, Target},
    owner::OwnerRef,
    plan::DriftedField,
    render::patch,
};

pub struct Drifted {
    pub target: Target,
    pub owner: OwnerRef,
    /// The last good manifest.
    pub declared: Arc<Declared>,
    pub server_side: bool,
    /// None for a deleted object.
    pub live: Option<Doc>,
    pub fields: Vec<DriftedField>,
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
    pub(super) async fn forget_pruned_fields(&mut self, session: &Session) {
        let is_doubtful = |entry: &Entry| (entry.kind, entry.source) == (DriftKind::Removed, Source::Found);
        let doubtful: Vec<_> = self.entries().filter(|entry| is_doubtful(entry)).collect();
        if let Some(live) = self.live.as_ref().filter(|_| !doubtful.is_empty())
            && let Ok(result) = self.restore(session, live.json(), &doubtful, Write { dry_run: true, ..WRITE }).await
        {
            self.fields
                .retain(|DriftedField { entry, .. }| !is_doubtful(entry) || entry.path.get(result.json()).is_some());
        }
    }
}
