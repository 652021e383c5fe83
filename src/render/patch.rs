//! JSON patches. One that does not apply fails the user's write, so each is built against the very
//! object that it will be applied to.

use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

use crate::{
    decide::{Amendment, Verdict, drift},
    field::{Claims, Doc, Json, Path, restore},
    marks::{Mark, Record},
};

/// The patch that turns the request's object into the one to store.
pub fn admission(requested: Json, verdict: &Verdict) -> Vec<PatchOperation> {
    let mut operations = match &verdict.rewritten {
        None => marks(requested, &verdict.marks),
        Some(rewritten) => {
            [json_patch::diff(&requested.to_value(), rewritten).0, marks(Doc::from(rewritten).json(), &verdict.marks)]
                .concat()
        }
    };
    operations.extend(unclaim(requested, &verdict.handed_back, true));
    operations
}

fn unclaim(object: Json, paths: &[Path], hands_back: bool) -> Option<PatchOperation> {
    let claims = (!paths.is_empty()).then(|| Claims::of(object))?;
    let heir = drift::owners_manager(&claims).filter(|_| hands_back);
    claims.without(paths, heir).map(|managers| set(&["managedFields"], Some(managers)))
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
    if !amendment.expects.iter().all(|(path, value)| path.get(live) == value.as_ref().map(Doc::json)) {
        return None;
    }
    let mut verdict = Verdict::default();
    if let Some(declared) = &amendment.reset_to {
        restore(
            verdict.rewritten.insert(live.to_value()),
            declared.json(),
            amendment.expects.iter().map(|(path, _)| path),
        );
    }
    let stored = Record::of(live);
    let mut record = stored.clone();
    record.fields.retain(|entry| !amendment.forget.contains(&entry.path));
    record.note(amendment.note.clone());
    if record != stored {
        record.release.clone_from(&amendment.release);
        verdict.marks = record.marks(&amendment.target.uid, live).into();
    }
    let mut operations = admission(live, &verdict);
    operations.extend(unclaim(live, &amendment.unclaim, amendment.hands_back));
    Some(operations)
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
