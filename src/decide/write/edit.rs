//! An update by someone other than the owner.

use super::{overrides, restorer};
use crate::{
    decide::{Context, Field, Finding, HandBack, Reason, Severity, Subject, Topic, Verdict},
    drift,
    facts::Need,
    field::{Doc, Edit, Json, Match, Path, PathSet, Place, Shape, compare},
    marks::{DriftRecord, Entry, Overrides},
    plan::{Occasion, OwnedObject, PlannedField, plan},
    policy::Mode,
    request::Update,
};

pub(super) struct Judged {
    pub verdict: Verdict,
    /// The record's entries for the drift that this write causes.
    pub entries: Vec<Entry>,
}

pub(super) fn judge_edit(
    update: &Update,
    object: &OwnedObject,
    mut record: DriftRecord,
    context: Context,
) -> Result<Judged, Need> {
    let shape = object.target.id.shape(update.new);
    let manifests = object.ownership.manifests();
    let mut edits = drift::edits(&shape, update.old, update.new, &manifests);
    let mut verdict = Verdict::because(Reason::NoDrift);

    // The keep and the unlock come first, since they decide what becomes of the rest.
    let overrides = overrides::after_edit(update, manifests[0], !edits.is_empty());
    verdict.findings = overrides::check(update, object, overrides, context)?;
    if verdict.refuses() {
        return Ok(Judged { verdict, entries: Vec::new() });
    }

    let mut claims_to_return = Vec::new();
    if let Some(held) = restorer::hold_kept_fields(update, object, overrides, &mut edits, &record, context) {
        verdict.findings.push(held.finding);
        verdict.rewritten = held.rewritten;
        claims_to_return = held.claims_to_return;
        record.note(held.drift);
    }
    if object.ownership.is_server_side() {
        claims_to_return.extend(undone(&edits, &shape, object));
    }
    let to = object.ownership.profile().field_manager;
    verdict.hand_back = (!claims_to_return.is_empty()).then_some(HandBack { paths: claims_to_return, to });

    let planned = plan(object, &shape, &record, overrides, Occasion::Edit { change: update.change, edits: &edits });
    let (new_drift, allowed): (Vec<_>, Vec<_>) = planned.drift.into_iter().partition(|field| field.allowed.is_none());
    if !new_drift.is_empty() {
        verdict.reason = Reason::Drift;
        verdict.findings.push(report(&new_drift, object, overrides));
    } else if let Some(allowance) = allowed.first().and_then(|field| field.allowed) {
        verdict.reason = Reason::Allowed(allowance);
    }

    let entries: Vec<_> = new_drift.into_iter().filter_map(|field| field.entry).collect();
    let rewritten = verdict.rewritten.as_ref().map(Doc::from);
    let result = rewritten.as_ref().map_or(update.new, Doc::json);
    replace_entries(&mut record, &edits, &entries, |entry| drift::remains(entry, result, &manifests).is_some());
    // A new keep must cover earlier drift too, even after a hold has made the owner its only claimant.
    let has_a_new_keep = overrides.keep != Overrides::of(update.old).keep && overrides.keep(object.now).is_some();
    if has_a_new_keep || record.partial {
        let shape = object.target.id.shape(result);
        (record.fields, record.partial) = (drift::entries(&shape, &manifests, &record, to), false);
        verdict.findings.extend(no_longer_kept(object, overrides, &shape, &record));
    }
    verdict.marks = object.marks(record, overrides, result);
    Ok(Judged { verdict, entries })
}

fn report(drift: &[PlannedField], object: &OwnedObject, overrides: Overrides) -> Finding {
    let subject = Subject::of(object, overrides);
    // A keep on a part of a value protects the whole value, but opens only that part to edits.
    let is_open = |field: &PlannedField| subject.keep.as_ref().is_some_and(|keep| keep.covers(&field.path));
    let severity = severity(object, overrides, drift.iter().all(is_open));
    let named = drift.iter().filter(|field| severity != Severity::Refuse || !is_open(field));
    let fields = named.map(Field::as_edited).collect();
    subject.finding(severity, Topic::Edit, fields)
}

pub(super) fn severity(object: &OwnedObject, overrides: Overrides, all_kept: bool) -> Severity {
    match object.settings.mode {
        Mode::Off | Mode::Annotate => Severity::Quiet,
        Mode::Deny if !all_kept => Severity::refusal(object.is_unlocked(overrides)),
        Mode::Warn | Mode::Deny => Severity::Warn,
    }
}

/// The fields that this write sets to their declared values, and so takes from the owner. That claim
/// would fail the first upgrade that changes them, with no drift left to show for it.
fn undone(edits: &[Edit], shape: &Shape, object: &OwnedObject) -> Vec<Path> {
    let owner = object.ownership.profile().field_manager;
    let is_undone = |edit: &&Edit| {
        let is_set_to = |declared: &Json| compare(Some(*declared), edit.after, Place::of(&edit.path)) == Match::Same;
        edit.declared.iter().flatten().any(is_set_to) && !owner.alone_claims(shape.claims(), &edit.path)
    };
    edits.iter().filter(is_undone).map(|edit| edit.path.clone()).collect()
}

/// Replaces the record's entries for the edited fields. An entry above an edit, such as a container
/// that was added by hand, stands for that edit too.
fn replace_entries(record: &mut DriftRecord, edits: &[Edit], entries: &[Entry], remains: impl Fn(&Entry) -> bool) {
    let edited: PathSet = edits.iter().map(|edit| &edit.path).collect();
    record.fields.retain(|entry| !edited.covers(&entry.path) && (!edited.overlaps(&entry.path) || remains(entry)));
    let standing: PathSet = record.fields.iter().map(|entry| &entry.path).collect();
    record.note(entries.iter().filter(|entry| !standing.covers(&entry.path)).cloned().collect());
}

/// The warning for a keep that takes the place of another, and leaves out drift that the other held.
fn no_longer_kept(object: &OwnedObject, overrides: Overrides, shape: &Shape, record: &DriftRecord) -> Option<Finding> {
    let (former, keep) = (Overrides::of(object.stored).keep(object.now)?, overrides.keep(object.now)?);
    if former == keep {
        return None;
    }
    let mut fields = Vec::new();
    for field in plan(object, shape, record, overrides, Occasion::Forecast).drift {
        if former.covers(&field.path) && !keep.covers(&field.path) {
            fields.push(Field::as_edited(&PlannedField { replaced: field.wanted, ..field }));
        }
    }
    (!fields.is_empty()).then(|| Subject::of(object, overrides).finding(Severity::Warn, Topic::Unkept, fields))
}
