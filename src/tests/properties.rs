//! Seeded property tests of whole decisions, over random objects, edits and keeps.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    decide::{Context, decide},
    facts::Facts,
    field::{Doc, LAST_APPLIED, Path, diff},
    marks::{DriftRecord, KEEP},
    object::Target,
    policy::Policy,
    release::{self, *},
    render::{self, Answer},
    request::{Change, Operation, User},
};

const CASES: u64 = 600;

fn random_spec(random: &mut fastrand::Rng) -> Value {
    let mut some = |keys: &[&str], make: &dyn Fn(&str, u8) -> Value| -> Vec<(String, Value)> {
        keys.iter()
            .map(|key| (key, random.u8(..4)))
            .filter(|(_, n)| *n > 0)
            .map(|(key, n)| (key.to_string(), make(key, n)))
            .collect()
    };
    let values = |pairs: Vec<(String, Value)>| pairs.into_iter().map(|(_, value)| value).collect::<Value>();
    let env = values(some(&["A", "B", "C"], &|name, n| {
        if n == 3 {
            json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": "x"}}})
        } else {
            json!({"name": name, "value": n.to_string()})
        }
    }));
    let mut spec: serde_json::Map<_, _> = some(&["replicas", "a/b~c"], &|_, n| json!(n + 1)).into_iter().collect();
    spec.insert(
        "containers".into(),
        json!([{"name": "app", "env": env, "args": values(some(&["-a", "-b"], &|flag, _| json!(flag)))}]),
    );
    spec.insert(
        "volumes".into(),
        values(some(&["x", "y"], &|name, n| json!({"name": name, "configMap": {"name": format!("c{n}")}}))),
    );
    spec.insert("tuning".into(), some(&["p", "q"], &|_, n| json!({"level": n})).into_iter().collect());
    without_empties(spec.into())
}

/// As the API server stores it.
fn without_empties(value: Value) -> Value {
    let is_set = |value: &Value| *value != json!([]) && *value != json!({});
    match value {
        Value::Object(map) => map
            .into_iter()
            .map(|(key, value)| (key, without_empties(value)))
            .filter(|(_, value)| is_set(value))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_empties).collect(),
        other => other,
    }
}

fn manifest(spec: &Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "namespace": "shop", "labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}, "spec": spec})
}

/// A stored object, and an owner that has written it.
struct World {
    stored: Value,
    /// Helm's revisions, oldest first; empty for an addon.
    revisions: Vec<Value>,
}

impl World {
    fn new(spec: &Value, helm: bool) -> Self {
        let mut stored = manifest(spec);
        stored["metadata"]["annotations"] = if helm {
            json!({RELEASE_NAME: "web", RELEASE_NAMESPACE: "shop"})
        } else {
            json!({LAST_APPLIED: manifest(spec).to_string()})
        };
        stored["metadata"]["labels"][MANAGED_BY] = "Helm".into();
        stored["metadata"]["uid"] = "uid".into();
        Self { stored, revisions: Vec::from_iter(helm.then(|| manifest(spec))) }
    }

    /// Reviews a write, and stores what the patch makes of it.
    fn write(&mut self, user: &str, manager: &str, mut new: Value) -> Answer {
        let (old, requested, policy) = (Doc::from(&self.stored), Doc::from(&new), Policy::default());
        let change = Change {
            request_uid: "",
            operation: Operation::Update,
            target: Target::new("apps/v1", "Deployment", old.json()),
            scale_of: None,
            user: User { username: user, ..User::default() },
            field_manager: Some(manager),
            dry_run: false,
            old: Some(old.json()),
            new: Some(requested.json()),
        };
        let mut facts = Facts { fresh: true, ..Facts::at(Timestamp::UNIX_EPOCH) };
        let mut history = History::default();
        let count = self.revisions.len() as u32;
        for (number, manifest) in (1..).zip(&self.revisions) {
            let status = match (count - number, manager == "helm") {
                (0, true) => Status::PendingUpgrade,
                (0, false) | (1, true) => Status::Deployed,
                _ => Status::Superseded,
            };
            let id = RevisionId {
                storage: ReleaseId::new("shop", "web"),
                driver: Driver::Secret,
                number,
                resource_version: String::new(),
            };
            facts.releases.push((id.clone(), release::decode(&manifest.to_string(), &[]).map(Arc::new)));
            history.extend([Revision { id, status, created: None, written: None, stamp: None }]);
        }
        facts.histories.push((ReleaseId::new("shop", "web"), Arc::new(history)));
        facts.namespaces.push(("shop".into(), None));

        let context = Context { policy: &policy, home: "driftgate-system", facts: &facts };
        let answer = render::answer(&change, &decide(&change, context).unwrap(), facts.now);
        assert!(answer.refusal.is_none());
        json_patch::patch(&mut new, &answer.patch).expect("every patch applies");
        self.stored = new;
        answer
    }

    fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut new = self.stored.clone();
        change(&mut new);
        self.write("alice", "kubectl-edit", new);
    }

    /// The harshest write that an owner makes: everything replaced, marks included.
    fn reconcile(&mut self, spec: &Value) {
        let helm = !self.revisions.is_empty();
        self.revisions.extend(helm.then(|| manifest(spec)));
        let (user, manager) =
            if helm { ("alice", "helm") } else { ("system:addon-manager", "kubectl-client-side-apply") };
        self.write(user, manager, Self::new(spec, helm).stored);
    }
}

fn changed_paths(before: &Value, after: &Value) -> Vec<Path> {
    let [before, after] = [before, after].map(|spec| Doc::from(&json!({"spec": spec})));
    diff(&crate::field::Shape::new(before.json(), true), before.json(), after.json(), &[])
        .into_iter()
        .map(|edit| edit.path)
        .collect()
}

#[test]
fn patches_apply_kept_fields_hold_and_a_second_pass_changes_nothing() {
    let mut held = 0;
    for seed in 0..CASES {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (declared, edited, next) = (random_spec(random), random_spec(random), random_spec(random));
        let mut world = World::new(&declared, seed % 2 == 0);
        let some_paths = [
            "spec.replicas",
            r#"spec["a/b~c"]"#,
            "spec.containers[*].env[name=B]",
            "spec.containers[name=app].args",
            "spec.tuning.*",
            "spec.volumes",
        ];
        let some_paths: Vec<_> =
            some_paths.into_iter().filter(|_| random.bool()).chain(["spec.tuning.p.level"]).collect();
        let (keep, kept) = match seed % 3 {
            0 => ("edits".into(), changed_paths(&declared, &edited)),
            1 => ("all".into(), vec![Path::of(&["spec"])]),
            _ => (some_paths.join(","), some_paths.iter().map(|path| path.parse().unwrap()).collect()),
        };
        let keeps_first = random.bool();
        for step in [keeps_first, !keeps_first] {
            world.edit(|object| {
                if step {
                    object["metadata"]["annotations"][KEEP] = keep.as_str().into()
                } else {
                    object["spec"] = edited.clone()
                }
            });
        }

        world.reconcile(&next);
        let is_kept = |path: &Path| kept.iter().any(|kept| kept.overlaps(path));
        let result = &world.stored["spec"];
        assert_eq!(
            changed_paths(&edited, result).iter().find(|path| is_kept(path)),
            None,
            "seed {seed}: a kept field changed"
        );
        assert_eq!(
            changed_paths(&next, result).iter().find(|path| !is_kept(path)),
            None,
            "seed {seed}: another change did not land"
        );
        held += changed_paths(&next, result).len();

        let first = world.stored.clone();
        world.reconcile(&next);
        assert_eq!(world.stored, first, "seed {seed}: a second pass changed something");
    }
    assert!(held > CASES as usize);
}

#[test]
fn the_record_lists_exactly_what_differs_and_goes_when_that_goes() {
    for seed in 0..CASES {
        let random = &mut fastrand::Rng::with_seed(seed);
        let declared = random_spec(random);
        let mut world = World::new(&declared, seed % 2 == 0);
        let clean = world.stored.clone();
        for _ in 0..3 {
            let edited = random_spec(random);
            world.edit(|object| object["spec"] = edited.clone());
            let recorded: Vec<_> =
                DriftRecord::of(Doc::from(&world.stored).json()).fields.into_iter().map(|entry| entry.path).collect();
            assert_eq!(recorded, changed_paths(&declared, &edited), "seed {seed}");
        }
        world.edit(|object| object["spec"] = declared.clone());
        assert_eq!(world.stored, clean, "seed {seed}");
    }
}
