//! An upgrade that moves an address, a volume or a password is caught before it touches anything.

use sandbox::{Helm, project};
use serde_json::json;

use crate::fixture::{Shop, cluster};

on_both_helms!(
    a_default_that_moved_is_named_or_refused_once,
    a_regenerated_password_is_caught_and_can_be_kept,
    undoing_a_service_type_that_was_changed_by_hand_is_caught,
    only_an_upgrade_from_a_deployed_revision_is_ever_refused,
    history_outlives_history_max,
);

const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: app}\nspec:\n  ports: [{port: 80}]\n";

fn with_cluster_charts(helm: Helm, labels: &str) -> Shop {
    let shop = Shop::empty(helm, labels);
    shop.run(&format!(
        "cp -r '{}'/cluster-* . && helm install k8s ./cluster-0.12",
        project().join("tests/charts").display()
    ))
    .silent();
    shop
}

fn a_default_that_moved_is_named_or_refused_once(helm: Helm) {
    let upgrade = "helm upgrade k8s ./cluster-0.15 --set agents=5";
    let names_it = |output: sandbox::Output| {
        let output = output
            .says("spec.firstAddress (127.240.255.5 -> 127.255.255.5) is frozen")
            .says("spec.loadBalancerIP (127.240.0.1 -> 127.255.0.1) is frozen");
        output.says("the chart moved from cluster-0.12.0 to cluster-0.15.0, and with it the default of masters.firstAddress").says("the default of api.address")
    };
    let warned = with_cluster_charts(helm, "");
    warned.run("helm upgrade k8s ./cluster-0.12 --set agents=5").silent();
    names_it(warned.run(upgrade).ok());
    assert_eq!(warned.audited("frozen").len(), 2);
    with_cluster_charts(helm, "frozen=off").run(upgrade).silent();

    let shop = with_cluster_charts(helm, "frozen=deny");
    let state = || shop.run("helm history k8s; kubectl get widgets,services -o yaml").ok().stdout;
    let before = state();
    let refusal = names_it(shop.run(upgrade).fails_with("nothing was changed"));
    assert_eq!(state(), before);
    shop.run(&format!("{upgrade} {}", refusal.after("add to the same command: "))).ok();
    assert_eq!((shop.field("widget/k8s", "/spec/size"), shop.audited("overridden").len()), (json!(5), 2));

    let back = "helm upgrade k8s ./cluster-0.12";
    shop.run(&format!("{back} --labels driftgate.io/unfreeze=2")).fails_with("--labels driftgate.io/unfreeze=3");
    shop.run(&format!("driftgate unlock namespace/{}; {back}", shop.namespace)).ok().says("is frozen");
    assert_eq!(shop.audited("overridden").len(), 4);
}

#[test]
fn dropped_values_a_renamed_claim_and_a_removed_crd_are_caught() {
    let shop = Shop::empty(Helm::V4, "frozen=deny");
    let objects = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Values.claim }} }
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers: [{name: app, image: app}]
      volumes: [{name: {{ .Values.volume }}, persistentVolumeClaim: {claimName: {{ .Values.claim }} }}]
{{- if .Values.crd }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.{{ .Release.Namespace }}.example.com}
spec:
  group: {{ .Release.Namespace }}.example.com
  scope: Namespaced
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
{{- end }}";
    shop.chart("app")
        .values("{type: ClusterIP, claim: data, volume: data, crd: true}")
        .template("service", &format!("{SERVICE}  type: {{{{ .Values.type }}}}"))
        .template("rest", objects);
    shop.run("helm install app ./app --set type=LoadBalancer").silent();

    shop.run("helm upgrade app ./app --set other=1")
        .fails_with("spec.type (LoadBalancer -> ClusterIP) is frozen")
        .says("your values changed: type is no longer set");
    let upgrade = "helm upgrade app ./app --reset-then-reuse-values --set";
    let renamed = shop
        .run(&format!("{upgrade} claim=store"))
        .fails_with("persistentvolumeclaim/data of")
        .says("claimName (data -> store) is frozen")
        .says("your values changed at claim");
    assert!(renamed.text().find("deletes it") < renamed.text().find("changes it"), "the worst comes first: {renamed}");
    shop.run(&format!("{upgrade} crd=false"))
        .fails_with("customresourcedefinition.apiextensions.k8s.io/gadgets")
        .says("this upgrade deletes it");
    shop.run(&format!("{upgrade} volume=renamed")).silent();
    shop.run(&format!("driftgate unlock service/app; {upgrade} type=NodePort"))
        .ok()
        .says("spec.type (LoadBalancer -> NodePort) is frozen");
}

fn a_regenerated_password_is_caught_and_can_be_kept(helm: Helm) {
    let shop = Shop::empty(helm, "frozen=deny");
    shop.chart("app").template(
        "secret",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\nstringData: {password: p{{ randAlphaNum 16 }} }",
    );
    shop.run("helm install app ./app").silent();
    let password = shop.field("secret/app", "/data/password");
    let refusal = shop
        .run("helm upgrade app ./app")
        .fails_with("data.password is frozen")
        .says("the chart regenerates this value")
        .lacks(password.as_str().unwrap());
    shop.run(&refusal.after("to keep it: ")).silent();
    shop.run("helm upgrade app ./app; helm upgrade app ./app").ok().says("data.password is kept").lacks("frozen");
    assert_eq!(shop.field("secret/app", "/data/password"), password);
}

fn undoing_a_service_type_that_was_changed_by_hand_is_caught(helm: Helm) {
    let shop = Shop::installed(helm, "frozen=deny");
    shop.run(r#"kubectl patch service/web -p '{"spec":{"type":"NodePort"}}'"#)
        .ok()
        .says("spec.type (ClusterIP -> NodePort)")
        .says("the next helm upgrade is refused");
    let ports = shop.field("service/web", "/spec/ports");
    let refusal = shop
        .run("helm upgrade web ./web")
        .fails_with("spec.type (NodePort -> ClusterIP) is frozen")
        .says("it undoes an edit, changed by alice");
    shop.run(&refusal.after("to keep it: ")).silent();
    shop.run("helm upgrade web ./web").ok().lacks("frozen");
    assert_eq!(
        (shop.field("service/web", "/spec/type"), shop.field("service/web", "/spec/ports")),
        (json!("NodePort"), ports)
    );
}

#[test]
fn what_the_user_supplied_on_purpose_is_silent() {
    let shop = with_cluster_charts(Helm::V4, "frozen=deny");
    shop.run("helm upgrade k8s ./cluster-0.12 --set masters.firstAddress=127.1.1.1").silent();
    shop.run("helm upgrade k8s ./cluster-0.12 --reuse-values --set api.address=127.1.1.2")
        .fails_with("your values changed at api.address");

    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: app}\nstringData: {password: {{ .Values.password }}, url: 'db://app:{{ .Values.password }}@db' }";
    shop.chart("app").template("secret", secret);
    shop.run("helm install app ./app --set password=first; helm upgrade app ./app --set password=second").silent();
}

fn only_an_upgrade_from_a_deployed_revision_is_ever_refused(helm: Helm) {
    let shop = with_cluster_charts(helm, "frozen=deny");
    shop.run("helm upgrade k8s ./cluster-0.15 --labels driftgate.io/unfreeze=2").ok();
    shop.run("helm rollback k8s 1; helm uninstall k8s").silent();
    shop.run("helm install k8s ./cluster-0.12 --set agents=many").fails_with("spec.size");
    shop.run("helm upgrade k8s ./cluster-0.15 --set agents=1").silent();
}

#[test]
fn freeze_and_thaw_change_the_frozen_set() {
    let shop = with_cluster_charts(Helm::V4, "frozen=deny paths=custom");
    shop.run("helm upgrade k8s ./cluster-0.12 --set api.address=127.1.1.2; helm install web ./web").silent();
    let appear = "helm upgrade web ./web --set config.region=west";
    shop.run(appear).fails_with("data.region is frozen");
    shop.run(&format!("{appear} --labels driftgate.io/unfreeze=2; helm upgrade web ./web --reset-values"))
        .fails_with("unfreeze=3");
}

fn history_outlives_history_max(helm: Helm) {
    let shop = Shop::empty(helm, "frozen=off");
    shop.run(&format!("cp -r '{}'/cluster-* .", project().join("tests/charts").display())).ok();
    shop.tenant("bob").run("helm install k8s ./cluster-0.12").silent();
    shop.run("for n in 1 2 3 4; do helm upgrade k8s ./cluster-0.15 --history-max 2; done").silent();
    shop.run("driftgate history k8s").ok().says("First installed from chart cluster-0.12.0 by bob at");
    let revisions = shop.run("driftgate history k8s -o json").ok().json()["revisions"].take();
    let summary: Vec<_> = revisions
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {} {} {}", row["revision"], row["status"], row["chart"], row["by"]))
        .collect();
    assert_eq!(summary, [r#"4 "superseded" "cluster-0.15.0" "alice""#, r#"5 "deployed" "cluster-0.15.0" "alice""#]);
}

#[test]
fn many_findings_fit_the_limits_on_warnings() {
    let shop = Shop::empty(Helm::V4, "");
    let config = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app}\ndata:\n{{- range until 200 }}\n  host{{ . }}: 127.{{ $.Chart.Version | trunc 1 }}.0.{{ . }}\n{{- end }}";
    shop.chart("app").template("config", config);
    shop.run("helm install app ./app").silent();
    shop.chart("app").version("2.0.0");
    let output = shop.run("helm upgrade app ./app").ok().says("more; driftgate status and driftgate audit list them.");
    assert!(output.stderr.matches("the chart moved from app-1.0.0 to app-2.0.0.").count() >= 10, "{output}");
    assert_eq!(cluster().replicas()[0].metric(r#"driftgate_faults_total{cause="panic"}"#), 0.0);
}
