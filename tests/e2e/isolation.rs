//! One fault costs one object. It switches nothing else off.

use std::process::Command;

use sandbox::{Helm, NAMESPACE, Sandbox, eventually, free_port, project};
use serde_json::{Value, json};

use crate::{
    fixture::{self, BINARY, Shop},
    helm_writes::INVALID,
};

on_both_helms!(an_unreadable_document_or_failed_revision_costs_only_itself);

const KEPT_EDIT: &str = "driftgate keep deploy/web; kubectl set image deployment/web app=web:9";

fn an_unreadable_document_or_failed_revision_costs_only_itself(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny frozen=deny");
    // Deeper than driftgate reads, in a key that a later one replaces.
    let deep = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: deep}}\ndata: {}{}\ndata: {{a: b}}",
        "[".repeat(200),
        "]".repeat(200)
    );
    shop.write("deep.yaml", &deep);
    shop.run("helm install web ./web --set-file extra=deep.yaml")
        .ok()
        .says("a part of revision 1 could not be checked: document");
    shop.run("kubectl scale deployment/web --replicas=5").fails_with("denies this edit");
    shop.run("kubectl label configmap/deep a=b").ok().says("allowed unchecked");
    shop.run("driftgate status web")
        .exits(2)
        .says("No drift in the 7 owned objects that could be read")
        .says("document");
    shop.run(&format!(
        "{KEPT_EDIT}; helm upgrade web ./web --reuse-values; helm rollback web; helm upgrade web ./web --reset-values"
    ))
    .ok();
    assert_eq!(shop.container("/image"), "web:9");

    shop.run(&format!("helm upgrade web ./web {INVALID}")).fails_with("must be greater");
    shop.run(r#"kubectl patch secret/sh.helm.release.v1.web.v5 -p '{"stringData":{"release":"junk"}}'"#).ok();
    shop.run("kubectl scale widget/web --replicas=5").fails_with("denies this edit");
    shop.run("driftgate status web").exits(1).says("it is kept").lacks("unknown");
}

#[test]
fn a_kind_that_cannot_be_listed_is_the_only_one_that_is_unknown() {
    let sandbox = fixture::start("policy: {frozen: deny}");
    let shop = Shop::on(&sandbox, Helm::V4, "");
    shop.run(&format!("helm install web ./web; {KEPT_EDIT}")).ok();

    // Another Widget is stored in a second version, and then its conversion webhook is down.
    let crd = |operations: Value| {
        shop.run(&format!("kubectl patch crd/widgets.example.com --type=json -p '{operations}'")).ok()
    };
    let stores = |index: usize, stores: bool| json!({"op": "replace", "path": format!("/spec/versions/{index}/storage"), "value": stores});
    crd(
        json!([{"op": "copy", "from": "/spec/versions/0", "path": "/spec/versions/1"}, {"op": "replace", "path": "/spec/versions/1/name", "value": "v1beta1"}, stores(0, false)]),
    );
    let other = "kubectl delete widget/other --ignore-not-found; echo '{\"apiVersion\":\"example.com/v1beta1\",\"kind\":\"Widget\",\"metadata\":{\"name\":\"other\"}}' | kubectl create -f -";
    eventually("the version is served", || shop.run(other).code == 0);
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": format!("https://127.0.0.1:{}/", free_port())}});
    crd(
        json!([stores(0, true), stores(1, false), {"op": "replace", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": webhook}}]),
    );
    eventually("the list fails", || shop.run("kubectl get widgets.v1.example.com --request-timeout=2s").code != 0);

    shop.run("helm upgrade web ./web --set replicas=2")
        .ok()
        .says("is kept at web:9")
        .says("kind Widget could not be checked");
    assert_eq!([shop.container("/image"), shop.field("deployment/web", "/spec/replicas")], [json!("web:9"), json!(2)]);
    shop.run("sed -i 's/type: ClusterIP/type: NodePort/' web/templates/web.yaml; helm upgrade web ./web")
        .fails_with("spec.type (ClusterIP -> NodePort) is frozen");
}

#[test]
fn a_full_audit_costs_only_the_resets_and_helm_says_so() {
    let sandbox = fixture::start("");
    let home = sandbox.shell().in_namespace(NAMESPACE);
    let [helm3, helm4] = [Helm::V3, Helm::V4].map(|helm| Shop::on(&sandbox, helm, ""));
    for shop in [&helm3, &helm4] {
        shop.run(&format!(
            r#"helm install web ./web; {KEPT_EDIT}; kubectl patch cm/web -p '{{"data":{{"color":"red"}}}}'"#
        ))
        .ok();
    }
    // With the status that the quota controller would write.
    let full = r#"{"count/driftevents.driftgate.io":"0"}"#;
    home.run(&format!(r#"kubectl create quota full --hard=count/driftevents.driftgate.io=0; kubectl patch quota/full --subresource=status -p '{{"status":{{"hard":{full},"used":{full}}}}}'"#)).ok();
    helm3.scale(2);
    eventually("the quota is in force", || sandbox.replicas()[0].log().contains("exceeded quota"));

    let unsaved = "the edits of configmap/web could not be saved, so they are left to Helm";
    helm3.run("helm upgrade web ./web").ok().says("is reset by Helm").says(unsaved).lacks("to see the lost values");
    let upgrade = helm4.run("helm upgrade web ./web --set replicas=2").fails_with("conflict occurred").says(unsaved);
    upgrade.says("makes Helm fail on a conflict").lacks("is reset").lacks("Kind=Deployment");
    assert_eq!(
        [helm4.container("/image"), helm4.field("deployment/web", "/spec/replicas")],
        [json!("web:9"), json!(2)]
    );
    assert_eq!([&helm3, &helm4].map(|shop| shop.field("cm/web", "/data/color")), ["blue", "red"]);
    helm4.run("helm upgrade web ./web --force-conflicts").ok();

    // What Helm overwrote waits in the queue.
    home.run("kubectl delete quota/full").ok();
    for shop in [&helm3, &helm4] {
        eventually("the lost value is stored", || {
            shop.run("driftgate audit --verdict reset -o yaml").stdout.contains("red")
        });
    }
}

#[test]
fn a_lost_value_of_any_size_is_saved() {
    let sandbox = fixture::start("");
    for (helm, piece) in [(Helm::V3, r#"{"a":"b"},"#), (Helm::V4, r#"<a b="é">"#)] {
        let shop = Shop::on(&sandbox, helm, "");
        // Escaping makes the first twice as large, and the second three times.
        let value = piece.repeat(if helm == Helm::V3 { 100_000 } else { 60_000 });
        shop.write("patch.json", &json!({"data": {"color": value}}).to_string());
        shop.run("helm install web ./web; kubectl patch cm/web --patch-file=patch.json").ok();
        shop.run("helm upgrade web ./web").ok().says("is reset.").lacks("could not");

        let events = shop.run("driftgate audit --verdict reset -o json").ok().json()["events"].take();
        assert_eq!(events.as_array().unwrap().len(), 1);
        let lost: String = serde_json::from_str(events[0]["lostValues"]["data.color"].as_str().unwrap()).unwrap();
        assert!(lost == value);
    }
    let replica = &sandbox.replicas()[0];
    assert!(replica.terminate().success() && !replica.log().contains("DriftEvent"), "{}", replica.log());
}

#[test]
fn reviews_go_on_while_nobody_reads_standard_output_or_error() {
    let sandbox = Sandbox::empty(BINARY);
    sandbox.install(Helm::V4, &project().join("charts/driftgate"), "policy: {mode: deny}").ok();
    let shop = Shop::on(&sandbox, Helm::V4, "");
    // The pipe is full from the start.
    let mut unread = Command::new("bash");
    let script = r#"mkfifo pipe; exec 3<>pipe; head -c 65536 /dev/zero >&3; exec "$0" "$@" >&3 2>&3"#;
    unread.args(["-c", script, BINARY]).current_dir(shop.folder());
    let replica = sandbox.add_replica_with(unread, &["--shutdown-delay=0s"]);
    replica.wait_until_ready();
    sandbox.connect();

    shop.chart("app").template("a", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}");
    shop.run("helm install app ./app").silent();
    let api = fixture::Api::new(&shop);
    for key in 0..300 {
        let patch = json!([{"op": "add", "path": "/data", "value": {format!("key-{key}"): "a"}}]);
        assert!(api.patch("v1", "ConfigMap", &shop.namespace, "app", &patch).unwrap_err().contains("denies this edit"));
    }
    assert!(replica.terminate().success());
    shop.run("driftgate audit --verdict denied").says("300 of 300 events");
}
