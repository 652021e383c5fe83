//! JSON patches. One that does not apply fails the user's write, so each is built against the very
//! object that it will be applied to.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

use crate::{
    decide::{Amendment, HandBack, RecordUpdate, Verdict},
    field::{Claims, Doc, Json, Path, rewritten},
    marks::{DriftRecord, Mark},
};

/// The patch that turns the request's object into the one to store.
pub fn admission(requested: Json, verdict: &Verdict) -> Vec<PatchOperation> {
    let mut operations = rewrite(requested, verdict.rewritten.as_ref(), &verdict.marks);
    operations.extend(verdict.hand_back.as_ref().and_then(|claims| hand_back(requested, claims)));
    operations
}

fn rewrite(object: Json, rewritten: Option<&Value>, wanted: &[Mark]) -> Vec<PatchOperation> {
    let Some(rewritten) = rewritten else { return marks(object, wanted) };
    [json_patch::diff(&object.to_value(), rewritten).0, marks(Doc::from(rewritten).json(), wanted)].concat()
}

fn unclaim(object: Json, paths: &[Path]) -> Option<PatchOperation> {
    Some(set(&["managedFields"], Some(Claims::of(object).without(paths, None)?)))
}

fn hand_back(object: Json, HandBack { paths, to }: &HandBack) -> Option<PatchOperation> {
    let claims = Claims::of(object);
    Some(set(&["managedFields"], Some(claims.without(paths, to.entry(&claims))?)))
}

pub fn marks(object: Json, marks: &[Mark]) -> Vec<PatchOperation> {
    let mut operations = Vec::new();
    for section in ["annotations", "labels"] {
        let wanted = marks.iter().filter(|mark| mark.section == section && !mark.is_on(object));
        if object.at(&["metadata", section]).is_some() {
            operations.extend(wanted.map(|mark| set(&[section, mark.key], mark.value.as_deref().map(Value::from))));
        } else {
            let all: Map<_, _> =
                wanted.filter_map(|mark| Some((mark.key.into(), mark.value.as_deref()?.into()))).collect();
            operations.extend((!all.is_empty()).then(|| set(&[section], Some(all.into()))));
        }
    }
    operations
}

/// The patch that makes an amendment; none while the object is not as the amendment expects it.
pub fn amendment(amendment: &Amendment, live: Json) -> Option<Vec<PatchOperation>> {
    let (mut operations, claims) = match amendment {
        Amendment::Unclaim { paths, record } => (marks(live, &updated(record, live)), unclaim(live, paths)),
        Amendment::Reset { edited, to, record } => {
            if !edited.iter().all(|(path, value)| path.get(live) == value.as_ref().map(Doc::json)) {
                return None;
            }
            let reset = rewritten(live, [(to.json(), edited.iter().map(|(path, _)| path).collect())]);
            (rewrite(live, reset.as_ref(), &updated(record, live)), None)
        }
        Amendment::RecordScale { replicas, count, record, hand_back: claims } => {
            if replicas.get(live).and_then(Json::as_i64) != Some(*count) {
                return None;
            }
            (marks(live, &updated(record, live)), claims.as_ref().and_then(|claims| hand_back(live, claims)))
        }
        Amendment::HandBack(claims) => (Vec::new(), hand_back(live, claims)),
        Amendment::Annotate(mark) => (marks(live, std::slice::from_ref(mark)), None),
    };
    operations.extend(claims);
    Some(operations)
}

/// The marks that store the object's drift record with these changes; none if they change nothing.
fn updated(update: &RecordUpdate, live: Json) -> Vec<Mark> {
    let stored = DriftRecord::of(live);
    let mut record = stored.clone();
    record.fields.retain(|entry| !update.forget.contains(&entry.path));
    record.note(update.note.clone());
    if record == stored {
        return Vec::new();
    }
    record.release.clone_from(&update.release);
    let mut marks = Vec::from(record.marks(live.meta("uid").unwrap_or_default(), live));
    // The object may have newer ones by now, from the owner's own write.
    marks.extend(update.marks.iter().filter(|mark| live.at(&["metadata", mark.section, mark.key]).is_none()).cloned());
    marks
}

/// Makes a patch fail with a conflict unless the object is still exactly `live`.
pub fn conditional(mut operations: Vec<PatchOperation>, live: Json) -> Vec<PatchOperation> {
    operations.extend(["uid", "resourceVersion"].map(|key| set(&[key], Some(live.meta(key).into()))));
    operations
}

/// Sets or removes one field of the metadata.
pub fn set(below_metadata: &[&str], value: Option<Value>) -> PatchOperation {
    let path = PointerBuf::from_tokens(["metadata"].iter().chain(below_metadata).copied());
    match value {
        Some(value) => PatchOperation::Add(AddOperation { path, value }),
        None => PatchOperation::Remove(RemoveOperation { path }),
    }
}
