//! What `helm install` writes before it has a record: the namespace of `--create-namespace`, and `crds/`.
//!
//! Helm 3 skips those that exist. Helm 4 applies them, even onto an object of another release. Both
//! releases write as `helm`, so that apply would take away the other's labels and annotations.

use super::{Decision, Facts, Guard, Topic, change::Update, drift, edit, writer};
use crate::{
    field::{Doc, Path, Step, rewritten},
    marks::Record,
};

pub(super) fn is_its_apply(update: &Update) -> bool {
    let id = &update.target.id;
    (id.is("Namespace") || id.is_crd()) && writer::writes_as_helm(update)
}

/// Gives the object its labels and annotations back, and judges what is left as an edit.
pub(super) fn decide(update: &Update, guard: &Guard, record: Record, facts: &Facts) -> Decision {
    let Update { old, new, .. } = *update;
    let edits = drift::edits(&update.target.id.shape(new), old, new, &guard.ownership.manifests());
    let (stripped, others): (Vec<_>, Vec<_>) =
        edits.iter().partition(|edit| edit.after.is_none() && edit.path.0[0] == Step::Key("metadata".into()));
    let mut restored: Vec<_> = stripped.iter().map(|edit| &edit.path).collect();
    let claims = Path::of(&["metadata", "managedFields"]);
    restored.extend((!stripped.is_empty() && others.is_empty()).then_some(&claims));

    let whole = rewritten(new, [(old, restored)]);
    let doc = whole.as_ref().map(Doc::from);
    let update = Update { new: doc.as_ref().map_or(new, Doc::json), ..*update };
    let mut verdict = edit::decide(&update, guard, record, facts)?.verdict;
    verdict.rewritten = verdict.rewritten.or(whole);
    for finding in verdict.findings.iter_mut().filter(|finding| matches!(finding.topic, Topic::Edit)) {
        if update.target.id.is_crd() {
            finding.topic = Topic::CrdsFolder;
        }
    }
    Ok(verdict)
}
