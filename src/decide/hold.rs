//! The owner's write to a marked object: kept fields hold their live values, resets complete, and
//! the record follows.

use super::{Fate, Field, Guard, Topic, Verdict, Voice, change::Update, drift, frozen, meeting::Meeting, overrides};
use crate::{
    field::{Claims, Doc, Json, Match, PathSet, Place, compare, last_writer, rewritten, ruled_out},
    marks::{DriftKind, Record},
    policy::Frozen,
};

pub(super) fn decide(update: &Update, guard: &Guard, mut record: Record) -> Verdict {
    let Update { old, new, .. } = *update;
    let manifests = guard.ownership.manifests();
    let wanted = manifests[0];
    let overrides = overrides::after_owner(old, new, &manifests[1..]);
    let shape = guard.target.id.shape(old);
    // The addon manager cannot be refused without stopping its pruning, so frozen fields are held.
    let holds_frozen = guard.ownership.owner.is_addon() && !guard.is_unlocked(overrides);
    let meeting = Meeting::new(guard, &shape, &record, overrides, holds_frozen);

    let mut edits = drift::edits(&shape, old, new, &manifests);
    let mut held: Vec<_> = edits.extract_if(.., |edit| meeting.holds(edit)).collect();
    let mut verdict = Verdict::default();
    let really_held: PathSet = held.iter().map(|edit| &edit.path).collect();
    let kept = meeting.fields_where(|field| field.fate == Some(Fate::Kept) && really_held.overlaps(&field.path));
    let mut lost = meeting.fields_where(|field| field.fate.is_some_and(Fate::is_loss));
    // A conflict is raised before admission, so one that got this far was forced.
    let changed: PathSet = edits.iter().map(|edit| &edit.path).collect();
    let forced = meeting.fields_where(|field| field.fate == Some(Fate::Conflicts) && changed.overlaps(&field.path));
    lost.extend(forced.into_iter().map(|field| field.fated(Fate::Overwritten)));
    for (topic, fields) in [(Topic::Held, kept), (Topic::Met, lost)] {
        if !fields.is_empty() {
            verdict.findings.push(guard.finding(overrides, Voice::Quiet, topic, fields));
        }
    }

    if guard.ownership.owner.is_addon() {
        let voice = if guard.settings.frozen == Frozen::Deny { Voice::refusal(!holds_frozen) } else { Voice::Warn };
        held.extend(edits.extract_if(.., |edit| {
            let Some(moved) = frozen::moves(guard, edit) else { return false };
            let topic = Topic::Frozen { cause: frozen::Cause::AddonManifest, revision: None };
            let (voice, field) = if voice == Voice::Refuse {
                (Voice::Warn, moved.field.fated(Fate::Frozen))
            } else {
                (voice, moved.field)
            };
            let holds = field.fate.is_some();
            verdict.findings.push(guard.finding(overrides, voice, topic, vec![field]));
            holds
        }));
    }

    // What the owner's type brings along, defaults included, is invalid next to a type that is held.
    let types: PathSet = held.iter().map(|edit| &edit.path).collect();
    held.extend(edits.extract_if(.., |edit| {
        shape.is_built_in() && ruled_out(&edit.path, old).is_some_and(|out| types.covers(&out.by))
    }));

    // An apply replaces a map that the server treats as one value, additions and all, and a
    // client-side patch does the same to the lists of a custom resource.
    if !shape.is_built_in() || last_writer(old, new).is_some_and(|writer| writer.applies()) {
        let staying: PathSet =
            meeting.fields.iter().filter(|field| field.fate == Some(Fate::Stays)).map(|field| &field.path).collect();
        held.extend(edits.extract_if(.., |edit| edit.after.is_none() && staying.covers(&edit.path)));
    }
    let written: PathSet = edits.iter().map(|edit| &edit.path).collect();
    let claims = Claims::of(new);
    let resets: Vec<_> = meeting
        .fields
        .iter()
        .filter(|field| is_unfinished_reset(field, new, &claims, &written))
        .map(|field| &field.path)
        .collect();
    let dropped: Vec<_> = (meeting.fields.iter().filter(|field| field.fate == Some(Fate::Dropped)))
        .filter_map(|field| Some(ruled_out(&field.path, new)?.field))
        .collect();
    let resets = resets.into_iter().chain(&dropped).collect();
    verdict.rewritten = rewritten(new, [(wanted, resets), (old, held.iter().map(|edit| &edit.path).collect())]);

    let result = verdict.rewritten.as_ref().map(Doc::from);
    let result = result.as_ref().map_or(new, Doc::json);
    record.note(meeting.kept_entries());
    record.fields.retain(|entry| !written.covers(&entry.path));
    record.fields = if record.partial {
        drift::entries(&shape, result, &[wanted], &record)
    } else {
        drift::remaining(&record, result, &[wanted])
    };
    record.partial = false;
    verdict.marks = guard.marks(record, overrides, result);
    verdict
}

/// Helm merges field by field, which leaves a mix of both versions in a value that is one whole.
/// A plain value that Helm wrote is left alone, as another webhook may have rewritten it.
fn is_unfinished_reset(field: &Field, new: Json, claims: &Claims, written: &PathSet) -> bool {
    if field.fate != Some(Fate::Reset) {
        return false;
    }
    let value = field.path.get(new);
    let is_mix = field.kind == DriftKind::Changed && value.is_some_and(Json::is_container);
    compare(field.after.as_ref().map(Doc::json), value, Place::of(&field.path)) != Match::Same
        && (is_mix
            || !(written.overlaps(&field.path) || value.is_some() && drift::is_owners_alone(claims, &field.path)))
}
