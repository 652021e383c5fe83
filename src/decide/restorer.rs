//! A program that restores declared values between upgrades, as Flux does. Keeps hold against it, unless
//! it is undoing an edit of its own, as a downscaler does in the morning.

use super::{Change, Fate, Field, Guard, Topic, Verdict, Voice, change::Update, drift, writer};
use crate::{
    field::{Claims, Edit, Manager, PathSet, rewritten},
    marks::{DriftKind, Entry, Keep, Overrides, Record, Source},
    owner::helm::is_ownership,
};

/// Takes out of `edits` those that would restore a kept field's declared value.
pub(super) fn hold(
    update: &Update,
    guard: &Guard,
    keep: &Keep,
    edits: &mut Vec<Edit>,
    record: &mut Record,
    verdict: &mut Verdict,
) {
    let shape = guard.target.id.shape(update.old);
    let mut known = record.clone();
    known.fields = drift::entries(&shape, update.old, &guard.ownership.manifests(), record);
    let drifted: PathSet = known.fields.iter().map(|entry| &entry.path).collect();
    let is_helm = writer::writes_as_helm(update);
    let is_held = |edit: &mut Edit| {
        let restores =
            drift::of_edit(edit, true).is_none() && (edit.declared[0].is_some() || drifted.covers(&edit.path));
        restores
            && !is_ownership(&edit.path)
            && keep.holds(edit, || edit.changes_any(&drifted))
            && (is_helm || !is_own_edit(update.change, edit, known.find(&edit.path), shape.claims()))
    };
    let held: Vec<_> = edits.extract_if(.., is_held).collect();
    if held.is_empty() {
        return;
    }

    let field = |edit: &Edit| Field {
        entry: known.find(&edit.path).cloned(),
        ..Field::new(&edit.path, DriftKind::Changed, edit.before, edit.after).fated(Fate::Kept)
    };
    let fields = held.iter().map(field).collect();
    verdict.findings.push(guard.finding(Overrides::of(update.old), Voice::Warn, Topic::Held, fields));
    verdict.rewritten = rewritten(update.new, [(update.old, held.iter().map(|edit| &edit.path).collect())]);
    // The API server credits the program with the held values. Next time they would pass for its own edit.
    if update.change.client() != drift::owners_manager(shape.claims()).map(Manager::name) {
        verdict.handed_back.extend(held.into_iter().map(|edit| edit.path));
    }
    record.note(known.fields);
}

/// Whether the value that `edit` replaces came from this very program.
fn is_own_edit(change: &Change, edit: &Edit, entry: Option<&Entry>, claims: &Claims) -> bool {
    let client = change.client();
    let its_claims: Vec<_> = claims.claimants(&edit.path, |manager| Some(manager.name()) == client).collect();
    // A controller's scale is never recorded, so the entry may be about an earlier edit.
    if its_claims.iter().any(|claim| claim.scales()) {
        return true;
    }
    match entry {
        Some(Entry { source: Source::Controller, by, .. }) => by == change.user.username,
        // One user may run both kubectl and the program.
        Some(Entry { source: Source::Person, by, tool, .. }) => {
            by == change.user.username && (tool.as_deref() == client || !its_claims.is_empty())
        }
        Some(Entry { source: Source::Found, .. }) | None => !its_claims.is_empty(),
    }
}
