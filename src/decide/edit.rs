//! A write by someone other than the owner.

use super::{
    Change, Facts, Fate, Field, Finding, Guard, Need, Topic, Verdict, Voice, change::Update, drift, fate::Clash,
    overrides, restorer,
};
use crate::{
    field::{Doc, Edit, Json, Match, Path, PathSet, Place, Shape, compare},
    marks::{DriftKind, Entry, Mark, Overrides, Record, Source},
    owner::{Owner, addon::LAST_APPLIED},
    policy::Mode,
};

pub(super) struct Judged {
    pub verdict: Verdict,
    /// The record's entries for the drift that this write causes.
    pub entries: Vec<Entry>,
}

pub(super) fn decide(update: &Update, guard: &Guard, mut record: Record, facts: &Facts) -> Result<Judged, Need> {
    let Update { change, old, new, .. } = *update;
    let shape = guard.target.id.shape(new);
    let manifests = guard.ownership.manifests();
    let mut edits = drift::edits(&shape, old, new, &manifests);

    let overrides = overrides::after_edit(update, manifests[0], !edits.is_empty());
    let mut verdict: Verdict = overrides::guarded(update, guard, overrides, facts)?.into_iter().collect();
    if verdict.refuses() {
        return Ok(Judged { verdict, entries: Vec::new() });
    }
    let keep = overrides.keep(guard.now);
    let source = if change.is_by_controller() { Source::Controller } else { Source::Person };
    if let Some(keep) = keep.as_ref().filter(|_| change.is_by_program()) {
        restorer::hold(update, guard, keep, &mut edits, &mut record, &mut verdict);
    }

    let user = &change.user;
    let trusted = change.is_preview() || guard.ownership.employs(user);
    let recorded: PathSet = record.fields.iter().map(|entry| &entry.path).collect();
    let (mut entries, mut fields) = (Vec::new(), Vec::new());
    for edit in
        edits.iter().filter(|edit| !trusted && !guard.settings.allows(user.username, &user.groups, Some(&edit.path)))
    {
        let kind = drift::of_edit(edit, recorded.overlaps(&edit.path));
        let Some(kind) = kind.filter(|kind| (*kind, source) != (DriftKind::Added, Source::Controller)) else {
            continue;
        };
        let tool = change.field_manager.filter(|_| source == Source::Person && change.names_a_tool()).map(Into::into);
        let entry = Entry {
            path: edit.path.clone(),
            kind,
            by: user.username.into(),
            tool,
            at: Some(guard.now),
            source,
            moved: None,
        };
        let fate = guard.fate(
            &Clash { entry: &entry, live: edit.after, wanted: edit.declared[0] },
            &shape,
            keep.as_ref(),
            !guard.is_unlocked(overrides),
        );
        fields.push(Field::new(&edit.path, kind, edit.before, edit.after).fated(fate));
        entries.push(entry);
    }
    if !fields.is_empty() {
        // A keep on a part of a value protects the value, but opens only that part to edits.
        let is_kept = |field: &Field| keep.as_ref().is_some_and(|keep| keep.covers(&field.path));
        let voice = voice(guard, overrides, fields.iter().all(is_kept));
        fields.retain(|field| voice != Voice::Refuse || !is_kept(field));
        verdict.findings.push(guard.finding(overrides, voice, Topic::Edit, fields));
    }
    if guard.is_server_side() {
        verdict.handed_back.extend(undone(&edits, &shape));
    }

    let held = verdict.rewritten.as_ref().map(Doc::from);
    let new = held.as_ref().map_or(new, Doc::json);
    rewrite(&mut record, &edits, &entries, |entry| drift::remains(entry, new, &manifests).is_some());
    // A keep must cover earlier drift even after a hold has made the owner its only claimant.
    if record.partial || (keep.is_some() && overrides.keep != Overrides::of(old).keep) {
        (record.fields, record.partial) = (drift::entries(&shape, new, &manifests, &record), false);
    }
    verdict.findings.extend(left_out(guard, overrides, &shape, new, &record));
    verdict.marks = guard.marks(record, overrides, new);
    if guard.ownership.owner.is_addon() {
        verdict.marks.push(Mark::annotation(LAST_APPLIED, old.annotation(LAST_APPLIED)));
    }
    Ok(Judged { verdict, entries })
}

/// The fields that this write sets to their declared values and so takes from the owner. That claim
/// would fail the first upgrade that changes them, with no drift left to show for it.
fn undone(edits: &[Edit], shape: &Shape) -> Vec<Path> {
    let is_undone = |edit: &&Edit| {
        let is_set_to = |declared: &Json| compare(Some(*declared), edit.after, Place::of(&edit.path)) == Match::Same;
        edit.declared.iter().flatten().any(is_set_to) && !drift::is_owners_alone(shape.claims(), &edit.path)
    };
    edits.iter().filter(is_undone).map(|edit| edit.path.clone()).collect()
}

/// The warning for a keep that takes the place of another, and leaves out drift that the other held.
fn left_out(guard: &Guard, overrides: Overrides, shape: &Shape, object: Json, record: &Record) -> Option<Finding> {
    let (former, keep) = Overrides::of(guard.stored)
        .keep(guard.now)
        .zip(overrides.keep(guard.now))
        .filter(|(former, keep)| former != keep)?;
    let fields: Vec<_> = (drift::current(shape, object, &guard.ownership.manifests(), record).iter())
        .filter(|drift| former.covers(&drift.entry.path) && !keep.covers(&drift.entry.path))
        .map(|drift| {
            Field::new(&drift.entry.path, drift.entry.kind, drift.declared[0], drift.live).fated(guard.forecast(
                drift,
                shape,
                Some(&keep),
            ))
        })
        .collect();
    (!fields.is_empty()).then(|| guard.finding(overrides, Voice::Warn, Topic::Unkept, fields))
}

/// Replaces the record's entries for the edited fields. An entry above an edit, such as a container
/// that was added by hand, stands for that edit too.
fn rewrite(record: &mut Record, edits: &[Edit], entries: &[Entry], remains: impl Fn(&Entry) -> bool) {
    let edited: PathSet = edits.iter().map(|edit| &edit.path).collect();
    record.fields.retain(|entry| !edited.covers(&entry.path) && (!edited.overlaps(&entry.path) || remains(entry)));
    let standing: PathSet = record.fields.iter().map(|entry| &entry.path).collect();
    record.note(entries.iter().filter(|entry| !standing.covers(&entry.path)).cloned().collect());
}

pub(super) fn delete(change: &Change, guard: &Guard) -> Option<Finding> {
    let overrides = Overrides::of(guard.stored);
    let exempt =
        guard.settings.mode == Mode::Off || guard.settings.allows(change.user.username, &change.user.groups, None);
    let voice = match voice(guard, overrides, false) {
        // Where no addon manager runs, `kubectl delete -f` and `kubectl apply --prune` are the owner's own.
        Voice::Refuse if guard.ownership.owner == (Owner::Addon { is_known: false }) => Voice::Warn,
        voice => voice,
    };
    (!exempt).then(|| guard.finding(overrides, voice, Topic::Edit, vec![Field::whole_object().fated(Fate::ComesBack)]))
}

fn voice(guard: &Guard, overrides: Overrides, all_kept: bool) -> Voice {
    match guard.settings.mode {
        Mode::Off | Mode::Annotate => Voice::Quiet,
        Mode::Deny if !all_kept => Voice::refusal(guard.is_unlocked(overrides)),
        Mode::Warn | Mode::Deny => Voice::Warn,
    }
}
