//! The frozen values that an upgrade moves, and the frozen objects that it deletes.

use super::Cause;
use crate::{
    decide::Field,
    drift,
    field::{Doc, Path, PathSet, rewritten},
    marks::{DriftKind, Keep},
    object::Declared,
    plan::{
        Fate, OwnedObject, Plan,
        frozen::{Moved, moves},
    },
    release::Release,
};

/// What the incoming revision moves in one object of `deployed`. An object that was not read has no plan.
pub(super) fn moved_by_upgrade(
    object: &OwnedObject,
    deployed: &Release,
    keep: Option<Keep>,
    plan: Option<&Plan>,
) -> Vec<(Field, Cause)> {
    let (id, incoming) = (&object.target.id, object.ownership.releases[0]);
    let Some(before) = deployed.find(id) else { return Vec::new() };
    let Some(after) = incoming.find(id) else { return Vec::from_iter(deleted(object, before, deployed, incoming)) };

    let planned = || plan.into_iter().flat_map(Plan::fields);
    let kept: PathSet = planned().filter(|field| field.fate == Fate::Kept).map(|field| &field.path).collect();
    let undone: Vec<_> =
        planned().filter(|field| !matches!(field.fate, Fate::Kept | Fate::Stays | Fate::Ignored)).collect();
    // The upgrade starts from the live value of each edit that it will undo.
    let start = rewritten(before.json(), [(object.stored, undone.iter().map(|field| &field.path).collect())]);
    let start = start.as_ref().map(Doc::from);
    let start = start.as_ref().map_or(before.json(), Doc::json);

    let mut found = Vec::new();
    for edit in drift::edits(&id.shape(object.stored), start, after.json(), &[]) {
        if keep.as_ref().is_some_and(|keep| keep.holds(&edit, || edit.changes_any(&kept))) {
            continue;
        }
        let Some(moved) = moves(object, &edit) else { continue };
        let by_hand =
            undone.iter().find(|field| field.path.overlaps(&moved.path)).and_then(|field| field.entry.clone());
        let cause = by_hand.map_or_else(|| Cause::of(&moved, id, deployed, incoming), Cause::UndoesEdit);
        found.push((Field::frozen(moved), cause));
    }
    found
}

fn deleted(object: &OwnedObject, before: &Declared, deployed: &Release, incoming: &Release) -> Option<(Field, Cause)> {
    let is_thawed = object.settings.thaws(&Path::of(&["metadata", "name"]));
    // An object that is not found may be in the document that could not be read.
    if !is_irreplaceable(before) || is_thawed || incoming.unreadable.is_some() {
        return None;
    }
    let (id, path) = (&object.target.id, Path::default());
    let field = Field::new(&path, DriftKind::Deleted, None, None);
    let moved = Moved { path, before: None, after: None, lost: vec![id.name.clone()], gained: Vec::new() };
    Some((field, Cause::of(&moved, id, deployed, incoming)))
}

/// Whether deleting the object loses an address or data.
fn is_irreplaceable(object: &Declared) -> bool {
    let (id, manifest) = (&object.id, object.json());
    let holds_state = ["PersistentVolumeClaim", "StatefulSet", "Namespace"].iter().any(|kind| id.is(kind))
        || id.is_crd()
        || (id.is("Service") && manifest.text(&["spec", "type"]) == Some("LoadBalancer"));
    holds_state && manifest.annotation("helm.sh/resource-policy") != Some("keep")
}
