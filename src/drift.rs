//! Which differences are drift: those that one request makes, and those that an object has now.

use crate::{
    field::{
        Edit, FieldManager, Json, LAST_APPLIED, Manager, Match, Path, PathSet, Place, Shape, Step, compare, diff,
        is_default, is_kubectl,
    },
    marks::{self, DriftKind, DriftRecord, Entry, Overrides},
    request::Update,
};

/// Annotations that kubectl and Kubernetes' controllers keep for themselves.
const BOOKKEEPING: [&str; 5] = [
    LAST_APPLIED,
    "kubectl.kubernetes.io/restartedAt",
    "kubernetes.io/change-cause",
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
];

/// The differences between two versions of an object, without those that are never drift.
pub fn edits<'a>(shape: &Shape, before: Json<'a>, after: Json<'a>, manifests: &[Json<'a>]) -> Vec<Edit<'a>> {
    let mut edits = diff(shape, before, after, manifests);
    edits.retain(|edit| !is_never_drift(&edit.path, after) && !names_a_namespace(edit, after));
    edits
}

/// An install with `--create-namespace` gives the namespace the label `name`, with its own name.
fn names_a_namespace(edit: &Edit, object: Json) -> bool {
    edit.path.keys().eq(["name", "labels", "metadata"])
        && object.text(&["kind"]) == Some("Namespace")
        && edit.after.and_then(Json::as_str) == object.meta("name")
        && edit.declared.iter().all(Option::is_none)
}

fn is_never_drift(path: &Path, object: Json) -> bool {
    let key = |index: usize| match path.0.get(index) {
        Some(Step::Key(key)) => key.as_str(),
        _ => "",
    };
    let mut inner = path.keys();
    match ((key(0), key(1)), (inner.next().unwrap_or_default(), inner.next().unwrap_or_default())) {
        (("apiVersion" | "kind", _), _) => true,
        (("metadata", "labels" | "annotations"), _) if key(2).starts_with(marks::PREFIX) || key(2).is_empty() => true,
        (("rules", _), _) => object.get("aggregationRule").is_some(),
        (_, (name, "annotations")) => BOOKKEEPING.contains(&name),
        (_, ("caBundle", "spec" | "clientConfig")) => true,
        // The deprecated mirror of serviceAccountName.
        (("spec", _), ("serviceAccount", "spec")) => path.0.len() > 2 || object.at(&["spec", "containers"]).is_some(),
        _ => false,
    }
}

/// The drift that an edit causes. `recorded` says that the field had drifted already.
pub fn of_edit(edit: &Edit, recorded: bool) -> Option<DriftKind> {
    let place = Place::of(&edit.path);
    under_every_manifest(edit.declared.iter().map(|&declared| {
        if declared.is_none() {
            // A default may stand for "unset" again, but setting one over a live value is an edit.
            let unset = edit.after.is_none_or(|after| is_default(after, place) && (recorded || edit.before.is_none()));
            return (!unset).then_some(DriftKind::Added);
        }
        let (before, after) = (compare(declared, edit.before, place), compare(declared, edit.after, place));
        let sheds_additions = after == Match::Extended && compare(edit.after, edit.before, place) == Match::Extended;
        let restores =
            after < before || sheds_additions || (after == Match::Same && (recorded || declared == edit.after));
        (!restores).then(|| kind(after, edit.after))
    }))
}

/// Whether the update brings no drift and no keep or unlock of its own, so that it is safe from anyone.
pub fn only_restores(update: &Update, manifests: &[Json]) -> bool {
    let Update { old, new, .. } = *update;
    let edits = edits(&update.target.id.shape(new), old, new, manifests);
    let is_not_new = |key| [old, manifests[0]].iter().any(|source| source.annotation(key) == new.annotation(key));
    edits.iter().all(|edit| of_edit(edit, true).is_none()) && Overrides::KEYS.into_iter().all(is_not_new)
}

/// Whether an entry still describes `object`, and as what.
pub fn remains(entry: &Entry, object: Json, manifests: &[Json]) -> Option<DriftKind> {
    let live = entry.path.get(object);
    under_every_manifest(manifests.iter().map(|manifest| {
        match (entry.path.get(*manifest), live) {
            (None, live) => live.map(|_| DriftKind::Added),
            // The server drops most blanks, so a missing one counts only if it was seen to go.
            (Some(_), None) if entry.kind == DriftKind::Removed => Some(DriftKind::Removed),
            (declared, live) => Some(compare(declared, live, Place::of(&entry.path)))
                .filter(|found| *found != Match::Same)
                .map(|found| kind(found, live)),
        }
    }))
}

/// The entries of a record that still describe `object`.
pub fn remaining(record: &DriftRecord, object: Json, manifests: &[Json]) -> Vec<Entry> {
    record
        .fields
        .iter()
        .filter_map(|entry| Some(Entry { kind: remains(entry, object, manifests)?, ..entry.clone() }))
        .collect()
}

/// A drifted field, with its value in the live object and in each manifest.
pub struct Drift<'a> {
    pub entry: Entry,
    pub live: Option<Json<'a>>,
    pub declared: Vec<Option<Json<'a>>>,
}

/// All drift of the object that `shape` describes: what its record lists, and what managedFields give away.
pub fn current<'s: 'a, 'a>(
    shape: &Shape<'s>,
    manifests: &[Json<'a>],
    record: &DriftRecord,
    owner: FieldManager,
) -> Vec<Drift<'a>> {
    let live = shape.object();
    let mut drifts = Vec::new();
    for entry in remaining(record, live, manifests) {
        let declared = manifests.iter().map(|manifest| entry.path.get(*manifest)).collect();
        drifts.push(Drift { live: entry.path.get(live), declared, entry });
    }
    let recorded: PathSet = drifts.iter().map(|drift| &drift.entry.path).collect();
    let owner = owner.name(shape.claims());
    for edit in edits(shape, manifests[0], live, manifests) {
        if !recorded.overlaps(&edit.path)
            && let Some(entry) = unrecorded(&edit, shape, owner, record.partial)
        {
            drifts.push(Drift { entry, live: edit.after, declared: edit.declared });
        }
    }
    drifts.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
    drifts
}

/// The same, as a record lists it.
pub fn entries(shape: &Shape, manifests: &[Json], record: &DriftRecord, owner: FieldManager) -> Vec<Entry> {
    current(shape, manifests, record, owner).into_iter().map(|drift| drift.entry).collect()
}

/// The entry for a difference that nobody was seen to make, if it is drift. It is not if only the owner
/// claims the field: then the API server or another webhook changed the owner's own write.
fn unrecorded(edit: &Edit, shape: &Shape, owner: &str, record_is_partial: bool) -> Option<Entry> {
    let others = shape.claims().claimants(&edit.path, |manager| manager.name() != owner);
    let author = others.max_by_key(|manager| manager.time());
    let by_hand = author.is_some_and(|author| is_kubectl(author.name()));
    let by_kubernetes =
        author.is_some_and(|author| author.name() == "kube-controller-manager" || (author.scales() && !by_hand));
    // A hold makes the owner the only claimant, so claims clear nobody where the record was cut short.
    let claims_prove_nothing = record_is_partial || shape.claims().is_empty();
    let is_suspect = (author.is_some() && !by_kubernetes) || claims_prove_nothing;

    let kind = under_every_manifest(edit.declared.iter().map(|&declared| {
        let found = compare(declared, edit.after, Place::of(&edit.path));
        let has_drifted = match found {
            Match::Same => false,
            // A schema's defaults inside a list cannot be told from additions.
            Match::Extended => by_hand && (declared.is_none() || shape.is_built_in()),
            Match::Different if edit.after.is_none() => true,
            Match::Different => is_suspect && (author.is_some() || !declared.is_some_and(Json::is_blank)),
        };
        has_drifted.then(|| if declared.is_none() { DriftKind::Added } else { kind(found, edit.after) })
    }))?;
    let author = author.filter(|_| kind != DriftKind::Removed);
    Some(Entry {
        by: author.map_or("", Manager::name).into(),
        at: author.and_then(Manager::time),
        ..Entry::found(edit.path.clone(), kind)
    })
}

/// The kind of drift of a declared field.
fn kind(found: Match, live: Option<Json>) -> DriftKind {
    match live {
        None => DriftKind::Removed,
        // Owners merge maps, so an addition to one stays; a list they replace.
        Some(live) if found == Match::Extended && live.is_map() => DriftKind::Added,
        Some(_) => DriftKind::Changed,
    }
}

/// A value that any counting manifest declares is no drift. Otherwise the first one names the kind.
fn under_every_manifest(mut kinds: impl Iterator<Item = Option<DriftKind>>) -> Option<DriftKind> {
    let first = kinds.next()??;
    kinds.all(|kind| kind.is_some()).then_some(first)
}
