//! What to run next.

use jiff::Timestamp;

use super::command;
use crate::{
    decide::{Cause, Field, Finding, Severity, Subject, Topic},
    field::Path,
    marks::{DriftKind, UNFREEZE},
    owner::{Profile, Schedule},
    plan::Fate,
};

pub fn advice(finding: &Finding, now: Timestamp) -> Vec<String> {
    let Finding { subject, severity, topic, fields } = finding;
    let is_refusal = *severity == Severity::Refuse;
    let mut lines = match (topic, subject.owner.as_ref().map(|owner| owner.profile)) {
        (Topic::Edit, Some(owner)) => {
            let mut lines = if is_refusal { way_through(finding, now) } else { after_an_edit(finding, owner) };
            lines.extend(against_a_false_hope(finding, owner));
            lines
        }
        (Topic::ExcusedEdit { .. }, Some(owner)) if is_delete(finding) => bring_back(subject, owner),
        (Topic::ExcusedEdit { .. }, _) if !unkept(fields).is_empty() => vec![revert(subject, &unkept(fields))],
        (Topic::AccidentalEdit { advice }, _) => vec![advice.clone()],
        (Topic::Unkept, Some(owner)) => keep(subject, &at_risk(fields, owner)),
        (Topic::Held, _) => vec![stop_keeping(subject, fields)],
        (Topic::BlocksUpgrade, _) if is_refusal => {
            [keep(subject, &all(fields)), vec![revert(subject, &all(fields))]].concat()
        }
        (Topic::Plan, Some(owner)) => Vec::from_iter(about_lost_values(finding, owner)),
        (Topic::FrozenInUpgrade { cause, revision }, _) if is_refusal => {
            let mut lines = vec![format!(
                "nothing was changed. To go ahead this once, add to the same command: --labels {UNFREEZE}={revision}"
            )];
            if matches!(cause, Cause::Regenerated | Cause::UndoesEdit(_)) {
                lines.extend(keep(subject, &all(fields)));
            }
            lines
        }
        (Topic::FrozenInWrite { is_held: true }, _) => vec![unlock(subject, now)],
        _ => Vec::new(),
    };
    if is_refusal || matches!(topic, Topic::Edit | Topic::ExcusedEdit { .. }) {
        lines.extend(subject.hint.clone());
    }
    lines
}

/// For a refused edit.
fn way_through(finding: &Finding, now: Timestamp) -> Vec<String> {
    if is_delete(finding) {
        return vec![unlock(&finding.subject, now)];
    }
    vec![format!("to allow and keep it, first run: {}", command::keep(&finding.subject, all(&finding.fields)))]
}

fn after_an_edit(finding: &Finding, owner: &Profile) -> Vec<String> {
    let Finding { subject, fields, .. } = finding;
    if is_delete(finding) {
        return bring_back(subject, owner);
    }
    let unkept = unkept(fields);
    if unkept.is_empty() {
        return vec![stop_keeping(subject, fields)];
    }
    let mut lines = keep(subject, &at_risk(fields, owner));
    let stops_the_upgrade =
        fields.iter().any(|field| matches!(field.fate, Some(Fate::Conflicts | Fate::RefusesUpgrade)));
    if lines.is_empty() || stops_the_upgrade {
        lines.push(revert(subject, &unkept));
    }
    lines
}

/// People relabel or delete an object to be rid of an owner that loops. This says what works instead.
fn against_a_false_hope(finding: &Finding, owner: &Profile) -> Option<String> {
    let Finding { subject, fields, .. } = finding;
    let is_a_marker = |field: &Field| owner.markers.iter().any(|marker| field.path.keys().next() == Some(marker.label));
    if fields.iter().any(is_a_marker) {
        return owner.words.relabelling.map(Into::into);
    }
    let scalable = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"];
    if owner.schedule != Schedule::Loop
        || !is_delete(finding)
        || !scalable.iter().any(|kind| subject.target.id.is(kind))
    {
        return None;
    }
    Some(format!(
        "to switch it off instead, while it exists: {} && {}",
        command::keep(subject, [&Path::of(&["spec", "replicas"])]),
        command::kubectl(subject, "scale", "--replicas=0")
    ))
}

fn about_lost_values(finding: &Finding, owner: &Profile) -> Option<String> {
    let (subject, id) = (&finding.subject, &finding.subject.target.id);
    if let Some(cause) = &subject.unsaved {
        return Some(format!(
            "the edits of {id} could not be saved, so they are left to {}: {cause}",
            owner.words.program
        ));
    }
    let are_saved = !id.is("Secret") && finding.fields.iter().any(|field| field.fate.is_some_and(Fate::is_loss));
    let release = subject.release().filter(|_| are_saved)?;
    Some(format!("to see the lost values: driftgate audit -A --verdict reset --release {release} -o yaml"))
}

/// Only a release record still has the manifest of an object that is gone.
fn bring_back(subject: &Subject, owner: &Profile) -> Vec<String> {
    let command = owner.has_upgrades().then(|| command::driftgate(subject, "revert", &[]));
    Vec::from_iter(command.map(|command| format!("to bring it back now: {command}")))
}

/// Nothing if there is no path to keep.
fn keep(subject: &Subject, paths: &[&Path]) -> Vec<String> {
    let command = (!paths.is_empty()).then(|| command::keep(subject, paths.iter().copied()));
    Vec::from_iter(command.map(|command| format!("to keep it: {command}")))
}

fn stop_keeping(subject: &Subject, fields: &[Field]) -> String {
    format!("to stop keeping it: {}", command::unkeep(subject, &all(fields)))
}

fn revert(subject: &Subject, paths: &[&Path]) -> String {
    format!("to undo it: {}", command::driftgate(subject, "revert", paths))
}

fn unlock(subject: &Subject, now: Timestamp) -> String {
    format!("to allow it for an hour: {}", command::unlock(subject, now))
}

fn is_delete(finding: &Finding) -> bool {
    finding.fields.iter().any(|field| field.kind == DriftKind::Deleted)
}

fn all(fields: &[Field]) -> Vec<&Path> {
    fields.iter().map(|field| &field.path).collect()
}

fn unkept(fields: &[Field]) -> Vec<&Path> {
    fields.iter().filter(|field| field.fate != Some(Fate::Kept)).map(|field| &field.path).collect()
}

/// Those that need a keep to last, and that a keep can hold.
fn at_risk<'a>(fields: &'a [Field], owner: &Profile) -> Vec<&'a Path> {
    let needs_a_keep = |field: &&Field| !matches!(field.fate, Some(Fate::Kept | Fate::Stays));
    fields.iter().filter(needs_a_keep).map(|field| &field.path).filter(|path| !owner.is_tie(path)).collect()
}
