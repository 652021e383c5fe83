//! Which differences are drift: those that one request makes, and those that an object has now.

use crate::{
    field::{
        Claims, Edit, Json, Manager, Match, Path, PathSet, Place, Shape, Step, compare, diff, is_default, is_kubectl,
    },
    marks::{self, DriftKind, Entry, Record, Source},
    owner::{addon::LAST_APPLIED, helm::RELEASE_NAME},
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

/// `helm install --create-namespace` labels the namespace with its own name.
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
pub fn remaining(record: &Record, object: Json, manifests: &[Json]) -> Vec<Entry> {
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

/// All drift of a live object: what its record lists, and what managedFields give away.
pub fn current<'a>(shape: &Shape, live: Json<'a>, manifests: &[Json<'a>], record: &Record) -> Vec<Drift<'a>> {
    let entries = remaining(record, live, manifests);
    let recorded: PathSet = entries.iter().map(|entry| &entry.path).collect();
    let located = |entry: Entry| Drift {
        live: entry.path.get(live),
        declared: manifests.iter().map(|manifest| entry.path.get(*manifest)).collect(),
        entry,
    };
    let owner = owners_manager(shape.claims());
    let unrecorded = (edits(shape, manifests[0], live, manifests).into_iter())
        .filter(|edit| !recorded.overlaps(&edit.path))
        .filter_map(|edit| {
            Some(Drift {
                entry: found(&edit, shape, owner, record.partial)?,
                live: edit.after,
                declared: edit.declared,
            })
        });
    let mut drift: Vec<_> = entries.into_iter().map(located).chain(unrecorded).collect();
    drift.sort_by(|a, b| a.entry.path.cmp(&b.entry.path));
    drift
}

/// The same, as a record lists it.
pub fn entries(shape: &Shape, live: Json, manifests: &[Json], record: &Record) -> Vec<Entry> {
    current(shape, live, manifests, record).into_iter().map(|drift| drift.entry).collect()
}

/// The field manager that the owner writes as: the one that set its ownership annotation.
pub fn owners_manager<'a>(claims: &Claims<'a>) -> Option<Manager<'a>> {
    [RELEASE_NAME, LAST_APPLIED]
        .into_iter()
        .find_map(|key| claims.claimants(&Path::of(&["metadata", "annotations", key]), |_| true).next())
}

/// Whether the owner, and nobody else, claims the field. If that differs from the manifest after
/// the owner's write, then another webhook changed the write.
pub(super) fn is_owners_alone(claims: &Claims, path: &Path) -> bool {
    let owner = owners_manager(claims).map(Manager::name);
    let mut claimants = claims.claimants(path, |_| true).peekable();
    claimants.peek().is_some() && claimants.all(|manager| Some(manager.name()) == owner)
}

/// A difference that nobody was seen to make. If only the owner claims the field, then the API
/// server or another webhook changed the owner's own write, and that is no drift.
fn found(edit: &Edit, shape: &Shape, owner: Option<Manager>, distrust_claims: bool) -> Option<Entry> {
    let place = Place::of(&edit.path);
    let author = shape
        .claims()
        .claimants(&edit.path, |manager| manager.name() != owner.map_or("helm", Manager::name))
        .max_by_key(|manager| manager.time());
    let by_hand = author.is_some_and(|author| is_kubectl(author.name()));
    let by_kubernetes =
        author.is_some_and(|author| author.name() == "kube-controller-manager" || (author.scales() && !by_hand));
    let suspect = (author.is_some() && !by_kubernetes) || distrust_claims || shape.claims().is_empty();
    let kind = under_every_manifest(edit.declared.iter().map(|&declared| {
        let found = compare(declared, edit.after, place);
        let drifted = match found {
            Match::Same => false,
            // A schema's defaults inside a list cannot be told from additions.
            Match::Extended => by_hand && (declared.is_none() || shape.is_built_in()),
            Match::Different => {
                edit.after.is_none() || (suspect && (author.is_some() || !declared.is_some_and(Json::is_blank)))
            }
        };
        drifted.then(|| if declared.is_none() { DriftKind::Added } else { kind(found, edit.after) })
    }))?;
    let author = author.filter(|_| kind != DriftKind::Removed);
    Some(Entry {
        path: edit.path.clone(),
        kind,
        by: author.map_or("", Manager::name).into(),
        tool: None,
        at: author.and_then(Manager::time),
        source: Source::Found,
        moved: None,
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
