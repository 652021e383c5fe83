//! Copying fields from one version of an object into another.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::{
    Doc, Json, Path, Step,
    path::{by_first_step, is_whole, key_value},
};

/// What is left of some paths, under their next step.
type Branches<'a> = BTreeMap<&'a Step, Vec<&'a [Step]>>;

/// Makes the fields at `paths` in `target` what they are in `source`, absent if they are absent there.
pub fn restore<'a>(target: &mut Value, source: Json, paths: impl IntoIterator<Item = &'a Path>) {
    let paths: Vec<_> = paths.into_iter().map(|path| path.0.as_slice()).filter(|path| !path.is_empty()).collect();
    copy(target, Some(source), &paths);
}

/// `object` with fields restored from other versions of it; none if there is nothing to restore.
pub fn rewritten<const N: usize>(object: Json, sources: [(Json, Vec<&Path>); N]) -> Option<Value> {
    let mut result = None;
    for (source, paths) in sources.into_iter().filter(|(_, paths)| !paths.is_empty()) {
        restore(result.get_or_insert_with(|| object.to_value()), source, paths);
    }
    result
}

/// Null stands for an absent value.
fn copy(target: &mut Value, source: Option<Json>, paths: &[&[Step]]) {
    if is_whole(paths) {
        *target = source.map(Json::to_value).unwrap_or_default();
        return;
    }
    if target.is_null() && source.is_some() {
        *target = if source.is_some_and(Json::is_list) { Value::Array(Vec::new()) } else { Value::Object(Map::new()) };
    }
    match target {
        Value::Object(map) => copy_entries(map, source, by_first_step(paths)),
        Value::Array(items) => copy_items(items, source, by_first_step(paths)),
        _ => {}
    }
}

fn copy_entries(map: &mut Map<String, Value>, source: Option<Json>, branches: Branches) {
    let source: BTreeMap<_, _> = source.into_iter().flat_map(Json::entries).collect();
    for (step, paths) in branches {
        let Step::Key(key) = step else { continue };
        let (child, source) = (map.entry(key).or_insert(Value::Null), source.get(key.as_str()).copied());
        copy(child, source, &paths);
        let emptied = child.as_object().is_some_and(Map::is_empty) || child.as_array().is_some_and(Vec::is_empty);
        if child.is_null() || (emptied && source.is_none()) {
            map.remove(key);
        }
    }
}

/// Items return to their old positions, since a new order would restart pods.
fn copy_items(items: &mut Vec<Value>, source: Option<Json>, mut branches: Branches) {
    let key_sets: BTreeSet<Vec<_>> = (branches.keys())
        .filter_map(|step| if let Step::Item(keys) = step { Some(keys) } else { None })
        .map(|keys| keys.iter().map(|(key, _)| key).collect())
        .collect();
    let step_to = |item: Json, branches: &Branches| {
        let by = |keys: &Vec<&String>| {
            keys.iter().map(|&key| Some((key.clone(), key_value(item, key)?.into()))).collect::<Option<_>>()
        };
        key_sets.iter().filter_map(by).map(Step::Item).find(|step| branches.contains_key(step))
    };
    let wanted: Vec<_> = (source.into_iter().flat_map(Json::items).enumerate())
        .filter_map(|(position, item)| Some((step_to(item, &branches)?, position, item)))
        .collect();
    let by_step: BTreeMap<_, _> = wanted.iter().rev().map(|(step, _, item)| (step, *item)).collect();

    items.retain_mut(|item| {
        let named = step_to(Doc::from(&*item).json(), &branches).and_then(|step| branches.remove_entry(&step));
        named.is_none_or(|(step, paths)| {
            copy(item, by_step.get(step).copied(), &paths);
            !item.is_null()
        })
    });
    for (step, position, item) in &wanted {
        if branches.remove(step).is_some_and(|paths| is_whole(&paths)) {
            items.insert(items.len().min(*position), item.to_value());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn restored(mut target: Value, source: Value, path: &str) -> Value {
        restore(&mut target, Doc::from(&source).json(), &Path::parse_list(path).unwrap());
        target
    }

    #[test]
    fn an_item_returns_to_its_position() {
        let source = json!({"env": [{"name": "A"}, {"name": "B"}, {"name": "C"}]});
        assert_eq!(restored(json!({"env": [{"name": "A"}, {"name": "C"}]}), source.clone(), "env[name=B]"), source);
        let source = json!({"env": [{"name": "C"}, {"name": "B"}, {"name": "K"}]});
        let target = json!({"env": [{"name": "X"}, {"name": "K"}]});
        assert_eq!(restored(target, source.clone(), "env[name=B],env[name=C],env[name=X]"), source);
    }

    #[test]
    fn parents_come_and_go_with_their_only_field() {
        let deep = json!({"a": {"b": [{"name": "x"}]}});
        assert_eq!(restored(json!({}), deep.clone(), "a.b[name=x]"), deep);
        assert_eq!(restored(deep, json!({}), "a.b[name=x]"), json!({}));
    }
}
