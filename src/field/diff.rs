//! The keyed diff. It descends only where two versions differ.

use std::borrow::Cow;

use super::{Json, Path, PathSet, Shape, Step, path::key_value};

/// One value that differs between two versions of an object.
pub struct Edit<'a> {
    pub path: Path,
    pub before: Option<Json<'a>>,
    pub after: Option<Json<'a>>,
    /// The same field in each of the manifests that were given.
    pub declared: Vec<Option<Json<'a>>>,
}

impl Edit<'_> {
    /// Whether this changes a field in `paths`, by the same measure as [`Self::changes`].
    pub fn changes_any(&self, paths: &PathSet) -> bool {
        if self.before.is_some() && self.after.is_some() {
            paths.overlaps(&self.path)
        } else {
            paths.covers(&self.path)
        }
    }

    /// Whether this changes a field that `pattern` names. Adding or removing a whole list item does
    /// not count as changing the fields inside it.
    pub fn changes(&self, pattern: &Path) -> bool {
        pattern.covers(&self.path)
            || matches!((pattern.below(&self.path), self.before, self.after), (Some(rest), Some(before), Some(after)) if rest.select(before) != rest.select(after))
    }
}

/// The edits from `before` to `after`, ordered by path. The order of keyed items is not compared, nor
/// are status and the metadata that the API server keeps.
pub fn diff<'a>(shape: &Shape, before: Json<'a>, after: Json<'a>, manifests: &[Json<'a>]) -> Vec<Edit<'a>> {
    let versions: Vec<_> = [before, after].iter().chain(manifests).copied().map(Some).collect();
    let mut walk = Walk { shape, path: Path::default(), edits: Vec::new() };
    walk.visit(&versions);
    walk.edits
}

/// One field in every version: before, after, and then each manifest.
type Versions<'a> = [Option<Json<'a>>];

/// The children of one version of a container, sorted by identity.
type Children<'a, Id> = Vec<(Id, Json<'a>)>;

struct Walk<'s, 'o, 'a> {
    shape: &'s Shape<'o>,
    path: Path,
    edits: Vec<Edit<'a>>,
}

impl<'a> Walk<'_, '_, 'a> {
    fn visit(&mut self, versions: &Versions<'a>) {
        if is_servers(&self.path) {
            return;
        }
        let (before, after) = (versions[0], versions[1]);
        let both = |test: fn(Json<'a>) -> bool| before.is_none_or(test) && after.is_none_or(test);
        let one_sided = before.is_none() || after.is_none();
        let whole_item = one_sided && matches!(self.path.0.last(), Some(Step::Item(_)));
        // An empty map can mean something, as `selfSigned: {}` does.
        let empty_map = one_sided && both(|map| map.entries().next().is_none());

        if both(Json::is_map) && !whole_item && !empty_map && !self.shape.is_one_value(&self.path, versions) {
            let maps: Vec<_> =
                versions.iter().map(|map| sorted(map.iter().flat_map(|map| map.entries()).collect())).collect();
            self.descend(&maps, |key| Step::Key((*key).into()));
        } else if both(|list| list.is_list() && list.items().all(Json::is_map))
            && let Some(keys) = self.shape.keys(&self.path)
            && let Some(lists) = versions.iter().map(|list| keyed(*list, &keys)).collect::<Option<Vec<_>>>()
            && !(self.path.keys().next() == Some("ports") && replaces_an_item(&lists))
        {
            self.descend(&lists, |values| {
                Step::Item(keys.iter().zip(values).map(|(key, value)| (key.to_string(), value.to_string())).collect())
            });
        } else if !before.zip(after).is_some_and(|(before, after)| differ_in_key_order_only(before, after)) {
            self.edits.push(Edit { path: self.path.clone(), before, after, declared: versions[2..].to_vec() });
        }
    }

    fn descend<Id: Ord>(&mut self, versions: &[Children<'a, Id>], step: impl Fn(&Id) -> Step) {
        let (mut before, mut after) = (versions[0].iter().peekable(), versions[1].iter().peekable());
        while let Some(id) = [before.peek(), after.peek()].into_iter().flatten().map(|&(id, _)| id).min() {
            let pair =
                [&mut before, &mut after].map(|side| side.next_if(|(next, _)| next == id).map(|(_, value)| *value));
            if pair[0] != pair[1] {
                let children: Vec<_> =
                    pair.into_iter().chain(versions[2..].iter().map(|children| find(children, id))).collect();
                self.path.0.push(step(id));
                self.visit(&children);
                self.path.0.pop();
            }
        }
    }
}

fn differ_in_key_order_only(a: Json, b: Json) -> bool {
    a.is_container() && a.size() == b.size() && a.to_value() == b.to_value()
}

fn is_servers(path: &Path) -> bool {
    match path.0.as_slice() {
        [Step::Key(top)] => top == "status",
        [Step::Key(top), Step::Key(section)] => {
            top == "metadata" && !matches!(section.as_str(), "labels" | "annotations")
        }
        _ => false,
    }
}

fn sorted<Id: Ord>(mut children: Children<Id>) -> Children<Id> {
    children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    children
}

fn find<'a, Id: Ord>(children: &Children<'a, Id>, id: &Id) -> Option<Json<'a>> {
    children.binary_search_by(|(other, _)| other.cmp(id)).ok().map(|index| children[index].1)
}

/// The items by key; none if an item lacks a key or shares it.
fn keyed<'a>(list: Option<Json<'a>>, keys: &[Cow<str>]) -> Option<Children<'a, Vec<Cow<'a, str>>>> {
    let identify = |item| Some((keys.iter().map(|key| key_value(item, key)).collect::<Option<Vec<_>>>()?, item));
    let items = sorted(list.into_iter().flat_map(Json::items).map(identify).collect::<Option<_>>()?);
    items.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(items)
}

/// Whether one name stands under two keys. Port names must be unique, so restoring one such port
/// next to its replacement would make the object invalid.
fn replaces_an_item<Id: Ord>(versions: &[Children<Id>]) -> bool {
    let mut names: Vec<_> = versions
        .iter()
        // Only a lone Service port may go without a name.
        .flat_map(|items| items.iter().filter(|(_, item)| items.len() == 1 || item.get("name").is_some()))
        .map(|(id, item)| (item.text(&["name"]), id))
        .collect();
    names.sort_unstable();
    names.windows(2).any(|pair| pair[0].0 == pair[1].0 && pair[0].1 != pair[1].1)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::field::Doc;

    fn paths(before: Value, after: Value) -> Vec<String> {
        let (before, after) = (Doc::from(&json!({"spec": before})), Doc::from(&json!({"spec": after})));
        diff(&Shape::new(before.json(), true), before.json(), after.json(), &[])
            .iter()
            .map(|edit| edit.path.to_string())
            .collect()
    }

    #[test]
    fn items_are_paired_by_key_not_by_position() {
        let before = json!({"containers": [{"name": "a", "image": "1"}, {"name": "b", "image": "1"}]});
        let after = json!({"containers": [{"name": "c"}, {"name": "b", "image": "2"}, {"name": "a", "image": "1"}]});
        assert_eq!(paths(before, after), ["spec.containers[name=b].image", "spec.containers[name=c]"]);
    }

    #[test]
    fn an_env_entry_is_one_value() {
        let after = json!({"env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "x"}}}]});
        assert_eq!(paths(json!({"env": [{"name": "A", "value": "1"}]}), after), ["spec.env[name=A]"]);
    }

    #[test]
    fn a_list_with_duplicate_keys_is_one_value() {
        let env = |last| json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": last}]});
        assert_eq!(paths(env("2"), env("3")), ["spec.env"]);
    }

    #[test]
    fn a_replaced_port_makes_its_list_one_value_and_an_added_port_does_not() {
        let http = json!({"name": "http", "port": 80});
        assert_eq!(paths(json!({"ports": [http]}), json!({"ports": [{"name": "http", "port": 81}]})), ["spec.ports"]);
        assert_eq!(
            paths(json!({"ports": [http]}), json!({"ports": [http, {"name": "dns", "port": 53, "protocol": "UDP"}]})),
            ["spec.ports[port=53,protocol=UDP]"]
        );
    }

    #[test]
    fn a_probe_is_one_value_only_when_its_handler_changes() {
        let probe = |handler: &str, port| json!({"livenessProbe": {handler: {"port": port}}});
        assert_eq!(paths(probe("httpGet", 1), probe("httpGet", 2)), ["spec.livenessProbe.httpGet.port"]);
        assert_eq!(paths(probe("httpGet", 1), probe("tcpSocket", 1)), ["spec.livenessProbe"]);
    }

    #[test]
    fn the_order_of_keys_is_no_difference_even_inside_one_value() {
        let [a, b] =
            [r#"{"list":[{"a":1,"b":2}]}"#, r#"{"list":[{"b":2,"a":1}]}"#].map(|text| Doc::parse(text).unwrap());
        assert!(diff(&Shape::new(a.json(), true), a.json(), b.json(), &[]).is_empty());
    }

    #[test]
    fn a_new_map_is_named_by_its_leaves() {
        assert_eq!(paths(json!({}), json!({"a": {"b": 1, "c": {}}})), ["spec.a.b", "spec.a.c"]);
    }
}
