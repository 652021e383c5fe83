//! Frozen fields: changes that even the owner should not make by surprise.

mod cause;

pub use cause::Cause;

use std::{borrow::Cow, collections::BTreeSet, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Fate, Field, Guard, drift};
use crate::{
    field::{Doc, Edit, Json, Path, PathSet, Place, address, rewritten},
    marks::{DriftKind, Keep},
    owner::{Declared, release::Release},
    policy::Frozen,
};

static SERVICE: LazyLock<Vec<Path>> = LazyLock::new(|| {
    let paths = "spec.type spec.clusterIP spec.clusterIPs spec.externalIPs spec.externalName spec.loadBalancerIP \
                 spec.loadBalancerClass spec.healthCheckNodePort spec.ports[*].nodePort";
    Path::parse_list(paths).expect("the paths are valid")
});

static CLAIMS: LazyLock<Vec<Path>> = LazyLock::new(|| {
    let pods = ["spec", "spec.template.spec", "spec.jobTemplate.spec.template.spec"]
        .map(|pod| format!("{pod}.volumes[*].persistentVolumeClaim.claimName"));
    Path::parse_list(&format!("{} spec.volumeClaimTemplates[*].metadata.name", pods.join(" ")))
        .expect("the paths are valid")
});

/// Parts of the annotation keys by which clouds and bare-metal controllers configure a load balancer.
const LOAD_BALANCER_KEYS: [&str; 8] = [
    "service.beta.kubernetes.io/",
    "load-balancer",
    "loadbalancer",
    "metallb",
    "lbipam",
    "lb-ipam",
    "kube-vip",
    "cloud.google.com/l4",
];

/// A frozen value that an edit changes.
pub(super) struct Moved {
    pub field: Field,
    /// The old and the new value as plain text, to look for in the release's values.
    lost: Vec<String>,
    gained: Vec<String>,
}

/// Whether `edit`, as a write of the guard's newest manifest, moves something frozen.
pub(super) fn moves(guard: &Guard, edit: &Edit) -> Option<Moved> {
    let thawed = |path: &Path| guard.settings.thaw.iter().any(|thawed| thawed.covers(path));
    if guard.settings.frozen == Frozen::Off || thawed(&edit.path) {
        return None;
    }
    let is_service = guard.target.id.is("Service");
    let chosen = guard
        .settings
        .freeze
        .iter()
        .filter(|pattern| pattern.overlaps(&edit.path))
        .map(|pattern| inside(edit, pattern));
    let by_default = if is_service { &SERVICE } else { &CLAIMS }.iter().filter(|pattern| pattern.overlaps(&edit.path));
    let by_default = by_default
        .filter(|pattern| moves_default(edit, pattern, guard.ownership.declared[0].json()))
        .map(|pattern| inside(edit, pattern));
    let annotation = (is_service && is_load_balancer_annotation(&edit.path)).then(|| inside(edit, &edit.path));
    let structural = chosen.chain(by_default).chain(annotation).flatten().find(|moved| !thawed(&moved.field.path));
    structural.or_else(|| unsupplied(guard, edit))
}

fn moves_default(edit: &Edit, pattern: &Path, wanted: Json) -> bool {
    let set = |value: Option<Json>| value.is_some_and(|value| !value.is_blank() && value.as_str() != Some("ClusterIP"));
    let Some(rest) = pattern.below(&edit.path).filter(|rest| !rest.0.is_empty()) else {
        return set(edit.before) || set(edit.after);
    };
    // Inside a larger edit, only a value that is gone from the whole object has moved. A node port
    // that the manifest leaves open is carried over by the API server.
    let remaining = pattern.select(wanted);
    let is_allocated = Place::of(pattern).key == "nodePort" && remaining.is_empty() && edit.after.is_some();
    !is_allocated && edit.before.iter().flat_map(|before| rest.select(*before)).any(|value| !remaining.contains(&value))
}

fn is_load_balancer_annotation(path: &Path) -> bool {
    let key = Place::of(path).key.to_lowercase();
    path.keys().skip(1).eq(["annotations", "metadata"]) && LOAD_BALANCER_KEYS.iter().any(|part| key.contains(part))
}

/// The part of an edit that `pattern` names, if that part differs.
fn inside(edit: &Edit, pattern: &Path) -> Option<Moved> {
    let rest = pattern.below(&edit.path).unwrap_or_default();
    let [before, after] =
        [edit.before, edit.after].map(|side| side.map(|value| rest.select(value)).unwrap_or_default());
    let texts = |values: &[Json]| values.iter().flat_map(|value| value.scalars()).map(Cow::into_owned).collect();
    let value = |values: &[Json]| one_or_list(values.iter().map(|value| value.to_value()).collect());
    let field = Field {
        before: value(&before),
        after: value(&after),
        ..Field::new(&Path([edit.path.0.clone(), rest.0].concat()), DriftKind::Changed, None, None)
    };
    (before != after).then(|| Moved { field, lost: texts(&before), gained: texts(&after) })
}

fn one_or_list(values: Vec<Value>) -> Option<Doc> {
    if values.len() > 1 { Some(Doc::from(&values.into())) } else { values.first().map(Doc::from) }
}

/// An address or a password that changes to a value that the user did not supply.
fn unsupplied(guard: &Guard, edit: &Edit) -> Option<Moved> {
    let is_secret = guard.target.id.is("Secret") && edit.path.keys().last() == Some("data");
    // Versions of four numbers read like addresses.
    if edit.path.keys().any(|key| matches!(key, "image" | "labels")) {
        return None;
    }
    let [before, after] =
        [edit.before?, edit.after?].map(|value| if is_secret { vec![decoded(value)] } else { value.scalars() });
    let supplied = |age: usize| {
        guard
            .ownership
            .releases
            .get(age)
            .and_then(|release| release.values.as_ref())
            .map(|values| values.json().scalars())
            .unwrap_or_default()
    };
    let field = Field::new(&edit.path, DriftKind::Changed, None, None);

    let is_word = |text: &str| !text.trim().is_empty() && !text.trim().contains(char::is_whitespace);
    if is_secret && is_word(&before[0]) && is_word(&after[0]) {
        // A URL counts as supplied when a newly supplied password is in it. Nothing here looks
        // inside the old value, so the answer cannot be used to guess it piece by piece.
        let earlier = supplied(1);
        let explains = |value: &Cow<str>| {
            *value == after[0]
                || edit.after.and_then(Json::as_str) == Some(value)
                || (value.len() > 3 && after[0].contains(&**value) && !earlier.contains(value))
        };
        return (!supplied(0).iter().any(explains)).then(|| Moved {
            field,
            lost: vec![before[0].to_string()],
            gained: vec![after[0].to_string()],
        });
    }

    let addresses = |texts: &[Cow<str>]| {
        texts.iter().flat_map(|text| address::find_all(text)).map(String::from).collect::<BTreeSet<_>>()
    };
    let old = Some(addresses(&before)).filter(|old| !old.is_empty())?;
    let new = addresses(&after);
    let lost: Vec<_> = old.difference(&new).cloned().collect();
    let gained: Vec<_> = (&(&new - &old) - &addresses(&supplied(0))).into_iter().collect();
    let value = |addresses: &[String]| one_or_list(addresses.iter().map(|address| address.as_str().into()).collect());
    (!lost.is_empty() && !gained.is_empty()).then(|| Moved {
        field: Field { before: value(&lost), after: value(&gained), ..field },
        lost,
        gained,
    })
}

fn decoded(value: Json) -> Cow<'static, str> {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default())
        .into_owned()
        .into()
}

/// What the guard's newest revision moves in one object of `deployed`. `met` is the object's drift.
pub(super) fn in_upgrade(guard: &Guard, deployed: &Release, keep: Option<&Keep>, met: &[Field]) -> Vec<(Field, Cause)> {
    let (id, incoming) = (&guard.target.id, guard.ownership.releases[0]);
    let Some(before) = deployed.find(id) else { return Vec::new() };
    let Some(after) = incoming.find(id) else {
        let thawed = guard.settings.thaw.iter().any(|path| path.covers(&Path::of(&["metadata", "name"])));
        let moved = Moved { field: Field::whole_object(), lost: vec![id.name.clone()], gained: Vec::new() };
        return Vec::from_iter(
            (is_irreplaceable(before) && !thawed && incoming.unreadable.is_none())
                .then(|| (moved.field.clone(), Cause::of(&moved, id, deployed, incoming))),
        );
    };

    // The upgrade starts from the live value of each edit that it will undo.
    let undone: Vec<_> =
        met.iter().filter(|field| !matches!(field.fate, Some(Fate::Kept | Fate::Stays | Fate::Ignored))).collect();
    let start = rewritten(before.json(), [(guard.stored, undone.iter().map(|field| &field.path).collect())]);
    let start = start.as_ref().map(Doc::from);
    let kept: PathSet = met.iter().filter(|field| field.fate == Some(Fate::Kept)).map(|field| &field.path).collect();

    let edits =
        drift::edits(&id.shape(guard.stored), start.as_ref().map_or(before.json(), Doc::json), after.json(), &[]);
    let unkept = edits.iter().filter(|edit| !keep.is_some_and(|keep| keep.holds(edit, || edit.changes_any(&kept))));
    let explain = |moved: Moved| {
        let by_hand =
            undone.iter().find(|field| field.path.overlaps(&moved.field.path)).and_then(|field| field.entry.clone());
        let cause = by_hand.map_or_else(|| Cause::of(&moved, id, deployed, incoming), Cause::UndoesEdit);
        (moved.field, cause)
    };
    unkept.filter_map(|edit| moves(guard, edit)).map(explain).collect()
}

/// Whether deleting the object loses an address or data.
fn is_irreplaceable(object: &Declared) -> bool {
    let (id, manifest) = (&object.id, object.json());
    let holds_state = ["PersistentVolumeClaim", "StatefulSet", "Namespace"].iter().any(|kind| id.is(kind))
        || id.is_crd()
        || (id.is("Service") && manifest.text(&["spec", "type"]) == Some("LoadBalancer"));
    holds_state && manifest.annotation("helm.sh/resource-policy") != Some("keep")
}
