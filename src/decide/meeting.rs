//! A new manifest meets a live object: the fate of each edit, and what must be prepared for it.

use std::collections::BTreeMap;

use super::{Amendment, Fate, Field, Guard, drift, fate::Clash};
use crate::{
    field::{Edit, Match, Path, PathSet, Place, Shape, compare},
    marks::{DriftKind, Entry, Keep, Overrides, Record},
    owner::helm::is_ownership,
};

pub(super) struct Meeting {
    /// Every drifted or kept field, from its live value to the one that the owner wants.
    pub fields: Vec<Field>,
    keep: Option<Keep>,
    drifted: PathSet,
    /// The values that the manifest would change and the keep holds, each whole.
    held: PathSet,
}

impl Meeting {
    /// The guard's newest manifest is the one about to be written.
    pub fn new(guard: &Guard, shape: &Shape, record: &Record, overrides: Overrides, may_refuse: bool) -> Self {
        let live = guard.stored;
        // Drift is measured from what was declared so far; the new manifest can only excuse it.
        let mut manifests = guard.ownership.manifests();
        let wanted = manifests[0];
        manifests.rotate_left(1);
        let previous = manifests[0];
        let drifts = drift::current(shape, live, &manifests, record);
        let mut meeting = Self {
            fields: Vec::new(),
            keep: overrides.keep(guard.now),
            drifted: drifts.iter().map(|drift| &drift.entry.path).collect(),
            held: PathSet::default(),
        };

        // What the owner would change: the fields it declares otherwise, and those it stops declaring.
        let mut changes = drift::edits(shape, live, wanted, &[previous]);
        changes.retain(|edit| match edit.after {
            Some(_) => compare(edit.after, edit.before, Place::of(&edit.path)) == Match::Different,
            None => edit.declared[0].is_some(),
        });
        let (held, written): (Vec<_>, Vec<_>) = changes.into_iter().partition(|edit| meeting.holds(edit));
        let removed: PathSet = written.iter().filter(|edit| edit.after.is_none()).map(|edit| &edit.path).collect();
        let changed: PathSet = written.iter().map(|edit| &edit.path).collect();
        meeting.held = held.iter().map(|edit| &edit.path).collect();

        let by_path: BTreeMap<_, _> =
            drifts.iter().map(|drift| (drift.entry.path.0.as_slice(), &drift.entry)).collect();
        for edit in &held {
            // An entry above the edit, such as a container that was added by hand, stands for it too.
            let mut entry = (1..=edit.path.0.len())
                .find_map(|depth| by_path.get(&edit.path.0[..depth]))
                .map(|entry| (*entry).clone());
            let kind = drift_kind(edit);
            if edit.declared[0] != edit.after {
                entry.get_or_insert_with(|| Entry::found(edit.path.clone(), kind)).moved = Some(guard.now);
            }
            meeting
                .fields
                .push(Field { entry, ..Field::new(&edit.path, kind, edit.before, edit.after).fated(Fate::Kept) });
        }
        for drift in drifts.iter().filter(|drift| !meeting.held.covers(&drift.entry.path)) {
            let (entry, live, wanted) = (&drift.entry, drift.live, drift.declared[manifests.len() - 1]);
            let newly_declared = entry.kind == DriftKind::Added && wanted.is_some() && changed.overlaps(&entry.path);
            let entry = Entry { kind: if newly_declared { DriftKind::Changed } else { entry.kind }, ..entry.clone() };
            let parent = Path(entry.path.0[..entry.path.0.len() - 1].to_vec());
            let fate = if removed.covers(&parent) {
                Fate::Dropped
            } else {
                guard.fate(&Clash { entry: &entry, live, wanted }, shape, meeting.keep.as_ref(), may_refuse)
            };
            let field = Field::new(&entry.path, entry.kind, live, wanted).fated(fate);
            meeting.fields.push(Field { entry: Some(entry), ..field });
        }
        meeting
    }

    pub fn holds(&self, edit: &Edit) -> bool {
        let is_kept =
            |keep: &Keep| self.held.covers(&edit.path) || keep.holds(edit, || edit.changes_any(&self.drifted));
        !is_ownership(&edit.path) && self.keep.as_ref().is_some_and(is_kept)
    }

    pub fn fields_where(&self, test: impl Fn(&Field) -> bool) -> Vec<Field> {
        self.fields.iter().filter(|field| test(field)).cloned().collect()
    }

    /// Once a hold has made the owner a field's only claimant, only the record shows it as drift.
    pub fn kept_entries(&self) -> Vec<Entry> {
        self.fields
            .iter()
            .filter(|field| field.fate == Some(Fate::Kept))
            .filter_map(|field| field.entry.clone())
            .collect()
    }

    /// A server-side apply fails on a conflict before admission, so others' claims must go first.
    pub fn unclaiming(&self, guard: &Guard, shape: &Shape) -> Option<Amendment> {
        let in_the_way = |field: &&Field| match field.fate {
            Some(Fate::Reset | Fate::Dropped) => true,
            Some(Fate::Kept) if field.after.is_some() => true,
            Some(Fate::Kept | Fate::Stays) => shape.claims().is_inside_atomic(&field.path),
            _ => false,
        };
        let wanted = guard.ownership.declared[0].json();
        let overridden = Overrides::KEYS
            .into_iter()
            .filter(|key| wanted.annotation(key).is_some_and(|value| guard.stored.annotation(key) != Some(value)));
        let fields = self.fields.iter().filter(in_the_way).map(|field| field.path.clone());
        // The editor's claim on a value that the chart now adopts would fail the next change of it.
        let record = Record::of(guard.stored);
        let adopted = record
            .fields
            .iter()
            .map(|entry| entry.path.clone())
            .filter(|path| !self.drifted.covers(path) && path.get(wanted).is_some());
        let unclaim: Vec<_> =
            fields.chain(adopted).chain(overridden.map(|key| Path::of(&["metadata", "annotations", key]))).collect();
        // What is recorded already need not be written, and on a Role that write would be refused.
        let mut note = self.kept_entries();
        note.retain(|entry| record.find(&entry.path).is_none());
        (guard.is_server_side() && !unclaim.is_empty()).then(|| Amendment { unclaim, note, ..guard.amendment() })
    }
}

/// How the live side of `edit` differs from the wanted one.
fn drift_kind(edit: &Edit) -> DriftKind {
    match (edit.before, edit.after) {
        (None, _) => DriftKind::Removed,
        (_, None) => DriftKind::Added,
        _ => DriftKind::Changed,
    }
}
