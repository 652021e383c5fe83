//! `make record`: saves what real kubectl and Helm leave in a real API server, managedFields included, for
//! the table tests in `src/tests`. driftgate is not installed, so those tests add its marks themselves.

use sandbox::{Helm, Sandbox, Shell, project};
use serde_json::{Value, json};

/// Each is played on a new install: an edit, and what may follow it. The object is the word with a slash.
const OF_A_RELEASE: &[&[&str]] = &[
    &["kubectl scale deployment/web --replicas=5", "kubectl scale deployment/web --replicas=1"],
    &["kubectl set image deployment/web app=web:2", "kubectl set image deployment/web app=web:1"],
    &["kubectl set env deployment/web DEBUG=1", "kubectl set env deployment/web DEBUG-"],
    &[
        r#"kubectl patch configmap/web -p '{"data":{"size":null}}'"#,
        r#"kubectl patch configmap/web -p '{"data":{"size":"small"}}'"#,
    ],
    &[
        r#"kubectl patch widget/web --type=json -p '[{"op":"replace","path":"/spec/parts/1/weight","value":3}]'"#,
        r#"kubectl patch widget/web --type=json -p '[{"op":"replace","path":"/spec/parts/1/weight","value":2}]'"#,
    ],
    &["kubectl scale widget/web --replicas=3", "kubectl scale widget/web --replicas=1"],
    &[
        "kubectl annotate service/web meta.helm.sh/release-name-",
        "kubectl annotate service/web meta.helm.sh/release-name=web",
    ],
    &[
        "kubectl label service/web app.kubernetes.io/managed-by-",
        "kubectl label service/web app.kubernetes.io/managed-by=Helm",
    ],
    &[
        r#"kubectl patch configmap/web --field-manager=helm -p '{"data":{"color":"red"}}'"#,
        r#"kubectl patch configmap/web -p '{"data":{"color":"blue"}}'"#,
    ],
    &[
        r#"kubectl patch deployment/web -p '{"spec":{"revisionHistoryLimit":2}}'"#,
        r#"kubectl patch deployment/web -p '{"spec":{"revisionHistoryLimit":10}}'"#,
    ],
    &[r#"kubectl patch secret/web -p '{"stringData":{"note":"by hand"}}'"#],
    &[r#"kubectl patch service/web -p '{"spec":{"type":"NodePort"}}'"#],
    &[r#"kubectl patch service/web -p '{"spec":{"selector":{"track":"a"}}}'"#],
    &["kubectl set image deployment/web app=web:3 --field-manager=updater"],
    &["kubectl annotate service/web example.com/seen=yes --field-manager=operator"],
    &["kubectl rollout restart deployment/web"],
    &[r#"kubectl patch configmap/web -p '{"metadata":{"finalizers":["example.com/hold"]}}'"#],
];

const OF_A_MANIFEST: &[&[&str]] = &[
    &["kubectl set image deployment/web app=web:2"],
    &["kubectl scale deployment/web --replicas=5"],
    &["kubectl set env deployment/web DEBUG=1"],
];

const MANIFEST: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {LABEL}}
spec:
  replicas: 1
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: 'web:1'}]}}";

fn main() {
    let sandbox = Sandbox::empty(env!("CARGO_BIN_EXE_driftgate"));
    let shell = sandbox.shell().in_namespace("shop");
    shell
        .run(&format!("kubectl create namespace shop; cp -r '{}' .", project().join("tests/charts/web").display()))
        .ok();

    let objects = [
        "deployment/web",
        "service/web",
        "configmap/web",
        "secret/web",
        "widget/web",
        "secret/sh.helm.release.v1.web.v1",
    ];
    let remove = r#"kubectl patch configmap/web -p '{"metadata":{"finalizers":null}}'; helm uninstall web"#;
    for (name, helm) in [("helm3", Helm::V3), ("helm4", Helm::V4)] {
        record(name, &shell.with_helm(helm), ["helm install web ./web", remove], &objects, OF_A_RELEASE);
    }
    for (name, label, flags) in [
        ("addon", "addonmanager.kubernetes.io/mode: Reconcile", ""),
        ("operator", "example.com/managed: 'true'", "--server-side --field-manager=my-operator"),
    ] {
        shell.write("web.yaml", &MANIFEST.replace("LABEL", label));
        let apply = format!("kubectl apply -f web.yaml {flags}");
        record(name, &shell, [&apply, "kubectl delete -f web.yaml"], &objects[..1], OF_A_MANIFEST);
    }
}

/// Writes one line for each object as it is installed, and one for each command with the object after it.
fn record(name: &str, shell: &Shell, [install, remove]: [&str; 2], objects: &[&str], stories: &[&[&str]]) {
    let run = |command: &str| shell.run(&format!("{command}; sleep 0.3")).ok();
    let line = |command: Option<&str>, object: &str| {
        format!("{}\n", json!({"command": command, "name": object, "object": reproducible(shell.get(object))}))
    };
    run(install);
    let mut lines: String = objects.iter().map(|object| line(None, object)).collect();
    for story in stories {
        for command in *story {
            run(command);
            lines += &line(Some(command), command.split(' ').find(|word| word.contains('/')).unwrap());
        }
        run(&format!("{remove}; {install}"));
    }
    run(remove);
    std::fs::write(project().join(format!("src/tests/recorded/{name}.jsonl")), lines).unwrap();
}

/// Without what differs from one install to the next.
fn reproducible(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|key, _| !["resourceVersion", "creationTimestamp"].contains(&key.as_str()));
    metadata["uid"] = "uid".into();
    for manager in metadata["managedFields"].as_array_mut().unwrap() {
        manager["time"] = "2027-01-01T00:00:00Z".into();
    }
    if object["kind"] == "Service" {
        (object["spec"]["clusterIP"], object["spec"]["clusterIPs"]) = (json!("127.96.0.9"), json!(["127.96.0.9"]));
    }
    object["status"] = json!({});
    object
}
