//! Warnings and refusals: what was found, what will happen to it, and what to run next.

use jiff::Timestamp;

use super::{command, redact};
use crate::{
    decide::{Cause, Fate, Field, Finding, Subject, Topic, Voice},
    field::{Doc, Path},
    marks::{DriftKind, Entry, KEEP, Overrides, Source, UNFREEZE},
    owner::{Owner, addon, helm::is_ownership},
};

/// Once all warnings of a response pass 4,096 characters, the API server cuts each to 256.
const BUDGET: usize = 3800;
const MAX_STATEMENT: usize = 900;

/// The statements that fit, worst first, then a count of the rest, then the advice.
pub fn lines(findings: &[&Finding], now: Timestamp) -> Vec<String> {
    let spoken = || findings.iter().copied().filter(|finding| finding.voice != Voice::Quiet);
    let line = |text: String| format!("driftgate: {}", redact::printable(&text));

    let mut advice_lines: Vec<String> = Vec::new();
    let mut left = BUDGET;
    for text in spoken().flat_map(|finding| advice(finding, now)).map(line) {
        if left > BUDGET / 2 + text.len() && !advice_lines.contains(&text) {
            left -= text.len();
            advice_lines.push(text);
        }
    }

    let mut statements: Vec<_> = spoken()
        .flat_map(|finding| (0..finding.fields.len().max(1)).map(move |index| (finding, finding.fields.get(index))))
        .collect();
    statements.sort_by_key(|(finding, field)| mildness(finding, *field));
    let fitting = statements.iter().map(|(finding, field)| line(statement(finding, *field))).map_while(|mut text| {
        text.truncate(text.floor_char_boundary(MAX_STATEMENT));
        left = left.checked_sub(text.len())?;
        Some(text)
    });
    let mut lines: Vec<_> = fitting.collect();
    if lines.len() < statements.len() {
        lines.push(line(format!(
            "and {} more; driftgate status and driftgate audit list them.",
            statements.len() - lines.len()
        )));
    }
    lines.extend(advice_lines);
    lines
}

fn mildness(finding: &Finding, field: Option<&Field>) -> u8 {
    match (&finding.topic, field) {
        (Topic::Frozen { .. }, Some(field)) => u8::from(field.kind != DriftKind::Deleted),
        (Topic::Unchecked { .. }, _) => 1,
        (_, Some(Field { fate: Some(Fate::Conflicts | Fate::CannotShrink | Fate::RefusesUpgrade), .. })) => 2,
        (_, Some(Field { fate: Some(fate), .. })) if fate.is_loss() => 3,
        _ => 4,
    }
}

/// What the owner's next write does to a field, as the end of a sentence.
pub fn fate_phrase(fate: Fate, owner: &Owner) -> &'static str {
    match (fate, owner) {
        (Fate::Kept, _) => "it is kept",
        (Fate::Stays, Owner::Helm(_)) => "it stays through upgrades",
        (Fate::Stays, Owner::Addon { .. }) => "it stays",
        (Fate::Reset | Fate::Overwritten | Fate::Dropped, Owner::Helm(_)) => "the next helm upgrade resets it",
        (Fate::Reset | Fate::Overwritten | Fate::Dropped | Fate::Reverted, Owner::Addon { is_known: false }) => {
            "if an addon manager runs here, its next pass reverts it; otherwise the next kubectl apply does"
        }
        (Fate::Reset | Fate::Overwritten | Fate::Dropped | Fate::Reverted, _) => {
            "its next pass reverts it, within about a minute"
        }
        (Fate::Ignored, _) => "it stays until the chart changes that field",
        (Fate::Conflicts, _) => "the next helm upgrade fails on a conflict",
        (Fate::CannotShrink, _) => "the next helm upgrade fails, as a volume cannot shrink",
        (Fate::RefusesUpgrade, _) => "the next helm upgrade is refused until it is kept or reverted",
        (Fate::Frozen, _) => "it is frozen, so it stays",
        (Fate::ComesBack, Owner::Helm(_)) => "the next helm upgrade brings it back",
        (Fate::ComesBack, Owner::Addon { is_known: true }) => "its next pass brings it back, within about a minute",
        (Fate::ComesBack, Owner::Addon { is_known: false }) => {
            "if an addon manager runs here, its next pass brings it back"
        }
    }
}

pub(super) fn statement(finding: &Finding, field: Option<&Field>) -> String {
    let Finding { subject, voice, topic, .. } = finding;
    let object = &subject.target.id;
    match (topic, &subject.owner, field) {
        (Topic::Edit | Topic::CrdsFolder, Some(owner), Some(field)) => edit(subject, owner, field, *voice),
        (Topic::OtherRelease(other), ..) => {
            let does =
                if field.is_some_and(|field| field.kind == DriftKind::Deleted) { "deletes" } else { "overwrites" };
            let edit = subject.owner.as_ref().zip(field).map(|(owner, field)| edit(subject, owner, field, *voice));
            format!("Helm release {other} lists {object} too, and {does} it. {}", edit.unwrap_or_default())
        }
        (Topic::Prunable, ..) => format!(
            "{object} has the addon manager's label, so unless its own files list it, its next pass {} it. Leave the label out.",
            if addon::surely_prunes(object) { "prunes" } else { "may prune" }
        ),
        (Topic::Unchecked { what, cause }, ..) => format!("{what} could not be checked: {cause}"),
        (Topic::Met | Topic::Held, Some(owner), Some(field)) => format!("{object} of {owner}: {}", met(subject, field)),
        (Topic::Unsettled, Some(owner), Some(field)) => {
            let outcome = if *voice == Voice::Refuse {
                format!("{} refuses this upgrade", policy(subject))
            } else {
                "only an unlock lets this upgrade through".into()
            };
            format!("{object} of {owner}: {}{} is neither kept nor reverted, so {outcome}.", field.path, author(field))
        }
        (Topic::Frozen { cause, .. }, Some(owner), Some(field)) => {
            let what = match (field.kind, field.fate) {
                (DriftKind::Deleted, _) => "it is frozen, and this upgrade deletes it".into(),
                (_, Some(_)) => format!("{} is frozen, and was held", described(subject, field)),
                _ => format!("{} is frozen, and this upgrade changes it", described(subject, field)),
            };
            format!("{object} of {owner}: {what}. Cause: {}.", cause_phrase(cause))
        }
        (Topic::Override { keep, keep_until, unlock_until }, ..) => {
            let set = [("keep", keep), ("keep-until", keep_until), ("unlock-until", unlock_until)];
            let set: Vec<_> =
                set.into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value.as_ref()?))).collect();
            format!(
                "{object} has {}.",
                if set.is_empty() { "new labels that lift a refusal".into() } else { set.join(", ") }
            )
        }
        (Topic::Unkept, Some(owner), Some(field)) => {
            format!(
                "{} is no longer kept; {}.",
                described(subject, field),
                field.fate.map_or("", |fate| fate_phrase(fate, owner))
            )
        }
        (Topic::IdleKeep { path, nearest }, ..) => {
            let nearest =
                nearest.as_ref().map(|nearest| format!(" The nearest drifted field is {nearest}.")).unwrap_or_default();
            format!("{KEEP}: {path} matches nothing in {object} or its manifest yet.{nearest}")
        }
        (Topic::UnknownMark { section, key }, ..) => {
            format!(
                "{key} has no effect among the {section}; the annotations that you can set are {}.",
                Overrides::KEYS.join(", ")
            )
        }
        (Topic::Adopted(release), ..) => format!("{object} is taken over by Helm release {release}."),
        (Topic::BadOverride(error), ..) => format!("{error}."),
        (Topic::NotPermitted { relabel }, ..) => format!(
            "{} {object} needs the verb use on overrides.driftgate.io, which the ClusterRole driftgate-override grants.",
            if *relabel { "lifting a refusal by changing the labels of" } else { "setting a keep or an unlock on" }
        ),
        (Topic::BadPolicy(error), ..) => format!("the policy is invalid: {error}"),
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

fn edit(subject: &Subject, owner: &Owner, field: &Field, voice: Voice) -> String {
    let what = match field.kind {
        DriftKind::Deleted => format!("{} belongs to {owner}", subject.target.id),
        DriftKind::Added => format!("{} is not declared by {owner}", described(subject, field)),
        DriftKind::Changed | DriftKind::Removed => format!("{} is set by {owner}", described(subject, field)),
    };
    let fate = field.fate.map_or("", |fate| fate_phrase(fate, owner));
    let action = if field.kind == DriftKind::Deleted { "delete" } else { "edit" };
    match voice {
        Voice::Refuse => format!("{what}, and {} denies this {action}; if it is made, {fate}.", policy(subject)),
        Voice::Overridden => format!("{what}, and only an unlock lets this {action} through; {fate}."),
        Voice::Warn | Voice::Quiet => format!("{what}; {fate}."),
    }
}

fn policy(subject: &Subject) -> String {
    subject.rule.as_ref().map_or("the policy".into(), |rule| format!("policy rule {rule}"))
}

fn met(subject: &Subject, field: &Field) -> String {
    let shown = |value: &Option<Doc>| redact::public(&subject.target.id, &field.path, value.as_ref()?.json());
    let author = author(field);
    let fate = match field.fate {
        Some(Fate::Kept) => {
            let at = shown(&field.before).map(|value| format!(" at {value}")).unwrap_or_default();
            let wanted = shown(&field.after)
                .unwrap_or_else(|| if field.after.is_some() { "another value" } else { "no such field" }.into());
            return format!("{}{author} is kept{at}; the manifest wants {wanted}.", field.path);
        }
        Some(Fate::Stays) => return format!("{}{author} is not in the chart, and stays.", field.path),
        Some(Fate::Reset | Fate::Reverted) => "is reset",
        Some(Fate::Overwritten) => "is reset by Helm",
        Some(Fate::Dropped) => "is lost, as the manifest leaves no place for it",
        Some(Fate::Conflicts) => "makes Helm fail on a conflict, unless it is run with --force-conflicts",
        Some(Fate::CannotShrink) => "makes Helm fail, as a volume cannot shrink",
        _ => "is not reset by driftgate; Helm changes it only if the chart did",
    };
    format!("{}{author} {fate}.", described(subject, field))
}

fn author(field: &Field) -> String {
    field
        .entry
        .as_ref()
        .filter(|entry| !entry.by.is_empty())
        .map(|entry| format!(", {},", authorship(entry)))
        .unwrap_or_default()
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
        Cause::AddonManifest => "the addon's manifest declares another value".into(),
    }
}

fn advice(finding: &Finding, now: Timestamp) -> Vec<String> {
    let Finding { subject, voice, topic, fields } = finding;
    let paths = |test: fn(Fate) -> bool| {
        fields.iter().filter(|field| field.fate.is_some_and(test)).map(|field| &field.path).collect::<Vec<_>>()
    };
    let is_delete = fields.iter().any(|field| field.kind == DriftKind::Deleted);
    let is_addon = subject.owner.as_ref().is_some_and(Owner::is_addon);
    let (unkept, mut at_risk) =
        (paths(|fate| fate != Fate::Kept), paths(|fate| !matches!(fate, Fate::Kept | Fate::Stays)));
    at_risk.retain(|path| !is_ownership(path));
    let stops_upgrade = fields.iter().any(|field| matches!(field.fate, Some(Fate::Conflicts | Fate::RefusesUpgrade)));
    let keep = |paths: &[&Path]| format!("to keep it: {}", command::keep(subject, paths.iter().copied()));
    let revert = |paths: &[&Path]| format!("to undo it: {}", command::driftgate(subject, "revert", paths));
    let unlock = || format!("to allow it for an hour: {}", command::unlock(subject, now));

    let mut advice = match (topic, voice) {
        (Topic::CrdsFolder, _) => vec![format!(
            "helm install applies the crds/ of its chart over {}. To leave it to the release that has it, add: --skip-crds",
            subject.target.id
        )],
        (Topic::Edit, Voice::Refuse) if is_delete => vec![unlock()],
        (Topic::Edit, Voice::Refuse) => vec![format!(
            "to allow and keep it, first run: {}",
            command::keep(subject, fields.iter().map(|field| &field.path))
        )],
        (Topic::Edit | Topic::OtherRelease(_), _) if is_delete && is_addon => Vec::new(),
        (Topic::Edit | Topic::OtherRelease(_), _) if is_delete => {
            vec![format!("to bring it back now: {}", command::driftgate(subject, "revert", &[]))]
        }
        (Topic::Edit, _) if !at_risk.is_empty() && stops_upgrade => vec![keep(&at_risk), revert(&unkept)],
        (Topic::Edit | Topic::Unkept, _) if !at_risk.is_empty() => vec![keep(&at_risk)],
        (Topic::Edit | Topic::OtherRelease(_), _) if !unkept.is_empty() => vec![revert(&unkept)],
        (Topic::Edit | Topic::Held, _) => {
            vec![format!("to stop keeping it: {}", command::unkeep(subject, &paths(|_| true)))]
        }
        (Topic::Unsettled, Voice::Refuse) => vec![keep(&unkept), revert(&unkept)],
        (Topic::Met, _) if let Some(cause) = &subject.unsaved => {
            vec![format!("the edits of {} could not be saved, so they are left to Helm: {cause}", subject.target.id)]
        }
        (Topic::Met, _)
            if fields.iter().any(|field| field.fate.is_some_and(Fate::is_loss)) && !subject.target.id.is("Secret") =>
        {
            let release = subject.owner.as_ref().and_then(Owner::release);
            Vec::from_iter(release.map(|release| {
                format!("to see the lost values: driftgate audit -A --verdict reset --release {release} -o yaml")
            }))
        }
        (Topic::Frozen { revision: Some(revision), .. }, Voice::Refuse) => {
            vec![format!(
                "nothing was changed. To go ahead this once, add to the same command: --labels {UNFREEZE}={revision}"
            )]
        }
        (Topic::Frozen { revision: None, .. }, _) if !at_risk.is_empty() => vec![unlock()],
        _ => Vec::new(),
    };
    if let (Topic::Frozen { cause: Cause::Regenerated | Cause::UndoesEdit(_), .. }, Voice::Refuse) = (topic, voice) {
        advice.push(keep(&fields.iter().map(|field| &field.path).collect::<Vec<_>>()));
    }
    if subject.owner == Some(Owner::Addon { is_known: true }) && matches!(topic, Topic::Edit) {
        advice.extend(addon_advice(subject, fields, is_delete));
    }
    advice.extend(subject.hint.clone().filter(|_| matches!(topic, Topic::Edit) || *voice == Voice::Refuse));
    advice
}

/// The two things that people try in order to get rid of an addon, and what works instead.
fn addon_advice(subject: &Subject, fields: &[Field], is_delete: bool) -> Option<String> {
    let relabels =
        fields.iter().any(|field| matches!(field.path.keys().next(), Some(addon::MODE | addon::CLUSTER_SERVICE)));
    if relabels {
        return Some("relabelling does not take an object from the addon manager, which selects by the labels in its own files; a keep does.".into());
    }
    let scalable = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"]
        .iter()
        .any(|kind| subject.target.id.is(kind));
    let replicas = Path::of(&["spec", "replicas"]);
    (is_delete && scalable).then(|| {
        format!(
            "to switch it off instead, while it exists: {} && {}",
            command::keep(subject, [&replicas]),
            command::kubectl(subject, "scale", "--replicas=0")
        )
    })
}
