//! A program that restores declared values between upgrades, as Flux does. Keeps hold against it, unless
//! it is undoing an edit of its own, as a downscaler does in the morning.

use serde_json::Value;

use crate::{
    decide::{Context, Field, Finding, Severity, Subject, Topic},
    drift,
    field::{Claims, Edit, Path, rewritten},
    marks::{DriftKind, DriftRecord, Entry, Overrides, Source},
    plan::{Occasion, OwnedObject, plan},
    request::{Change, Update},
};

pub(super) struct Held {
    pub finding: Finding,
    /// The request's object, with the kept fields at their live values.
    pub rewritten: Option<Value>,
    pub claims_to_return: Vec<Path>,
    /// All the drift there is, since after the hold managedFields may no longer show it.
    pub drift: Vec<Entry>,
}

/// Takes out of `edits` those that would undo a kept field.
pub(super) fn hold_kept_fields(
    update: &Update,
    object: &OwnedObject,
    overrides: Overrides,
    edits: &mut Vec<Edit>,
    record: &DriftRecord,
    context: Context,
) -> Option<Held> {
    let change = update.change;
    if overrides.keep(object.now).is_none() || !change.is_by_program() {
        return None;
    }
    let shape = object.target.id.shape(update.old);
    let plan = plan(object, &shape, record, overrides, Occasion::Forecast);
    let mut known = DriftRecord::default();
    known.note(plan.drift.iter().filter_map(|field| field.entry.clone()).collect());

    let has_the_owners_name = change.client() == Some(object.ownership.profile().field_manager.name(shape.claims()));
    let is_like_an_owner = (has_the_owners_name && change.names_a_tool())
        || context.policy.owners.iter().any(|owner| owner.writes_like(change));
    let undoes_anothers_edit = |edit: &Edit| {
        let restores =
            drift::of_edit(edit, true).is_none() && (edit.declared[0].is_some() || plan.has_drift_at(&edit.path));
        restores && !is_own_edit(change, edit, known.find(&edit.path), shape.claims())
    };
    // An owner's value need not look declared: a webhook before driftgate may have rewritten its image.
    let is_held = |edit: &mut Edit| plan.holds(edit) && (is_like_an_owner || undoes_anothers_edit(edit));
    let held: Vec<_> = edits.extract_if(.., is_held).collect();
    if held.is_empty() {
        return None;
    }

    let field = |edit: &Edit| Field {
        entry: known.find(&edit.path).cloned(),
        ..Field::new(&edit.path, DriftKind::Changed, edit.before, edit.after)
    };
    let subject = Subject::of(object, Overrides::of(update.old));
    let finding = subject.finding(Severity::Warn, Topic::Held, held.iter().map(field).collect());
    let paths: Vec<_> = held.into_iter().map(|edit| edit.path).collect();
    let rewritten = rewritten(update.new, [(update.old, paths.iter().collect())]);
    // The API server credits the program with the held values. Next time they would pass for its own edit.
    let claims_to_return = if has_the_owners_name { Vec::new() } else { paths };
    Some(Held { finding, rewritten, claims_to_return, drift: known.fields })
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
        // An allowed edit is recorded only when an upgrade holds it and takes the claim.
        Some(Entry { source: Source::Found, by, .. }) => Some(by.as_str()) == client || !its_claims.is_empty(),
        None => !its_claims.is_empty(),
    }
}
