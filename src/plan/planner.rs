//! Finding the fields that a plan is about.

use std::{collections::BTreeMap, sync::Arc};

use super::{Allowance, Occasion, OwnedObject, Plan, PlannedField};
use crate::{
    drift::{self, Drift},
    field::{Edit, Json, Match, Path, PathSet, Place, Shape, compare},
    marks::{DriftKind, DriftRecord, Entry, Keep, Overrides, Source},
    request::{Change, User},
};

pub(super) struct Planner<'a, 's> {
    pub object: &'a OwnedObject<'a>,
    pub shape: &'a Shape<'s>,
    pub occasion: Occasion<'a>,
    /// The keep in force.
    pub keep: Option<Keep>,
    /// False under an unlock, and for an upgrade that is known to go ahead.
    pub may_refuse: bool,
    /// The values that the owner would change and the keep holds.
    pub held: PathSet,
    /// The values that the owner declared so far, and now removes.
    pub removed: PathSet,
}

/// What a fate depends on.
pub(super) struct Difference<'p, 'a> {
    pub path: &'p Path,
    pub kind: DriftKind,
    pub source: Source,
    pub live: Option<Json<'a>>,
    pub wanted: Option<Json<'a>>,
}

impl<'s: 'a, 'a> Planner<'a, 's> {
    pub fn new(
        object: &'a OwnedObject<'a>,
        shape: &'a Shape<'s>,
        overrides: Overrides,
        occasion: Occasion<'a>,
    ) -> Self {
        let is_upgrading = matches!(occasion, Occasion::Upgrade { .. } | Occasion::OwnersWrite { .. })
            && object.ownership.profile().has_upgrades();
        Self {
            object,
            shape,
            occasion,
            keep: overrides.keep(object.now).filter(|_| !object.is_off()),
            may_refuse: !is_upgrading && !object.is_unlocked(overrides),
            held: PathSet::default(),
            removed: PathSet::default(),
        }
    }

    pub fn whole_object(self) -> Plan<'a> {
        let deleted = self.planned(Entry::found(Path::default(), DriftKind::Deleted), None, None);
        self.finish(vec![deleted], Vec::new(), PathSet::default())
    }

    pub fn edited_fields(self, change: &Change, edits: &[Edit<'a>], record: &DriftRecord) -> Plan<'a> {
        let recorded: PathSet = record.fields.iter().map(|entry| &entry.path).collect();
        let source = if change.is_by_controller() { Source::Controller } else { Source::Person };
        let tool = if source == Source::Person { change.tool() } else { None };
        let for_the_whole_request = self.allowance_for_request(change);
        let mut fields = Vec::new();
        for edit in edits {
            let Some(kind) = drift::of_edit(edit, recorded.overlaps(&edit.path)) else { continue };
            let (by, at) = (change.user.username.into(), Some(self.object.now));
            let entry =
                Entry { path: edit.path.clone(), kind, by, tool: tool.map(Into::into), at, source, moved: None };
            let allowed = for_the_whole_request.or_else(|| self.allowance_for_field(&change.user, &entry));
            fields.push(PlannedField {
                replaced: edit.before,
                allowed,
                ..self.planned(entry, edit.after, edit.declared[0])
            });
        }
        self.finish(fields, Vec::new(), PathSet::default())
    }

    fn allowance_for_request(&self, change: &Change) -> Option<Allowance> {
        if change.is_preview() {
            Some(Allowance::Preview)
        } else {
            self.object.ownership.employs(change.user.username).then_some(Allowance::OwnAccount)
        }
    }

    fn allowance_for_field(&self, user: &User, entry: &Entry) -> Option<Allowance> {
        if self.object.settings.allows(user.username, &user.groups, Some(&entry.path)) {
            Some(Allowance::Policy)
        } else if entry.kind == DriftKind::Added && entry.source == Source::Controller {
            Some(Allowance::ControllersAddition)
        } else {
            None
        }
    }

    pub fn every_field(mut self, record: &DriftRecord) -> Plan<'a> {
        let ownership = &self.object.ownership;
        // Drift is measured from what was declared so far. A new manifest can only excuse it.
        let mut manifests: Vec<_> = ownership.so_far().iter().map(|declared| declared.json()).collect();
        // Revisions share the documents that did not change, so this is also false for an unchanged object.
        let is_new = !Arc::ptr_eq(ownership.next(), &ownership.so_far()[0]);
        manifests.extend(is_new.then(|| ownership.next().json()));
        let next = if is_new { manifests.len() - 1 } else { 0 };
        let drifts = drift::current(self.shape, &manifests, record, ownership.profile().field_manager);
        let drifted: PathSet = drifts.iter().map(|drift| &drift.entry.path).collect();

        // With the same manifest and no keep, the owner only undoes the drift.
        let changes = if is_new || self.keep.is_some() { self.owners_changes() } else { Vec::new() };
        let (held, written): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|edit| self.keeps(edit, || edit.changes_any(&drifted)));
        self.held = held.iter().map(|edit| &edit.path).collect();
        self.removed = written.iter().filter(|edit| edit.after.is_none()).map(|edit| &edit.path).collect();
        let written: PathSet = written.iter().map(|edit| &edit.path).collect();

        let held = self.held_fields(&held, &drifts);
        let mut fields = Vec::new();
        for Drift { mut entry, live, declared } in drifts {
            // An addition that the new manifest declares otherwise is a changed field from now on.
            if entry.kind == DriftKind::Added && declared[next].is_some() && written.overlaps(&entry.path) {
                entry.kind = DriftKind::Changed;
            }
            // Nothing records who made an allowed edit, so only an entry for everyone can be recognised.
            let allowed = self.object.settings.allows("", &[], Some(&entry.path)).then_some(Allowance::Policy);
            fields.push(PlannedField { allowed, ..self.planned(entry, live, declared[next]) });
        }
        self.finish(fields, held, drifted)
    }

    /// What the owner would change: the fields that it declares otherwise, and those that it stops declaring.
    fn owners_changes(&self) -> Vec<Edit<'a>> {
        let ownership = &self.object.ownership;
        let (wanted, previous) = (ownership.next().json(), ownership.so_far()[0].json());
        let mut changes = drift::edits(self.shape, self.shape.object(), wanted, &[previous]);
        changes.retain(|edit| match edit.after {
            Some(_) => compare(edit.after, edit.before, Place::of(&edit.path)) == Match::Different,
            None => edit.declared[0].is_some(),
        });
        changes
    }

    fn held_fields(&self, held: &[Edit<'a>], drifts: &[Drift]) -> Vec<PlannedField<'a>> {
        let entries: BTreeMap<_, _> =
            drifts.iter().map(|drift| (drift.entry.path.0.as_slice(), &drift.entry)).collect();
        let mut fields = Vec::new();
        for edit in held {
            let kind = match (edit.before, edit.after) {
                (None, _) => DriftKind::Removed,
                (_, None) => DriftKind::Added,
                _ => DriftKind::Changed,
            };
            let found = || Entry::found(edit.path.clone(), kind);
            // An entry above the field, such as a container that was added by hand, stands for it too.
            let above = (1..=edit.path.0.len()).find_map(|depth| entries.get(&edit.path.0[..depth]));
            let mut entry = above.map(|entry| (*entry).clone());
            let declared_value_moves = edit.declared[0] != edit.after;
            if declared_value_moves {
                entry.get_or_insert_with(found).moved = Some(self.object.now);
            }
            fields.push(PlannedField { entry, ..self.planned(found(), edit.before, edit.after) });
        }
        fields
    }

    /// Whether the keep stops the owner from making `edit`.
    pub fn keeps(&self, edit: &Edit, has_drifted: impl FnOnce() -> bool) -> bool {
        let is_tie = || self.object.ownership.profile().is_tie(&edit.path);
        self.keep.as_ref().is_some_and(|keep| !is_tie() && keep.holds(edit, has_drifted))
    }

    fn planned(&self, entry: Entry, live: Option<Json<'a>>, wanted: Option<Json<'a>>) -> PlannedField<'a> {
        let (path, kind) = (entry.path.clone(), entry.kind);
        let (fate, reason) = self.fate(&Difference { path: &path, kind, source: entry.source, live, wanted });
        PlannedField { path, kind, entry: Some(entry), replaced: None, live, wanted, fate, reason, allowed: None }
    }

    fn finish(self, drift: Vec<PlannedField<'a>>, held: Vec<PlannedField<'a>>, drifted_paths: PathSet) -> Plan<'a> {
        let profile = self.object.ownership.profile();
        Plan { drift, held, keep: self.keep, profile, drifted_paths, held_paths: self.held }
    }
}
