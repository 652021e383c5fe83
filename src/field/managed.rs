//! `metadata.managedFields`: who last set each field, and which lists have keys.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::{Doc, Json, Path, Step};

#[derive(Clone, Copy)]
pub struct Manager<'a>(Json<'a>);

impl<'a> Manager<'a> {
    pub fn name(self) -> &'a str {
        self.0.text(&["manager"]).unwrap_or_default()
    }

    pub fn time(self) -> Option<Timestamp> {
        self.0.text(&["time"])?.parse().ok()
    }

    /// Whether it writes by server-side apply.
    pub fn applies(self) -> bool {
        self.0.text(&["operation"]) == Some("Apply")
    }

    pub fn scales(self) -> bool {
        self.0.text(&["subresource"]) == Some("scale")
    }
}

pub fn is_kubectl(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

fn managers(object: Json<'_>) -> impl Iterator<Item = Manager<'_>> {
    object.at(&["metadata", "managedFields"]).into_iter().flat_map(Json::items).map(Manager)
}

/// The manager whose write turned `old` into `new`. The API server credits it before admission.
pub fn last_writer<'a>(old: Json, new: Json<'a>) -> Option<Manager<'a>> {
    // Others' entries change too when they lose a field, but only the writer's gets a new time.
    let changed = managers(new).filter(|manager| !managers(old).any(|was| was.0 == manager.0));
    let is_new = |manager: &Manager| !managers(old).any(|was| was.name() == manager.name());
    changed.max_by_key(|manager| (manager.0.text(&["time"]), is_new(manager)))
}

/// The claims of all managers of one object, merged into a tree.
pub struct Claims<'a> {
    object: Json<'a>,
    managers: Vec<Manager<'a>>,
    root: Node,
}

#[derive(Default)]
struct Node {
    /// Those with a claim here or below.
    managers: Vec<usize>,
    children: BTreeMap<Step, Node>,
}

impl<'a> Claims<'a> {
    pub fn of(object: Json<'a>) -> Self {
        let managers: Vec<_> = managers(object).collect();
        let mut root = Node::default();
        for (index, manager) in managers.iter().enumerate() {
            if let Some(fields) = manager.0.get("fieldsV1") {
                root.add(index, fields);
            }
        }
        Self { object, managers, root }
    }

    pub fn is_empty(&self) -> bool {
        self.managers.is_empty()
    }

    /// The managers that an apply of this field would conflict with.
    pub fn claimants(&self, path: &Path) -> impl Iterator<Item = Manager<'a>> {
        self.find(path).into_iter().flat_map(|(node, _)| &node.managers).map(|index| self.managers[*index])
    }

    /// Whether the field is claimed only as a part of a map that the server treats as one value.
    pub fn is_inside_atomic(&self, path: &Path) -> bool {
        self.find(path).is_some_and(|(_, depth)| depth < path.0.len())
    }

    /// The key fields of the list at `path`.
    pub(super) fn keys(&self, path: &Path) -> Option<Vec<&str>> {
        match self.find(path)?.0.children.keys().next()? {
            Step::Item(keys) => Some(keys.iter().map(|(key, _)| key.as_str()).collect()),
            _ => None,
        }
    }

    /// managedFields with every claim on `paths` given up, if there is such a claim. An heir
    /// takes over those outside lists: the server credits no scale of a count that nobody claims.
    pub fn without(&self, paths: &[Path], heir: Option<Manager>) -> Option<Value> {
        let claimed: Vec<&[Step]> = paths.iter().filter_map(|path| Some(&path.0[..self.find(path)?.1])).collect();
        let remaining = self.managers.iter().filter_map(|manager| {
            let mut entry = manager.0.to_value();
            let emptied = entry.get_mut("fieldsV1").is_some_and(|fields| release(fields, &claimed));
            if heir.is_some_and(|heir| heir.0 == manager.0) {
                for path in
                    paths.iter().filter(|path| path.keys().count() == path.0.len() && path.get(self.object).is_some())
                {
                    json_patch::merge(&mut entry["fieldsV1"], &path.nest("f:", Value::Object(Default::default())));
                }
            }
            (!emptied).then_some(entry)
        });
        (!claimed.is_empty()).then(|| remaining.collect())
    }

    /// The node for `path`, or for the childless ancestor that contains it, and that node's depth.
    fn find(&self, path: &Path) -> Option<(&Node, usize)> {
        let mut node = &self.root;
        for (depth, step) in path.0.iter().enumerate() {
            if node.children.is_empty() && depth > 0 {
                return Some((node, depth));
            }
            node = node.children.get(step)?;
        }
        Some((node, path.0.len()))
    }
}

impl Node {
    fn add(&mut self, manager: usize, fields: Json) {
        self.managers.push(manager);
        for (name, below) in fields.entries() {
            if let Some(step) = step(name) {
                self.children.entry(step).or_default().add(manager, below);
            }
        }
    }
}

fn step(name: &str) -> Option<Step> {
    if let Some(key) = name.strip_prefix("f:") {
        return Some(Step::Key(key.into()));
    }
    let keys: Doc = serde_json::from_str(name.strip_prefix("k:")?).ok()?;
    let mut keys: Vec<(String, String)> =
        keys.json().entries().map(|(key, value)| Some((key.into(), value.scalar()?.into()))).collect::<Option<_>>()?;
    keys.sort();
    (!keys.is_empty()).then_some(Step::Item(keys))
}

/// Removes `paths` from a field set. True if that empties it: left as `{}`, it would claim the parent.
fn release(fields: &mut Value, paths: &[&[Step]]) -> bool {
    let Some(fields) = fields.as_object_mut().filter(|fields| !fields.is_empty() && !paths.is_empty()) else {
        return false;
    };
    let mut tails: BTreeMap<&Step, Vec<&[Step]>> = BTreeMap::new();
    for (head, tail) in paths.iter().filter_map(|path| path.split_first()) {
        tails.entry(head).or_default().push(tail);
    }
    fields.retain(|name, below| match step(name).and_then(|step| tails.get(&step)) {
        Some(tails) => !tails.iter().any(|tail| tail.is_empty()) && !release(below, tails),
        None => true,
    });
    fields.is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object() -> Doc {
        Doc::from(&json!({"metadata": {"managedFields": [
            {"manager": "helm", "fieldsV1": {"f:spec": {"f:pools": {r#"k:{"zone":"a","id":1}"#: {".": {}, "f:size": {}}}}}},
            {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:selector": {}}}},
        ]}}))
    }

    #[test]
    fn claims_name_list_keys_and_claimants() {
        let object = object();
        let claims = Claims::of(object.json());
        let names = |path: &str| claims.claimants(&path.parse().unwrap()).map(Manager::name).collect::<Vec<_>>();
        assert_eq!(claims.keys(&Path::of(&["spec", "pools"])), Some(vec!["id", "zone"]));
        assert_eq!(names("spec.pools[id=1,zone=a].size"), ["helm"]);
        assert_eq!(names("spec.selector.app"), ["kubectl"]);
        assert!(names("spec.other").is_empty());
    }

    #[test]
    fn a_manager_that_loses_its_last_claim_goes() {
        let object = object();
        let remaining = Claims::of(object.json()).without(&[Path::of(&["spec", "selector", "app"])], None).unwrap();
        assert_eq!(remaining, json!([object.json().to_value()["metadata"]["managedFields"][0]]));
    }
}
