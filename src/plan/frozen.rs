//! Frozen fields: changes that even the owner should not make by surprise.

use std::{borrow::Cow, collections::BTreeSet, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::OwnedObject;
use crate::{
    field::{Doc, Edit, Json, Path, Place, address},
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
pub struct Moved {
    pub path: Path,
    /// What may be shown of the value: nothing of a password, and only the addresses in a text.
    pub before: Option<Doc>,
    pub after: Option<Doc>,
    /// The old and the new value as plain text, to look for in the release's values.
    pub lost: Vec<String>,
    pub gained: Vec<String>,
}

/// Whether `edit`, as a write of the owner's next manifest, moves something frozen.
pub fn moves(object: &OwnedObject, edit: &Edit) -> Option<Moved> {
    let settings = &object.settings;
    if settings.frozen == Frozen::Off || settings.thaws(&edit.path) {
        return None;
    }
    let is_service = object.target.id.is("Service");
    let mut patterns: Vec<&Path> =
        settings.freeze.iter().copied().filter(|frozen| frozen.overlaps(&edit.path)).collect();
    for frozen in if is_service { &SERVICE } else { &CLAIMS }.iter() {
        if frozen.overlaps(&edit.path) && moves_default(edit, frozen, object.ownership.next().json()) {
            patterns.push(frozen);
        }
    }
    if is_service && is_load_balancer_annotation(&edit.path) {
        patterns.push(&edit.path);
    }
    let by_path =
        patterns.into_iter().filter_map(|pattern| inside(edit, pattern)).find(|moved| !settings.thaws(&moved.path));
    by_path.or_else(|| by_value(object, edit))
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
    (before != after).then(|| Moved {
        path: Path([edit.path.0.clone(), rest.0].concat()),
        before: value(&before),
        after: value(&after),
        lost: texts(&before),
        gained: texts(&after),
    })
}

fn one_or_list(values: Vec<Value>) -> Option<Doc> {
    if values.len() > 1 { Some(Doc::from(&values.into())) } else { values.first().map(Doc::from) }
}

/// An address or a password that changes to a value that the user did not supply.
fn by_value(object: &OwnedObject, edit: &Edit) -> Option<Moved> {
    // Versions of four numbers read like addresses.
    if edit.path.keys().any(|key| matches!(key, "image" | "labels")) {
        return None;
    }
    let is_secret = object.target.id.is("Secret") && edit.path.keys().last() == Some("data");
    let [before, after] =
        [edit.before?, edit.after?].map(|value| if is_secret { vec![decoded(value)] } else { value.scalars() });
    let is_word = |text: &str| !text.trim().is_empty() && !text.trim().contains(char::is_whitespace);
    if is_secret && is_word(&before[0]) && is_word(&after[0]) {
        moved_password(object, edit, &before[0], &after[0])
    } else {
        moved_addresses(object, edit, &before, &after)
    }
}

/// The values that the user supplied to the newest revision, or with `age` 1 to the one before.
fn supplied<'a>(object: &OwnedObject<'a>, age: usize) -> Vec<Cow<'a, str>> {
    let values = object.ownership.releases.get(age).and_then(|release| release.values.as_ref());
    values.map(|values| values.json().scalars()).unwrap_or_default()
}

/// A URL counts as supplied when a newly supplied password is in it. Nothing here looks inside the old
/// value, so the answer cannot be used to guess it piece by piece.
fn moved_password(object: &OwnedObject, edit: &Edit, before: &str, after: &str) -> Option<Moved> {
    let earlier = supplied(object, 1);
    let explains = |value: &Cow<str>| {
        *value == after
            || edit.after.and_then(Json::as_str) == Some(value)
            || (value.len() > 3 && after.contains(&**value) && !earlier.contains(value))
    };
    (!supplied(object, 0).iter().any(explains)).then(|| Moved {
        path: edit.path.clone(),
        before: None,
        after: None,
        lost: vec![before.into()],
        gained: vec![after.into()],
    })
}

fn moved_addresses(object: &OwnedObject, edit: &Edit, before: &[Cow<str>], after: &[Cow<str>]) -> Option<Moved> {
    let addresses = |texts: &[Cow<str>]| {
        texts.iter().flat_map(|text| address::find_all(text)).map(String::from).collect::<BTreeSet<_>>()
    };
    let old = Some(addresses(before)).filter(|old| !old.is_empty())?;
    let new = addresses(after);
    let lost: Vec<_> = old.difference(&new).cloned().collect();
    let gained: Vec<_> = (&(&new - &old) - &addresses(&supplied(object, 0))).into_iter().collect();
    let value = |addresses: &[String]| one_or_list(addresses.iter().map(|address| address.as_str().into()).collect());
    (!lost.is_empty() && !gained.is_empty()).then(|| Moved {
        path: edit.path.clone(),
        before: value(&lost),
        after: value(&gained),
        lost,
        gained,
    })
}

fn decoded(value: Json) -> Cow<'static, str> {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(value.as_str().unwrap_or_default()).unwrap_or_default())
        .into_owned()
        .into()
}
