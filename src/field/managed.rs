//! `metadata.managedFields`: who last set each field, and which lists have keys.

use std::{borrow::Cow, cell::OnceCell, collections::HashMap};

use jiff::Timestamp;
use serde_json::Value;

use super::{
    Doc, Json, Path, Step,
    path::{by_first_step, is_whole},
};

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

/// How to find one program's entry in managedFields.
#[derive(Clone, Copy, Debug)]
pub struct FieldManager {
    pub usual_name: &'static str,
    /// An annotation that only this program sets. Whoever claims it is the program, under any name.
    pub annotation: Option<&'static str>,
}

impl FieldManager {
    pub fn entry<'a>(self, claims: &Claims<'a>) -> Option<Manager<'a>> {
        match self.annotation {
            Some(key) => claims.claimants(&Path::of(&["metadata", "annotations", key]), |_| true).next(),
            None => managers(claims.object).find(|manager| manager.name() == self.usual_name),
        }
    }

    pub fn name<'a>(self, claims: &Claims<'a>) -> &'a str {
        self.entry(claims).map_or(self.usual_name, Manager::name)
    }

    /// Whether this program claims the field, and nobody else does.
    pub fn alone_claims(self, claims: &Claims, path: &Path) -> bool {
        let name = self.name(claims);
        let mut claimants = claims.claimants(path, |_| true).peekable();
        claimants.peek().is_some() && claimants.all(|manager| manager.name() == name)
    }
}

/// Where `kubectl apply` keeps the manifest that it applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub fn is_kubectl(manager: &str) -> bool {
    manager.starts_with("kubectl")
}

fn managers(object: Json<'_>) -> impl Iterator<Item = Manager<'_>> {
    object.at(&["metadata", "managedFields"]).into_iter().flat_map(Json::items).map(Manager)
}

/// When any manager last changed the object.
pub fn last_written(object: Json) -> Option<Timestamp> {
    managers(object).filter_map(Manager::time).max()
}

/// The manager whose write turned `old` into `new`. The API server credits it before admission.
pub fn last_writer<'a>(old: Json, new: Json<'a>) -> Option<Manager<'a>> {
    // Others' entries change too when they lose a field, but only the writer's gets a new time.
    let changed = managers(new).filter(|manager| !managers(old).any(|was| was.0 == manager.0));
    let is_new = |manager: &Manager| !managers(old).any(|was| was.name() == manager.name());
    changed.max_by_key(|manager| (manager.0.text(&["time"]), is_new(manager)))
}

/// The claims of all managers of one object. Each manager's are read only as far as they are asked for.
pub struct Claims<'a> {
    object: Json<'a>,
    managers: Vec<(Manager<'a>, Node<'a>)>,
}

/// One manager's field set, from some path on.
struct Node<'a> {
    fields: Json<'a>,
    children: OnceCell<HashMap<Step, Node<'a>>>,
}

impl<'a> Claims<'a> {
    pub fn of(object: Json<'a>) -> Self {
        let managers = managers(object).filter_map(|manager| Some((manager, Node::new(manager.0.get("fieldsV1")?))));
        Self { object, managers: managers.collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.managers.is_empty()
    }

    /// The managers that an apply of this field would conflict with. `among` rules out the others
    /// before their claims are read.
    pub fn claimants(&self, path: &Path, among: impl Fn(Manager) -> bool) -> impl Iterator<Item = Manager<'a>> {
        let claims = |root: &Node| {
            let (node, depth) = root.follow(path);
            depth == path.0.len() || (node.is_leaf() && Some(depth) == self.claimed_depth(path))
        };
        self.managers.iter().filter(move |(manager, root)| among(*manager) && claims(root)).map(|(manager, _)| *manager)
    }

    /// Whether the field is claimed only as a part of a map that the server treats as one value.
    pub fn is_inside_atomic(&self, path: &Path) -> bool {
        self.claimed_depth(path).is_some_and(|depth| depth < path.0.len())
    }

    /// The key fields of the list at `path`.
    pub(super) fn keys(&self, path: &Path) -> Option<Vec<Cow<'static, str>>> {
        let mut lists =
            self.managers.iter().map(|(_, root)| root.follow(path)).filter(|(_, depth)| *depth == path.0.len());
        match lists.find_map(|(list, _)| list.below().next())? {
            (Step::Item(keys), _) => Some(keys.into_iter().map(|(key, _)| key.into()).collect()),
            _ => None,
        }
    }

    /// managedFields with every claim on `paths` given up, if there is such a claim. An heir
    /// takes over those outside lists: the server credits no scale of a count that nobody claims.
    pub fn without(&self, paths: &[Path], heir: Option<Manager>) -> Option<Value> {
        let claimed: Vec<&[Step]> =
            paths.iter().filter_map(|path| Some(&path.0[..self.claimed_depth(path)?])).collect();
        let remaining = managers(self.object).filter_map(|manager| {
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

    /// The length of `path` if it is claimed, or that of an ancestor with no claim below it.
    fn claimed_depth(&self, path: &Path) -> Option<usize> {
        let ends = self.managers.iter().map(|(_, root)| root.follow(path));
        let (depth, goes_elsewhere) = ends.map(|(node, depth)| (depth, !node.is_leaf())).max()?;
        (depth == path.0.len() || (depth > 0 && !goes_elsewhere)).then_some(depth)
    }
}

impl<'a> Node<'a> {
    fn new(fields: Json<'a>) -> Self {
        Self { fields, children: OnceCell::new() }
    }

    fn below(&self) -> impl Iterator<Item = (Step, Self)> {
        self.fields.entries().filter_map(|(name, fields)| Some((step(name)?, Self::new(fields))))
    }

    fn is_leaf(&self) -> bool {
        self.below().next().is_none()
    }

    /// The last node along `path`, and its depth.
    fn follow(&self, path: &Path) -> (&Self, usize) {
        let mut node = self;
        for (depth, step) in path.0.iter().enumerate() {
            match node.children.get_or_init(|| node.below().collect()).get(step) {
                Some(child) => node = child,
                None => return (node, depth),
            }
        }
        (node, path.0.len())
    }
}

fn step(name: &str) -> Option<Step> {
    if let Some(key) = name.strip_prefix("f:") {
        return Some(Step::Key(key.into()));
    }
    let keys = Doc::parse(name.strip_prefix("k:")?).ok()?;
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
    let tails = by_first_step(paths);
    fields.retain(|name, below| match step(name).and_then(|step| tails.get(&step)) {
        Some(tails) => !is_whole(tails) && !release(below, tails),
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
            {"manager": "owner", "fieldsV1": {"f:spec": {"f:pools": {r#"k:{"zone":"a","id":1}"#: {".": {}, "f:size": {}}}}}},
            {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:selector": {}}}},
        ]}}))
    }

    #[test]
    fn claims_name_list_keys_and_claimants() {
        let object = object();
        let claims = Claims::of(object.json());
        let names =
            |path: &str| claims.claimants(&path.parse().unwrap(), |_| true).map(Manager::name).collect::<Vec<_>>();
        assert_eq!(claims.keys(&Path::of(&["spec", "pools"])), Some(vec!["id".into(), "zone".into()]));
        assert_eq!(names("spec.pools[id=1,zone=a].size"), ["owner"]);
        assert_eq!(names("spec.selector.app"), ["kubectl"]);
        assert!(names("spec.other").is_empty());
    }

    #[test]
    fn a_claim_on_a_map_covers_its_keys_only_while_nobody_claims_any_of_them() {
        let entry = |manager, data| json!({"manager": manager, "fieldsV1": {"f:data": data}});
        let object =
            Doc::from(&json!({"metadata": {"managedFields": [entry("a", json!({})), entry("b", json!({"f:x": {}}))]}}));
        let claims = Claims::of(object.json());
        let names = |key| claims.claimants(&Path::of(&["data", key]), |_| true).map(Manager::name).collect::<Vec<_>>();
        assert_eq!([names("x"), names("y")], [vec!["b"], vec![]]);
    }

    #[test]
    fn a_manager_that_loses_its_last_claim_goes() {
        let object = object();
        let remaining = Claims::of(object.json()).without(&[Path::of(&["spec", "selector", "app"])], None).unwrap();
        assert_eq!(remaining, json!([object.json().to_value()["metadata"]["managedFields"][0]]));
    }
}
