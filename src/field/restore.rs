//! Copying one field from one version of an object into another.

use serde_json::Value;

use super::{Doc, Path, Step};

/// Makes the fields at `paths` in `target` what they are in `source`, absent if they are absent there.
/// List items return to their old positions, since a new order would restart pods.
pub fn restore<'a>(target: &mut Value, source: &Value, paths: impl IntoIterator<Item = &'a Path>) {
    let packed = Doc::from(source);
    let mut paths: Vec<_> = paths.into_iter().collect();
    // A position means the same in both lists only once the removals and the earlier items are done.
    paths.sort_by_cached_key(|path| {
        let (last, list) = path.0.split_last().filter(|(last, _)| matches!(last, Step::Item(_)))?;
        Path(list.to_vec()).get(packed.json())?.items().position(|item| last.names(item))
    });
    for path in paths {
        copy(target, Some(source), &path.0);
    }
}

fn copy(target: &mut Value, source: Option<&Value>, steps: &[Step]) {
    let Some((step, rest)) = steps.split_first() else { return };
    if target.is_null() && source.is_some() {
        *target =
            if matches!(step, Step::Key(_)) { Value::Object(Default::default()) } else { Value::Array(Vec::new()) };
    }
    match (step, target) {
        (Step::Key(key), Value::Object(map)) => {
            let source = source.and_then(|source| source.get(key)).filter(|value| !value.is_null());
            let child = map.entry(key).or_insert(Value::Null);
            if rest.is_empty() {
                *child = source.cloned().unwrap_or_default();
            }
            copy(child, source, rest);
            let emptied =
                child.as_object().is_some_and(|map| map.is_empty()) || child.as_array().is_some_and(Vec::is_empty);
            if child.is_null() || (emptied && source.is_none()) {
                map.remove(key);
            }
        }
        (Step::Item(_), Value::Array(items)) => {
            let named = |item: &Value| step.names(Doc::from(item).json());
            let source = source
                .and_then(Value::as_array)
                .and_then(|items| items.iter().enumerate().find(|(_, item)| named(item)));
            match (items.iter().position(named), source) {
                (Some(at), _) if !rest.is_empty() => copy(&mut items[at], source.map(|(_, item)| item), rest),
                (Some(at), Some((_, item))) => items[at] = item.clone(),
                (Some(at), None) => drop(items.remove(at)),
                (None, Some((at, item))) if rest.is_empty() => items.insert(at.min(items.len()), item.clone()),
                (None, _) => {}
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn restored(mut target: Value, source: Value, path: &str) -> Value {
        restore(&mut target, &source, &Path::parse_list(path).unwrap());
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
