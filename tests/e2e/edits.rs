//! Edits of a Helm release's objects, as far as the API server has a part in them. `src/tests` has more.

use sandbox::{Helm, eventually};

use crate::fixture::{Shop, cluster};

const IMAGE: &str = "spec.template.spec.containers[name=app].image";

struct Case {
    edit: &'static str,
    undo: &'static str,
    object: &'static str,
    path: &'static str,
    kind: &'static str,
}

const fn case(
    edit: &'static str,
    undo: &'static str,
    object: &'static str,
    path: &'static str,
    kind: &'static str,
) -> Case {
    Case { edit, undo, object, path, kind }
}

const CASES: [Case; 7] = [
    case(
        "kubectl scale deployment/web --replicas=5",
        "kubectl scale deployment/web --replicas=1",
        "deployment/web",
        "spec.replicas",
        "changed",
    ),
    case(
        "kubectl set image deployment/web app=web:2",
        "kubectl set image deployment/web app=web:1",
        "deployment/web",
        IMAGE,
        "changed",
    ),
    case(
        "kubectl set env deployment/web DEBUG=1",
        "kubectl set env deployment/web DEBUG-",
        "deployment/web",
        "spec.template.spec.containers[name=app].env[name=DEBUG]",
        "added",
    ),
    case(
        "kubectl scale widget/web --replicas=3",
        "kubectl scale widget/web --replicas=1",
        "widget/web",
        "spec.size",
        "changed",
    ),
    case(
        "kubectl annotate service/web meta.helm.sh/release-name-",
        "kubectl annotate service/web meta.helm.sh/release-name=web",
        "service/web",
        r#"metadata.annotations["meta.helm.sh/release-name"]"#,
        "removed",
    ),
    case(
        "kubectl label service/web app.kubernetes.io/managed-by-",
        "kubectl label service/web app.kubernetes.io/managed-by=Helm",
        "service/web",
        r#"metadata.labels["app.kubernetes.io/managed-by"]"#,
        "removed",
    ),
    case(
        r#"kubectl patch deployment/web -p '{"spec":{"revisionHistoryLimit":2}}'"#,
        r#"kubectl patch deployment/web -p '{"spec":{"revisionHistoryLimit":10}}'"#,
        "deployment/web",
        "spec.revisionHistoryLimit",
        "added",
    ),
];

#[test]
fn each_edit_is_warned_about_and_recorded_in_warn() {
    let shop = Shop::installed(Helm::V4, "");
    let owner = format!("Helm release {}/web", shop.namespace);
    for case in CASES {
        shop.run(case.edit).ok().says(&format!("Warning: driftgate: {}", case.path)).says(&owner);
        shop.expect_record(case.object, &[&format!("{} {} alice", case.path, case.kind)]);
        shop.run(case.undo).silent();
        shop.expect_record(case.object, &[]);
    }
    shop.run("kubectl delete service/web")
        .ok()
        .says(&format!("service/web belongs to {owner}; the next helm upgrade brings it back."));
    assert_eq!(shop.audited("warned").len(), CASES.len() + 1);
}

#[test]
fn each_edit_is_refused_in_deny() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    for case in CASES {
        shop.run(case.edit)
            .fails_with(&format!("driftgate: {}", case.path))
            .says("policy rule strict denies this edit")
            .says("Change it in the deploy repository.");
        shop.expect_record(case.object, &[]);
    }
    let role = format!("clusterrole/{}-web", shop.namespace);
    shop.run(&format!(
        r#"kubectl patch {role} --type=json -p '[{{"op":"add","path":"/rules/0/resourceNames","value":["a"]}}]'"#
    ))
    .fails_with("driftgate: rules is set by");
    shop.run(&format!("kubectl delete {role}")).fails_with("denies this delete");
    shop.run("kubectl delete deployment/web").fails_with("(Forbidden)").says("deployment/web belongs to");
    shop.run(&format!("kubectl delete --raw /api/v1/namespaces/{}/services", shop.namespace))
        .fails_with("service/web belongs to");
    assert_eq!(shop.audited("denied").len(), CASES.len() + 2);
}

#[test]
fn undoing_an_edit_by_hand_is_allowed_in_deny_and_clears_the_record() {
    let shop = Shop::installed(Helm::V4, "");
    shop.scale(5);
    shop.run(&format!(
        "{} && {} && kubectl label namespace {} mode=deny",
        CASES[1].edit, CASES[2].edit, shop.namespace
    ))
    .ok();
    eventually("the namespace is in deny", || {
        shop.run("kubectl set image deployment/web app=web:3 --dry-run=server").stderr.contains("denies this edit")
    });
    // Drift that is already there does not count against an unrelated write.
    shop.run("kubectl rollout restart deployment/web").silent();
    for case in &CASES[..3] {
        shop.run(case.undo).silent();
    }
    shop.expect_record("deployment/web", &[]);
}

#[test]
fn every_way_to_make_a_change_gets_the_same_verdict() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    shop.run("helm upgrade web ./web --set image=web:2").silent();
    assert_eq!(shop.rollouts(), 2);
    let edited = "kubectl get deployment/web -o yaml | grep -v resourceVersion | sed s/web:2/web:1/";
    for way in [
        "KUBE_EDITOR='sed -i s/web:2/web:1/' kubectl edit deployment/web".into(),
        format!("{edited} | kubectl apply -f -"),
        format!("{edited} | kubectl apply --server-side --force-conflicts -f -"),
        format!("{edited} | kubectl replace -f -"),
        "kubectl rollout undo deployment/web".into(),
        "kubectl set image deployment/web app=web:1 --dry-run=server".into(),
    ] {
        shop.run(&way).fails_with(&format!("driftgate: {IMAGE} (web:2 -> web:1) is set by"));
    }
}

#[test]
fn records_in_config_maps_count() {
    let shop = Shop::empty(Helm::V4, "mode=deny");
    shop.run("export HELM_DRIVER=configmap; helm install web ./web; helm upgrade web ./web --set replicas=2").silent();
    shop.run("kubectl scale deployment/web --replicas=5").fails_with("spec.replicas (2 -> 5)");
    shop.run("HELM_DRIVER=configmap helm uninstall web").silent();
}

#[test]
fn the_warning_reads_as_documented() {
    let shop = Shop::installed(Helm::V4, "");
    let namespace = &shop.namespace;
    assert_eq!(
        shop.scale(5).stderr,
        format!(
            "Warning: driftgate: spec.replicas (1 -> 5) is set by Helm release {namespace}/web; the next helm upgrade resets it.\n\
             Warning: driftgate: to keep it: kubectl -n {namespace} annotate --overwrite deployment/web driftgate.io/keep=spec.replicas\n"
        )
    );
}

#[test]
fn off_does_nothing_at_all() {
    let shop = Shop::installed(Helm::V4, "mode=off");
    shop.run(&format!("{}; {}; kubectl delete service/web", CASES[0].edit, CASES[1].edit)).silent();
    shop.run("kubectl get deployments,secrets -o yaml").ok().lacks("driftgate.io");
}

#[test]
fn a_dry_run_leaves_nothing_and_only_kubectl_is_denied() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    let patch = r#"kubectl patch configmap/web --dry-run=server -p '{"data":{"color":"red"}}'"#;
    shop.run(patch).fails_with("denies this edit");
    shop.run(&format!("{patch} --field-manager=helm-controller")).silent();
    shop.run("kubectl scale deployment/web --replicas=2 --dry-run=server").fails_with("denies this edit");
    assert_eq!(shop.audited("denied").len(), 0);
}

#[test]
fn the_record_is_never_taken_from_the_request_and_a_repeat_changes_nothing() {
    let shop = Shop::installed(Helm::V4, "");
    shop.run("kubectl get configmap/web -o yaml | grep -v resourceVersion | sed s/blue/red/ > edited.yaml; kubectl replace -f edited.yaml").ok();
    let version = shop.field("configmap/web", "/metadata/resourceVersion");
    shop.run("kubectl replace -f edited.yaml").silent();
    assert_eq!(shop.field("configmap/web", "/metadata/resourceVersion"), version);
    shop.run("kubectl annotate --overwrite configmap/web driftgate.io/drift={}; kubectl label configmap/web driftgate.io/drifted-").silent();
    shop.expect_record("configmap/web", &["data.color changed alice"]);
}

#[test]
fn what_no_manifest_lists_is_left_alone() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    let copy = "kubectl get configmap/web -o yaml | grep -v -e uid -e resourceVersion";
    shop.run(&format!("{copy} | sed 's/^  name: web/  name: child/' | kubectl create -f -")).ok();
    shop.run(&format!("{copy} | sed -e 's/^  name: web/  name: restored/' -e 's/release-name: web/release-name: later/' | kubectl create -f -")).ok();
    shop.run(r#"kubectl patch configmap child restored -p '{"data":{"color":"red"}}'; kubectl delete configmap child restored"#).silent();
}

#[test]
fn a_release_stored_elsewhere_by_flux_is_guarded() {
    let (shop, flux) = (Shop::empty(Helm::V3, "mode=deny"), Shop::empty(Helm::V3, ""));
    let label = format!("labels: {{helm.toolkit.fluxcd.io/namespace: {}}}", flux.namespace);
    shop.chart("app")
        .template("a", &format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: app, {label}}}\ndata: {{a: b}}"));
    let record = "secret/sh.helm.release.v1.app.v1";
    shop.run(&format!("helm install app ./app; kubectl get {record} -o yaml | grep -v -e uid -e resourceVersion -e ' namespace:' | kubectl create -n {} -f -; kubectl delete {record}", flux.namespace)).silent();
    shop.run(r#"kubectl patch configmap/app -p '{"data":{"a":"c"}}'"#)
        .fails_with(&format!("data.a is set by Helm release {}/app", shop.namespace));
    shop.unseen(r#"kubectl patch configmap/app -p '{"data":{"a":"c"}}'"#);
    for target in ["", "app", "configmap/app"] {
        shop.run(&format!("driftgate status {target}")).exits(1).says("data.a");
    }
}

#[test]
fn an_edit_is_audited_in_all_four_places() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    shop.tenant("bob").run("kubectl scale deployment/web --replicas=5").fails_with("denies this edit");

    let line = &shop.audited("denied")[0];
    let summary = ["user", "client", "release", "rule"].map(|key| line[key].as_str().unwrap());
    assert_eq!(summary, ["bob", "kubectl", &format!("{}/web", shop.namespace), "strict"]);
    assert_eq!(line["groups"][0], "dev");
    assert_eq!(
        line["fields"],
        serde_json::json!([{"path": "spec.replicas", "kind": "changed", "from": "1", "to": "5"}])
    );

    let annotation = format!(r#""scale.driftgate.io/owner":"{}/web""#, shop.namespace);
    eventually("the API server logs the annotation", || cluster().control_plane.audit_log().contains(&annotation));
    eventually("the Event is there", || shop.run("kubectl events --for deployment/web").stdout.contains("DriftDenied"));
    let table =
        shop.run(&format!("kubectl get driftevents -n driftgate-system | grep ' {} '", shop.namespace)).ok().stdout;
    assert_eq!(
        table.split_whitespace().skip(1).take(7).collect::<Vec<_>>(),
        ["denied", "bob", &shop.namespace, "Deployment", "web", "spec.replicas", "1"]
    );
    assert!(cluster().replicas()[0].metric(r#"driftgate_verdicts_total{verdict="denied"}"#) >= 1.0);
}

#[test]
fn a_stale_write_gets_the_api_servers_conflict_and_no_audit() {
    for labels in ["mode=deny", ""] {
        let shop = Shop::installed(Helm::V4, labels);
        let scale = format!("/apis/apps/v1/namespaces/{}/deployments/web/scale", shop.namespace);
        shop.run(&format!("kubectl get configmap/web -o yaml > stale.yaml; kubectl get --raw {scale} > scale.json"))
            .ok();
        shop.run("helm upgrade web ./web --set config.color=red --set replicas=2").silent();
        for write in [
            "kubectl replace -f stale.yaml".into(),
            format!("kubectl replace --raw {scale} -f scale.json"),
            r#"kubectl patch configmap/web -p '{"metadata":{"resourceVersion":"1"},"data":{"size":"large"}}'"#.into(),
        ] {
            shop.run(&write).fails_with("(Conflict)").lacks("driftgate");
        }
        assert_eq!(shop.audited("denied").len() + shop.audited("warned").len(), 0);

        // Version 0 is no stale one: the API server takes it for "any".
        let unconditional = r#"sed 's/resourceVersion: .*/resourceVersion: "0"/' stale.yaml | kubectl replace -f -"#;
        shop.run(unconditional).says("data.color is set by Helm release");
    }
}
