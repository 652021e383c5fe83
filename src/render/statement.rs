//! What was found, and what will happen to it.

use super::redact;
use crate::{
    decide::{Cause, Field, Finding, Severity, Subject, Topic},
    field::Doc,
    marks::{DriftKind, Entry, KEEP, Overrides, Source},
    owner::OwnerRef,
    plan::Fate,
};

/// What the owner's next write does to a field, as the end of a sentence.
pub fn fate_phrase(fate: Fate, owner: &OwnerRef) -> String {
    let words = &owner.profile.words;
    match fate {
        Fate::Kept => "it is kept".into(),
        Fate::Stays => words.leaves.into(),
        Fate::Reset | Fate::Overwritten | Fate::Reverted | Fate::Dropped => words.undoes.into(),
        Fate::Ignored => "it stays until the chart changes that field".into(),
        Fate::Conflicts => format!("{} fails on a conflict", words.next_write),
        Fate::CannotShrink => format!("{} fails, as a volume cannot shrink", words.next_write),
        Fate::RefusesUpgrade => format!("{} is refused until it is kept or reverted", words.next_write),
        Fate::Frozen => "it is frozen, so it stays".into(),
        Fate::ComesBack => words.brings_back.into(),
    }
}

/// One sentence about one field of the finding, or about a finding that has none.
pub fn statement(finding: &Finding, field: Option<&Field>) -> String {
    match (&finding.subject.owner, field) {
        (Some(owner), Some(field)) => about_a_field(finding, owner, field),
        _ => about_the_object(finding),
    }
}

fn about_a_field(finding: &Finding, owner: &OwnerRef, field: &Field) -> String {
    let Finding { subject, severity, topic, .. } = finding;
    let of_object = |what: String| format!("{} of {owner}: {what}", subject.target.id);
    match topic {
        Topic::Edit | Topic::AccidentalEdit { .. } => edit(subject, owner, field, *severity),
        Topic::ExcusedEdit { excuse } => format!("{excuse} {}", edit(subject, owner, field, *severity)),
        Topic::Held => of_object(kept(subject, field)),
        Topic::Plan => of_object(planned(subject, owner, field)),
        Topic::BlocksUpgrade => {
            let outcome = match severity {
                Severity::Refuse => format!("{} refuses this upgrade", policy(subject)),
                _ => "only an unlock lets this upgrade through".into(),
            };
            of_object(format!("{}{} is neither kept nor reverted, so {outcome}.", field.path, author(field)))
        }
        Topic::FrozenInUpgrade { cause, .. } => {
            let what = match field.kind {
                DriftKind::Deleted => "it is frozen, and this upgrade deletes it".into(),
                _ => format!("{} is frozen, and this upgrade changes it", described(subject, field)),
            };
            of_object(format!("{what}. Cause: {}.", cause_phrase(cause)))
        }
        Topic::FrozenInWrite { is_held } => {
            let outcome = if *is_held { "was held" } else { "this write changes it" };
            of_object(format!(
                "{} is frozen, and {outcome}. Cause: its manifest declares another value.",
                described(subject, field)
            ))
        }
        Topic::Unkept => format!("{} is no longer kept; {}.", described(subject, field), fate_of(field, owner)),
        _ => about_the_object(finding),
    }
}

fn about_the_object(finding: &Finding) -> String {
    let object = &finding.subject.target.id;
    match &finding.topic {
        Topic::NewObject { warning } => warning.clone(),
        Topic::Unchecked { what, cause } => format!("{what} could not be checked: {cause}"),
        Topic::TakenOver(heir) => format!("{object} is taken over by {heir}."),
        Topic::Override { keep, keep_until, unlock_until } => {
            let set = [("keep", keep), ("keep-until", keep_until), ("unlock-until", unlock_until)];
            let set: Vec<_> =
                set.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value.as_ref()?))).collect();
            let what = if set.is_empty() { "new labels that lift a refusal".into() } else { set.join(", ") };
            format!("{object} has {what}.")
        }
        Topic::IdleKeep { path, nearest } => {
            let nearest =
                nearest.as_ref().map(|nearest| format!(" The nearest drifted field is {nearest}.")).unwrap_or_default();
            format!("{KEEP}: {path} matches nothing in {object} or its manifest yet.{nearest}")
        }
        Topic::UnknownMark { section, key } => format!(
            "{key} has no effect among the {section}; the annotations that you can set are {}.",
            Overrides::KEYS.join(", ")
        ),
        Topic::BadOverride(error) => format!("{error}."),
        Topic::NotPermitted { relabel } => format!(
            "{} {object} needs the verb use on overrides.driftgate.io, which the ClusterRole driftgate-override grants.",
            if *relabel { "lifting a refusal by changing the labels of" } else { "setting a keep or an unlock on" }
        ),
        Topic::BadPolicy(error) => format!("the policy is invalid: {error}"),
        _ => object.to_string(),
    }
}

/// The path, with its old and new value where they may be shown.
fn described(subject: &Subject, field: &Field) -> String {
    match redact::transition(&subject.target.id, &field.path, field.before.as_ref(), field.after.as_ref()) {
        Some(transition) => format!("{} ({transition})", field.path),
        None => field.path.to_string(),
    }
}

fn fate_of(field: &Field, owner: &OwnerRef) -> String {
    field.fate.map(|fate| fate_phrase(fate, owner)).unwrap_or_default()
}

fn edit(subject: &Subject, owner: &OwnerRef, field: &Field, severity: Severity) -> String {
    let what = match field.kind {
        DriftKind::Deleted => format!("{} belongs to {owner}", subject.target.id),
        DriftKind::Added => format!("{} is not declared by {owner}", described(subject, field)),
        DriftKind::Changed | DriftKind::Removed => format!("{} is set by {owner}", described(subject, field)),
    };
    let fate = fate_of(field, owner);
    let action = if field.kind == DriftKind::Deleted { "delete" } else { "edit" };
    match severity {
        Severity::Refuse => format!("{what}, and {} denies this {action}; if it is made, {fate}.", policy(subject)),
        Severity::Overridden => format!("{what}, and only an unlock lets this {action} through; {fate}."),
        Severity::Warn | Severity::Quiet => format!("{what}; {fate}."),
    }
}

fn policy(subject: &Subject) -> String {
    subject.rule.as_ref().map_or("the policy".into(), |rule| format!("policy rule {rule}"))
}

fn kept(subject: &Subject, field: &Field) -> String {
    let shown = |value: &Option<Doc>| redact::public(&subject.target.id, &field.path, value.as_ref()?.json());
    let at = shown(&field.before).map(|value| format!(" at {value}")).unwrap_or_default();
    let unshown = if field.after.is_some() { "another value" } else { "no such field" };
    let wanted = shown(&field.after).unwrap_or_else(|| unshown.into());
    format!("{}{} is kept{at}; the manifest wants {wanted}.", field.path, author(field))
}

/// What the owner's upgrade or write is doing to a field.
fn planned(subject: &Subject, owner: &OwnerRef, field: &Field) -> String {
    let program = owner.profile.words.program;
    let outcome = match field.fate {
        Some(Fate::Kept) => return kept(subject, field),
        Some(Fate::Stays) => return format!("{}{} is not in the chart, and stays.", field.path, author(field)),
        Some(Fate::Reset | Fate::Reverted) => "is reset".into(),
        Some(Fate::Overwritten) => format!("is reset by {program}"),
        Some(Fate::Dropped) => "is lost, as the manifest leaves no place for it".into(),
        Some(Fate::Conflicts) => format!("makes {program} fail on a conflict, unless it is run with --force-conflicts"),
        Some(Fate::CannotShrink) => format!("makes {program} fail, as a volume cannot shrink"),
        _ => format!("is not reset by driftgate; {program} changes it only if the chart did"),
    };
    format!("{}{} {outcome}.", described(subject, field), author(field))
}

fn author(field: &Field) -> String {
    let known = field.entry.as_ref().filter(|entry| !entry.by.is_empty());
    known.map(|entry| format!(", {},", authorship(entry))).unwrap_or_default()
}

fn authorship(entry: &Entry) -> String {
    let by = if entry.source == Source::Found { "with" } else { "by" };
    format!("{} {by} {}{}", entry.kind, entry.by, entry.at.map(|at| format!(" at {at}")).unwrap_or_default())
}

fn cause_phrase(cause: &Cause) -> String {
    match cause {
        Cause::Values(None) => "your values changed".into(),
        Cause::Values(Some(key)) => format!("your values changed at {key}"),
        Cause::ValueDropped(key) => format!(
            "your values changed: {key} is no longer set (--reset-then-reuse-values carries earlier values over)"
        ),
        Cause::Chart { from, to, default } => {
            let moved = if from == to {
                format!("the chart {to} changed without a new version")
            } else {
                format!("the chart moved from {from} to {to}")
            };
            default.as_ref().map_or(moved.clone(), |key| format!("{moved}, and with it the default of {key}"))
        }
        Cause::Regenerated => "the chart regenerates this value, or has it in a template that changed".into(),
        Cause::UndoesEdit(entry) => format!("it undoes an edit, {}", authorship(entry)),
    }
}
