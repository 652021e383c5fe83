//! From a release's manifest to the objects that Helm sends to the API server.
//!
//! Helm leaves this to kubectl's builder, which splits the text as in
//! <https://github.com/kubernetes/apimachinery/blob/v0.34.0/pkg/util/yaml/decoder.go>.

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, ReleaseId, yaml};
use crate::object::Declared;

/// The text of each document.
pub fn documents(manifest: &str) -> Vec<&str> {
    let mut ends = json_ends(manifest).unwrap_or_else(|| {
        let is_separator = |at: &usize| manifest[at + 4..].chars().next().is_none_or(|c| c.is_whitespace() || c == '#');
        manifest.match_indices("\n---").map(|(at, _)| at).filter(is_separator).map(|at| at + 1).collect()
    });
    ends.push(manifest.len());
    let mut start = 0;
    ends.into_iter().map(|end| &manifest[std::mem::replace(&mut start, end)..end]).collect()
}

/// A post-renderer may print JSON objects one after another, with no separator.
fn json_ends(manifest: &str) -> Option<Vec<usize>> {
    if !is_json(manifest) {
        return None;
    }
    let (mut objects, mut ends) = (serde_json::Deserializer::from_str(manifest).into_iter::<IgnoredAny>(), Vec::new());
    while objects.next().transpose().ok()?.is_some() {
        ends.push(objects.byte_offset());
    }
    Some(ends)
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// The objects in one document, with the ownership metadata that Helm adds. None if it cannot be read.
pub fn objects(document: &str, release: &ReleaseId) -> Option<Vec<Arc<Declared>>> {
    let owned = flatten(read(document)?).into_iter().filter(|object| object["metadata"].is_object());
    Some(
        owned
            .filter_map(|object| Declared::new(with_ownership(object, release), &release.namespace))
            .map(Arc::new)
            .collect(),
    )
}

fn read(document: &str) -> Option<Value> {
    // The builder drops the separator's line, and ends every other with one line feed.
    let body = match document.strip_prefix("---") {
        Some(separated) => separated.split_once('\n').map_or("", |(_, body)| body),
        None => document,
    };
    let mut body = body.replace("\r\n", "\n");
    if !body.ends_with('\n') {
        body.push('\n');
    }
    // JSON is YAML too, but for escapes such as `\ud83d\ude00`.
    yaml::parse(&body).or_else(|| is_json(document).then(|| serde_json::from_str(document).ok())?)
}

/// Whatever has `items` is a list. The items of a `ConfigMapList` may leave out their kind.
fn flatten(mut object: Value) -> Vec<Value> {
    let Some(items) = object.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take) else {
        return vec![object];
    };
    let kind = object["kind"].as_str().unwrap_or_default();
    let typed = items.into_iter().map(|mut item| {
        if item.is_object() && item.get("kind").is_none() && item.get("apiVersion").is_none() {
            item["kind"] = kind.strip_suffix("List").unwrap_or(kind).into();
            item["apiVersion"] = object["apiVersion"].clone();
        }
        item
    });
    typed.flat_map(flatten).collect()
}

fn with_ownership(mut object: Value, release: &ReleaseId) -> Value {
    let ownership = [
        ("labels", MANAGED_BY, "Helm"),
        ("annotations", RELEASE_NAME, &release.name),
        ("annotations", RELEASE_NAMESPACE, &release.namespace),
    ];
    for (section, key, value) in ownership {
        let section = &mut object["metadata"][section];
        if !section.is_object() {
            *section = Value::Null;
        }
        section[key] = value.into();
    }
    object
}
