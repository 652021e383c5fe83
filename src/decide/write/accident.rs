//! An update that a program makes in passing, and that would strip the object of its labels and annotations.

use super::edit::judge_edit;
use crate::{
    decide::{Context, Decision, Topic},
    drift,
    field::{Doc, Edit, Path, Step, rewritten},
    marks::DriftRecord,
    owner::Accident,
    plan::OwnedObject,
    request::Update,
};

/// Gives the object its labels and annotations back, and judges what is left as an edit.
pub(super) fn judge_accident(
    update: &Update,
    accident: Accident,
    object: &OwnedObject,
    record: DriftRecord,
    context: Context,
) -> Decision {
    let Update { old, new, .. } = *update;
    let edits = drift::edits(&update.target.id.shape(new), old, new, &object.ownership.manifests());
    let strips_metadata = |edit: &&Edit| edit.after.is_none() && edit.path.0[0] == Step::Key("metadata".into());
    let mut restored: Vec<_> = edits.iter().filter(strips_metadata).map(|edit| &edit.path).collect();
    // With nothing left of the write, the owner gets its claims back too.
    let claims = Path::of(&["metadata", "managedFields"]);
    if !edits.is_empty() && restored.len() == edits.len() {
        restored.push(&claims);
    }

    let repaired = rewritten(new, [(old, restored)]);
    let doc = repaired.as_ref().map(Doc::from);
    let rest = Update { new: doc.as_ref().map_or(new, Doc::json), ..*update };
    let mut verdict = judge_edit(&rest, object, record, context)?.verdict;
    verdict.rewritten = verdict.rewritten.or(repaired);
    if let Some(advice) = accident.advice
        && let Some(edit) = verdict.findings.iter_mut().find(|finding| matches!(finding.topic, Topic::Edit))
    {
        edit.topic = Topic::AccidentalEdit { advice };
    }
    Ok(verdict)
}
