//! No false drift, and no missed edit, on a folder of rendered charts and addons.
//!
//! The folder is `$DRIFTGATE_CORPUS`, or else `tests/corpus`. `charts/NAME.yaml` is the manifest of
//! release NAME in namespace NAME, and `addons/NAME/` is what the addon manager would apply.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::PathBuf,
};

use driftgate::field::{Doc, Path};
use sandbox::{Helm, Shell, project};
use serde_json::{Value, json};

use crate::fixture::{self, Api};

on_both_helms!(charts_and_addons_show_no_false_drift_and_every_edit_is_caught);

const POLICY: &str =
    "policy: {mode: deny, frozen: deny, rules: [{match: {namespaceLabels: {mode: warn}}, mode: warn}]}";
const EDITS_PER_ROUND: usize = 30;

fn entries(folder: &str) -> Vec<(String, PathBuf)> {
    let root = std::env::var_os("DRIFTGATE_CORPUS").map_or_else(|| project().join("tests/corpus"), PathBuf::from);
    let paths = fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path().canonicalize().unwrap());
    let entries: BTreeSet<_> = paths.map(|path| (path.file_stem().unwrap().to_str().unwrap().into(), path)).collect();
    assert!(!entries.is_empty(), "{} has no {folder}", root.display());
    entries.into_iter().collect()
}

fn charts_and_addons_show_no_false_drift_and_every_edit_is_caught(helm: Helm) {
    let sandbox = fixture::start(POLICY);
    let mut random = fastrand::Rng::with_seed(helm as u64);
    let mut edits = 0;
    for (name, path) in entries("charts") {
        let shell = sandbox.shell().with_helm(helm).in_namespace(&name);
        shell
            .chart("chart")
            .file("manifest.yaml", &fs::read_to_string(path).unwrap())
            .template("all", r#"{{ .Files.Get "manifest.yaml" }}"#);
        for command in ["install {} ./chart --create-namespace", "upgrade {} ./chart", "rollback {} 1"] {
            shell.run(&format!("helm {}; driftgate status {name}", command.replace("{}", &name))).silent();
        }
        edits += edit_everything(&shell, &mut random);
        shell.run(&format!("helm upgrade {name} ./chart; helm uninstall {name}")).silent();
    }
    println!("{edits} valid edits");
    assert!(edits >= 40 * entries("charts").len(), "{edits}");

    let shell = sandbox.shell().in_namespace("kube-system");
    for (name, path) in entries("addons") {
        shell.run(&format!("mkdir -p addons; cp -r --no-preserve=mode '{}' addons/{name}", path.display())).ok();
    }
    for _ in 0..3 {
        shell.addon_pass("addons").silent();
        shell.run("driftgate status -A").ok();
    }
    assert_eq!(sandbox.replicas()[0].metric("driftgate_faults_total"), 0.0);
}

/// One generated edit, and the map keys on the way to it.
struct Edit {
    operation: Value,
    keys: Vec<String>,
}

/// Changes, then removes, then adds to the declared fields of each object. Returns how many edits were valid.
fn edit_everything(shell: &Shell, random: &mut fastrand::Rng) -> usize {
    let (release, api) = (&shell.namespace, Api::new(shell));
    let manifests =
        shell.run("kubectl create --dry-run=client --validate=false -o json -f chart/manifest.yaml").ok().stdout;
    let manifests = serde_json::Deserializer::from_str(&manifests).into_iter::<Value>().map(Result::unwrap);
    let manifests: Vec<_> = manifests
        .filter(|manifest| {
            !["WebhookConfiguration", "AdmissionPolicy"]
                .iter()
                .any(|kind| manifest["kind"].as_str().unwrap().contains(kind))
        })
        .collect();
    let patch_with = |api: &Api, manifest: &Value, operations: Value| {
        let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str);
        api.patch(
            text("/apiVersion").unwrap(),
            text("/kind").unwrap(),
            text("/metadata/namespace").unwrap_or(release),
            text("/metadata/name").unwrap(),
            &operations,
        )
    };
    let patch = |manifest: &Value, operations| patch_with(&api, manifest, operations);
    let unseen = Api::unseen(shell);
    let try_unseen = |manifest: &Value, operations| patch_with(&unseen, manifest, operations);
    try_unseen(&manifests[0], json!([])).expect("a valid edit gets through unseen");
    let set_mode = |mode: &str| {
        let namespaces: BTreeSet<_> = manifests
            .iter()
            .filter_map(|manifest| manifest["metadata"]["namespace"].as_str())
            .chain([release.as_str()])
            .collect();
        shell
            .run(&format!(
                "kubectl label --overwrite namespace {} mode={mode}; sleep 0.2",
                Vec::from_iter(namespaces).join(" ")
            ))
            .ok();
    };

    for manifest in
        manifests.iter().filter(|manifest| ["Deployment", "StatefulSet"].contains(&manifest["kind"].as_str().unwrap()))
    {
        let [kind, name] =
            ["/kind", "/metadata/name"].map(|pointer| manifest.pointer(pointer).unwrap().as_str().unwrap());
        let namespace = manifest["metadata"]["namespace"].as_str().unwrap_or(release);
        let refusal =
            shell.run(&format!("kubectl -n {namespace} scale {kind}/{name} --replicas=17")).fails_with("spec.replicas");
        assert_eq!(refusal.text().matches("denies this edit").count(), 1, "{refusal}");
    }

    let pristine: HashMap<_, _> =
        manifests.iter().map(|manifest| (manifest.to_string(), patch(manifest, json!([])).unwrap())).collect();
    let mut count = 0;
    for operation in ["replace", "remove", "add"] {
        set_mode("warn");
        let mut valid = Vec::new();
        for manifest in &manifests {
            let mut edits = Vec::new();
            generate(operation, manifest, String::new(), &mut Vec::new(), &mut edits);
            // From the back, so that no edit shifts the positions of those after it.
            let wanted = if manifest.to_string().len() > 20_000 { 2 } else { EDITS_PER_ROUND };
            let share = wanted as f64 / edits.len() as f64;
            let mut live = pristine[&manifest.to_string()].clone();
            for edit in edits.into_iter().rev().filter(|_| random.f64() < share) {
                let edited = match patch(manifest, json!([edit.operation])) {
                    Ok(edited) => edited,
                    Err(error) => {
                        // Many generated edits are invalid. Those must fail without driftgate too.
                        let unseen = try_unseen(manifest, json!([edit.operation]));
                        assert!(
                            unseen.is_err(),
                            "{release}: driftgate broke {} {}: {error}",
                            manifest["kind"],
                            edit.operation
                        );
                        continue;
                    }
                };
                let pointer = edit.operation["path"].as_str().unwrap().trim_end_matches("/-");
                // The server puts a removed default back, and drops what it does not know.
                if edited.pointer(pointer) != live.pointer(pointer) {
                    let record: Value = serde_json::from_str(
                        edited["metadata"]["annotations"]["driftgate.io/drift"].as_str().unwrap_or("null"),
                    )
                    .unwrap();
                    assert!(
                        names(&record["fields"], &edit, &live, &edited),
                        "{release}: {} {} is not in {record}",
                        manifest["kind"],
                        edit.operation
                    );
                    valid.push((manifest, edit, live, edited.clone()));
                }
                live = edited;
            }
        }
        let status = shell.run(&format!("driftgate status {release} -o json")).json();
        for (manifest, edit, before, after) in &valid {
            let rows = status["drift"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["kind"] == manifest["kind"] && row["name"] == manifest["metadata"]["name"]);
            assert!(
                names(&rows.cloned().collect(), edit, before, after),
                "{release}: status misses {} {}",
                manifest["kind"],
                edit.operation
            );
        }
        set_mode("deny");
        shell.run(&format!("driftgate revert {release} > /dev/null; driftgate status {release}")).ok();
        for (manifest, edit, ..) in &valid {
            let before = &pristine[&manifest.to_string()];
            let after = &mut before.clone();
            let mut operation = edit.operation.clone();
            // The API server, unlike the standard, replaces a key that is absent.
            if before.pointer(operation["path"].as_str().unwrap()).is_none() {
                operation["op"] = "add".into();
            }
            json_patch::patch(after, &[serde_json::from_value(operation).unwrap()]).unwrap();
            let refusal = patch(manifest, json!([edit.operation]))
                .map(drop)
                .expect_err(&format!("{release}: {} {} got through", manifest["kind"], edit.operation));
            let paths = refusal
                .split("driftgate: ")
                .filter(|line| line.contains("denies this edit"))
                .map(|line| json!({"path": line.split(" is ").next().unwrap().split(" (").next()}));
            assert!(
                names(&paths.collect(), edit, before, after),
                "{release}: {} {}: {refusal}",
                manifest["kind"],
                edit.operation
            );
        }
        count += valid.len();
    }
    count
}

/// Whether one of `rows` has a path that lies along the edit's keys, and whose value the edit changed.
fn names(rows: &Value, edit: &Edit, before: &Value, after: &Value) -> bool {
    let (before, after) = (Doc::from(before), Doc::from(after));
    rows.as_array().into_iter().flatten().any(|row| {
        let path: Path = row["path"].as_str().unwrap().parse().unwrap();
        let keys: Vec<_> = path.keys().collect();
        keys.iter().rev().zip(&edit.keys).all(|(a, b)| a == b)
            && path.select(before.json()) != path.select(after.json())
    })
}

fn generate(operation: &str, value: &Value, pointer: String, keys: &mut Vec<String>, edits: &mut Vec<Edit>) {
    let names: Vec<_> = keys.iter().map(String::as_str).collect();
    let never_drift = matches!(
        names[..],
        ["apiVersion" | "kind" | "status"]
            | ["metadata", "name" | "namespace" | "finalizers" | "creationTimestamp"]
            | [.., "caBundle" | "serviceAccount"]
    );
    if never_drift {
        return;
    }
    let new = match (operation, value) {
        ("remove", Value::Bool(_) | Value::Number(_) | Value::String(_)) => Some((pointer.clone(), Value::Null)),
        ("replace", _) => changed(value).map(|new| (pointer.clone(), new)),
        ("add", Value::Array(items)) => items.last().and_then(another).map(|item| (format!("{pointer}/-"), item)),
        _ => None,
    };
    edits.extend(new.map(|(path, value)| Edit {
        operation: json!({"op": operation, "path": path, "value": value}),
        keys: keys.clone(),
    }));
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        generate(operation, item, format!("{pointer}/{index}"), keys, edits);
    }
    for (key, child) in value.as_object().into_iter().flatten() {
        keys.push(key.clone());
        generate(operation, child, format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), keys, edits);
        keys.pop();
    }
}

fn changed(value: &Value) -> Option<Value> {
    match value {
        Value::Bool(flag) => Some(json!(!flag)),
        Value::Number(number) => Some(json!(number.as_i64()? + 7)),
        Value::String(text) => Some(json!(format!("{text}x"))),
        _ => None,
    }
}

/// A list item like this one, under other keys.
fn another(item: &Value) -> Option<Value> {
    let mut other = changed(item).unwrap_or_else(|| item.clone());
    for key in ["name", "port", "containerPort", "mountPath"] {
        if let Some(new) = item.get(key).and_then(changed) {
            other[key] = new;
        }
    }
    Some(other)
}
