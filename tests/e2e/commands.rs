//! The command line.

use sandbox::{Helm, NAMESPACE, Process, Sandbox, eventually, project};
use serde_json::{Value, json};

use crate::{
    fixture::{self, BINARY, Shop},
    helm_writes::get_stuck,
};

on_both_helms!(revert_makes_status_clean_and_the_upgrade_pass);

const EDITS: &str = r#"
    kubectl scale deployment/web --replicas=5
    kubectl set env deployment/web DEBUG=1
    kubectl patch configmap/web -p '{"data":{"size":null}}'
    kubectl delete service/web"#;

fn rows(status: &Value) -> Vec<String> {
    let row = |row: &Value| ["kind", "path", "change", "by", "fate"].map(|key| row[key].as_str().unwrap()).join("|");
    status["drift"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn status_and_revert_work_with_no_server_installed() {
    let sandbox = Sandbox::empty(BINARY);
    for helm in [Helm::V3, Helm::V4] {
        let shop = Shop::on(&sandbox, helm, "");
        shop.run("helm install web ./web; driftgate status").ok().says("No drift in the 7 owned objects.");
        shop.run(EDITS).silent();
        let scaled = if helm == Helm::V3 { "overwritten" } else { "conflicts" };
        assert_eq!(
            rows(&shop.run("driftgate status -o json").exits(1).json()),
            [
                "ConfigMap|data.size|removed||overwritten",
                &format!("Deployment|spec.replicas|changed|kubectl|{scaled}"),
                "Deployment|spec.template.spec.containers[name=app].env[name=DEBUG]|added|kubectl-set|stays",
                "Service||deleted||comes-back",
            ]
        );
        if helm == Helm::V4 {
            shop.run("driftgate status -A")
                .exits(1)
                .says("NAMESPACE")
                .says("the next helm upgrade fails on a conflict");
            shop.run("helm upgrade web ./web").fails_with("conflict with");
        }
        shop.run("driftgate revert web; driftgate status web; helm upgrade web ./web --set replicas=2").ok();
    }
    sandbox.shell().run("driftgate doctor").exits(1).says("its configuration does not exist");
    sandbox
        .shell()
        .run("driftgate status nothing")
        .exits(2)
        .says("there is no Helm release nothing in namespace default");
}

fn revert_makes_status_clean_and_the_upgrade_pass(helm: Helm) {
    let shop = Shop::installed(helm, "onUpgrade=leave");
    shop.run(EDITS).ok();
    shop.run(&format!("kubectl label namespace/{} mode=deny", shop.namespace)).ok();
    eventually("the scale is recorded", || shop.record("deployment/web").len() == 2);
    let status = shop.run("driftgate status web").exits(1).says("1 -> 5").says("alice").lacks("\u{1b}");
    let columns: Vec<_> = status
        .stdout
        .lines()
        .map(|line| {
            line.find("helm/web")
                .or(line.find("OWNER"))
                .zip(line.find("the next").or(line.find("it stays")).or(line.find("WHAT")))
        })
        .collect();
    assert!(columns.iter().all(|column| *column == columns[0]), "{status}");

    shop.run("driftgate revert web --dry-run")
        .ok()
        .says("deployment/web spec.replicas reverted (dry run)")
        .says("service/web recreated (dry run)");
    assert_eq!(rows(&shop.run("driftgate status web -o json").json()).len(), 4);
    shop.run("driftgate revert deploy/web spec.replicas").ok();
    assert_eq!(rows(&shop.run("driftgate status web -o json").json()).len(), 3);
    shop.run("driftgate revert web; driftgate status web; helm upgrade web ./web --set replicas=2").silent();
}

#[test]
fn revert_leaves_a_kept_field_unless_it_is_named() {
    let shop = Shop::installed(Helm::V4, "");
    shop.scale(5);
    shop.run("driftgate keep deploy/web spec.replicas metadata.labels; driftgate revert web")
        .ok()
        .says("spec.replicas is kept");
    shop.run("driftgate unkeep deploy/web metadata.labels").ok().says("deployment/web keeps spec.replicas\n");
    shop.run("driftgate revert web spec.replicas; driftgate status web").ok();
}

#[test]
fn diff_shows_the_edit_and_prints_it_as_a_patch() {
    let shop = Shop::installed(Helm::V4, "");
    shop.run("driftgate diff web; kubectl set image deployment/web app=web:2").ok();
    let diff = shop.run("driftgate diff deploy/web").exits(1);
    let changed: Vec<_> = diff
        .stdout
        .lines()
        .skip(2)
        .filter(|line| line.starts_with(['+', '-']))
        .map(|line| line.replace([' ', '"'], ""))
        .collect();
    assert_eq!(changed, ["-image:web:1", "+image:web:2"], "{diff}");
    let patch = shop.run("driftgate diff web --patch -o json").exits(1).json();
    assert_eq!(
        patch[0]["patch"],
        json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:2"}])
    );

    let on_terminal = |variables: &str| {
        shop.run(&format!("TERM=xterm {variables} script -qec 'driftgate diff web' /dev/null")).exits(1)
    };
    on_terminal("").says("\u{1b}[32m+");
    on_terminal("NO_COLOR=1").lacks("\u{1b}[32m");
}

#[test]
fn a_tenant_can_use_the_commands_and_what_they_cannot_read_is_unknown() {
    let shop = Shop::installed(Helm::V4, "");
    let bob = shop.tenant("bob");
    bob.run("driftgate status").exits(2).says("unknown: clusterrole/").says("forbidden");
    bob.scale(3);
    bob.run("driftgate status web").exits(1).says("bob");
    bob.run("driftgate revert deploy/web; driftgate history web").ok();
    shop.as_user("carol").run("driftgate status").exits(2).says("unknown: Helm releases stored in Secrets");
}

#[test]
fn it_behaves_like_a_kubectl_plugin() {
    let shop = Shop::installed(Helm::V4, "");
    shop.run(&format!("ln -s '{}' .bin/; kubectl driftgate status web", env!("CARGO_BIN_EXE_kubectl-driftgate")))
        .ok()
        .says("No drift");
    shop.run("driftgate completion bash | true; driftgate completion zsh | sed -n 1p")
        .ok()
        .says("#compdef driftgate")
        .lacks("error");

    // An exec credential, through --kubeconfig and --context.
    let mut config = shop.run("kubectl config view --raw -o json").json();
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": config["users"][0]["user"]["token"]}});
    config["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    config["current-context"] = "none".into();
    shop.write("exec.json", &config.to_string());
    shop.run("KUBECONFIG=/nowhere driftgate status web --kubeconfig exec.json --context sandbox").ok().says("No drift");
}

#[test]
fn audit_filters_and_follows() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    let follow =
        Process::spawn(&mut shop.command("exec driftgate audit --follow -o json"), &shop.folder().join("follow"));
    eventually("it follows", || follow.stderr().contains("The audit"));
    shop.tenant("bob").run("kubectl scale deployment/web --replicas=2").fails_with("denies");
    shop.run("driftgate keep deploy/web --reason testing").ok();
    eventually("both are printed", || follow.stdout().lines().count() == 2);

    let count = |filter: &str| {
        shop.run(&format!("driftgate audit -o json {filter}")).ok().says("records were dropped").json()["events"]
            .as_array()
            .unwrap()
            .len()
    };
    let filters = [
        "",
        "--user bob",
        "--verdict denied,held --since 30d",
        "--release web",
        "--release other",
        "--until 1h",
        "-n default",
    ];
    assert_eq!(filters.map(count), [2, 1, 1, 2, 0, 0, 0]);
}

#[test]
fn a_secret_shows_up_nowhere_and_control_characters_reach_no_terminal() {
    const MARKER: &str = "s3cr3tMARKERs3cr3t";
    let mut seen = String::new();
    let sandbox = fixture::cluster();
    for (helm, labels) in [
        (Helm::V3, "mode=annotate"),
        (Helm::V4, "onUpgrade=reset-all"),
        (Helm::V3, "mode=deny frozen=deny"),
        (Helm::V4, "onUpgrade=refuse"),
        (Helm::V4, "mode=off"),
    ] {
        let shop = Shop::empty(helm, labels);
        shop.chart("web").template("generated", &format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: generated}}\nstringData: {{password: {MARKER}{{{{ randAlphaNum 6 }}}} }}"));
        shop.run(&format!("helm install web ./web --set note={MARKER}1 --set unused={MARKER}")).silent();
        shop.write(
            "broken.json",
            &json!({"name": "web", "namespace": shop.namespace, "manifest": format!("password: [{MARKER}")})
                .to_string(),
        );
        let commands = "status; driftgate status -o json; driftgate diff web; driftgate diff web --patch; driftgate history web; driftgate revert web --dry-run";
        let script = format!(
            r#"set +e
            kubectl patch secret/web -p '{{"stringData":{{"note":"{MARKER}2","added":"{MARKER}3"}}}}'
            kubectl get secret/generated -o json | sed 's/"password": .*/"password": "'$(echo -n {MARKER}4 | base64)'"/' | kubectl apply -f - 2>&1 | grep driftgate:
            driftgate {commands}
            helm upgrade web ./web --set note={MARKER}5
            driftgate keep secret/web all --reason $'\e[2J\u202e'; kubectl patch secret/web -p '{{"stringData":{{"note":"{MARKER}6"}}}}'
            driftgate keep secret/generated data; helm upgrade web ./web --set note={MARKER}7
            driftgate keep widget/web; kubectl patch widget/web --type=merge -p '{{"spec":{{"parts":[{{"id":"\u001b[2J\u009b"}}]}}}}' --as=$'eve\xc2\x9b' --as-group=system:masters
            driftgate {commands}; driftgate revert web; kubectl delete secret/web
            record=$(kubectl get secrets -l status=deployed -o name)
            kubectl patch $record -p '{{"stringData":{{"release":"'$(gzip < broken.json | base64 -w0)'"}}}}'
            sleep 0.5; kubectl set image deployment/web app=web:2; driftgate {commands}
            sleep 0.5; driftgate audit; driftgate audit -o yaml; driftgate audit -o json; kubectl get events -o yaml; true"#
        );
        seen += &shop.run(&script).says("is invalid YAML").text();
    }
    seen += &sandbox.shell().run("driftgate doctor; driftgate cleanup; true").text();
    seen += &sandbox.shell().in_namespace(NAMESPACE).run("kubectl get driftevents -o json").ok().text();
    let replica = &sandbox.replicas()[0];
    seen += &[
        replica.stdout(),
        replica.log(),
        sandbox.control_plane.audit_log(),
        sandbox::http_get(replica.ops_address, "/metrics").unwrap().1,
    ]
    .concat();

    assert!(seen.contains("data.password is frozen") && seen.contains(r"\u001b[2J"));
    // In base64, at each of the three alignments.
    for form in [MARKER, "czNjcjN0TUFSS0VS", "M2NyM3RNQVJLRVJz", "Y3IzdE1BUktFUnMz"] {
        assert_eq!(seen.lines().find(|line| line.contains(form)), None);
    }
    let mut from_driftgate = seen.lines().filter(|line| !line.contains(r#""kind":"Event""#));
    assert_eq!(from_driftgate.find(|line| line.contains(['\u{1b}', '\u{9b}', '\u{202e}'])), None);
}

#[test]
fn doctor_tells_each_fault_from_the_others() {
    let sandbox = fixture::start("");
    let (shop, home) = (Shop::on(&sandbox, Helm::V4, ""), sandbox.shell().in_namespace(NAMESPACE));
    let expect = |flags: &str, faults: &[(&str, &str)]| {
        let found = || {
            let checks = shop.run(&format!("driftgate doctor -o json {flags}")).json()["checks"].take();
            checks.as_array().unwrap().iter().filter(|check| check["result"] != "ok").cloned().collect::<Vec<_>>()
        };
        let matches = |found: Vec<Value>| {
            found.len() == faults.len()
                && found.iter().zip(faults).all(|(check, (name, text))| {
                    check["check"] == *name && check["detail"].as_str().unwrap().contains(text)
                })
        };
        eventually(&format!("doctor finds {faults:?}"), || matches(found()));
    };
    shop.run("driftgate doctor").ok().says("the API server calls driftgate in namespace kube-system");

    shop.run("helm install web ./web").silent();
    get_stuck(&shop);
    expect("--stuck-after 1s", &[("releases", "web is stuck in pending-upgrade")]);

    let chart = project().join("charts/driftgate");
    sandbox.install(Helm::V4, &chart, "webhook: {namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]}}").ok();
    expect("", &[("kube-system", "hidden from the webhook by its namespaceSelector")]);
    sandbox.install(Helm::V4, &chart, "replicas: 2").ok();

    home.run("kubectl delete configmap/driftgate-policy").ok();
    expect("", &[("policy", "the policy is stale")]);
    sandbox.install(Helm::V4, &chart, "replicas: 2").ok();

    shop.write("addons/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {addonmanager.kubernetes.io/mode: Reconcile}}\ndata: {a: b}");
    shop.tenant("bob")
        .run(r#"kubectl apply -f addons; kubectl patch cm/a -p '{"data":{"a":"c"}}'; kubectl apply -f addons"#)
        .ok();
    expect("", &[("addons", "addons are written by bob")]);
    sandbox.set_policy("addonManagers: [bob]");
    expect("", &[]);

    sandbox.replicas()[0].kill();
    expect("", &[("webhook", "no replica answers")]);
    home.run(r#"kubectl patch mutatingwebhookconfiguration/driftgate --type=json -p '[{"op":"remove","path":"/webhooks/0/clientConfig/caBundle"}]'"#).ok();
    expect("", &[("webhook", "the CA bundle in the webhook configuration is wrong")]);
    sandbox.add_replica(&["--leaf-lifetime=1h"]).wait_until_ready();
    expect("", &[("certificate", "which is soon")]);
}

#[test]
fn cleanup_lists_kept_edits_and_removes_marks_after_an_uninstall() {
    let sandbox = fixture::start("");
    let shop = Shop::on(&sandbox, Helm::V4, "");
    shop.run("helm install web ./web; driftgate keep deploy/web; kubectl set image deployment/web app=web:2").ok();
    shop.run("driftgate cleanup | grep deployment/web")
        .ok()
        .says("drifted,kept,drift,keep")
        .says("containers[name=app].image");
    shop.run("driftgate cleanup --yes").exits(2).says("uninstall it first");
    shop.run(&format!("helm uninstall driftgate -n {NAMESPACE}; driftgate cleanup --yes")).ok();
    shop.run("kubectl get deployments,replicasets,secrets -o yaml").ok().lacks("driftgate.io");
    shop.run("driftgate audit").ok().says("warned");
}

#[test]
fn a_slip_of_the_finger_is_named_and_never_passes_for_success() {
    let shop = Shop::installed(Helm::V4, "");
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"app.conf":"x"}}'; kubectl create configmap own"#).ok();
    for (command, code, says) in [
        ("driftgate status -n nowhere", 2, "there is no namespace nowhere"),
        ("driftgate status deploy/wb", 2, "deploy/wb was not found in namespace"),
        ("driftgate status configmap/own", 2, "nor the addon manager owns configmap/own"),
        ("driftgate revert web data.app.conf", 2, "has a field data.app.conf"),
        ("driftgate keep configmap/own", 0, "the keep has no effect yet"),
        ("driftgate keep configmap/web data.app.conf", 0, r#"The nearest drifted field is data["app.conf"]"#),
        ("driftgate keep configmap/web data.color --for 1h", 2, "--for would end that too"),
        ("driftgate keep configmap/web", 2, "either edits or a list of paths"),
        (
            "kubectl annotate service/web driftgate.io/kep=all",
            0,
            "driftgate.io/kep has no effect among the annotations",
        ),
        ("kubectl label service/web driftgate.io/keep=all", 0, "driftgate.io/keep has no effect among the labels"),
        ("driftgate unkeep cm/web; driftgate keep cm/web --for 1h; driftgate status web", 1, "it is kept until 20"),
    ] {
        shop.run(command).exits(code).says(says);
    }
}

#[test]
fn the_cluster_and_the_user_are_found_as_kubectl_finds_them() {
    let shop = Shop::installed(Helm::V4, "");
    shop.write("blank", "apiVersion: v1\nkind: Config\ncurrent-context: ''\n");
    shop.write("broken", "clusters: [token-123");
    for list in ["missing:$KUBECONFIG", ":$KUBECONFIG:missing:", "blank:/dev/null:$KUBECONFIG"] {
        shop.run(&format!("export KUBECONFIG={list}; kubectl get configmap/web; driftgate status web"))
            .ok()
            .says("No drift");
    }
    shop.run("mkdir .kube; cp $KUBECONFIG .kube/config; HOME=$PWD KUBECONFIG= driftgate status web").ok();
    shop.run("KUBECONFIG=broken:$KUBECONFIG driftgate status web")
        .exits(2)
        .says("cannot load the kubeconfig")
        .lacks("token-123");
    shop.run("driftgate status web --kubeconfig missing").exits(2).says("cannot load the kubeconfig");
    shop.run("KUBECONFIG=missing driftgate status web").exits(2).says("found no usable kubeconfig");

    shop.run("driftgate status web --as carol").exits(2).says(r#"User "carol" cannot list"#);
    shop.run("driftgate keep cm/web --as carol --as-group system:masters --as-uid 7").ok();
    assert_eq!(shop.audited("overridden")[0]["user"], "carol");
}
