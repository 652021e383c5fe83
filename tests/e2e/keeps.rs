//! Keeps hold against Helm and controllers; overrides need the right to set them.

use sandbox::{Helm, eventually};
use serde_json::json;

use crate::{fixture::Shop, helm_writes::force};

on_both_helms!(
    a_keep_holds_through_every_kind_of_upgrade_without_a_rollout,
    a_keep_holds_when_the_chart_drops_or_newly_declares_the_field,
    a_keep_covers_drift_that_driftgate_never_saw,
    a_keep_on_replicas_follows_an_autoscaler,
    keep_all_only_ensures_that_the_object_exists,
    a_keep_in_the_chart_works_and_a_users_wider_one_survives,
    a_keep_holds_many_fields_past_the_size_of_the_record,
    a_keep_never_leaves_half_of_a_value_behind,
    no_keep_holds_the_loss_of_the_ownership_annotations,
);

const IMAGE: &str = "spec.template.spec.containers[name=app].image";

fn a_keep_holds_through_every_kind_of_upgrade_without_a_rollout(helm: Helm) {
    let shop = Shop::installed(helm, "");
    for edit in [
        "kubectl set image deployment/web app=web:9",
        "kubectl set env deployment/web LEVEL-",
        r#"kubectl patch service/web --type=json -p '[{"op":"replace","path":"/spec/ports/0/port","value":81}]'"#,
    ] {
        shop.run(&shop.run(edit).ok().after("to keep it: ")).silent();
    }
    assert_eq!(shop.field("deployment/web", "/metadata/labels/driftgate.io~1kept"), "true");
    let (rollouts, container) = (shop.rollouts(), shop.container(""));

    let forced_apply = if helm == Helm::V4 { "--force-conflicts" } else { "" };
    for (flags, wanted) in [
        ("", "web:1"),
        (forced_apply, "web:1"),
        ("--set image=web:2 --set replicas=2", "web:2"),
        (&format!("{} --set image=web:3", force(helm)), "web:3"),
    ] {
        shop.run(&format!("helm upgrade web ./web {flags}"))
            .ok()
            .says(&format!("is kept at web:9; the manifest wants {wanted}."));
        assert_eq!((shop.rollouts(), shop.container("")), (rollouts, container.clone()), "{flags}");
        assert_eq!(
            shop.field("service/web", "/spec/ports")
                .as_array()
                .unwrap()
                .iter()
                .map(|port| &port["port"])
                .collect::<Vec<_>>(),
            [81]
        );
        assert_eq!(shop.field("deployment/web", "/spec/replicas"), if flags.contains("replicas") { 2 } else { 1 });
    }
    shop.run("driftgate status web").exits(1).says("it is kept; the declared value moved");

    let warning = shop.run("kubectl set image deployment/web app=web:10").ok().says("it is kept.");
    shop.run(&warning.after("to stop keeping it: ")).ok().says("is no longer kept; the next helm upgrade resets it");
    shop.run("helm upgrade web ./web").ok().says("env[name=LEVEL], removed by alice");
    assert_eq!(shop.container("/env/0/name"), "REGION");
    shop.run("driftgate unkeep deploy/web").ok();
    assert_eq!(shop.container("/image"), "web:3");
    assert_eq!(shop.field("deployment/web", "/metadata/labels/driftgate.io~1kept"), json!(null));
}

fn a_keep_holds_when_the_chart_drops_or_newly_declares_the_field(helm: Helm) {
    let shop = Shop::installed(helm, "");
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"color":"red","shape":"round"}}'; driftgate keep cm/web"#)
        .ok();
    for (flags, size) in [
        ("--set config.color=null --set config.shape=square", "small"),
        ("--set config.color=green --set config.size=large", "large"),
        ("--set config.color=null", "small"),
    ] {
        shop.run(&format!("helm upgrade web ./web {flags}")).ok();
        assert_eq!(
            shop.field("configmap/web", "/data"),
            json!({"color": "red", "shape": "round", "size": size}),
            "{flags}"
        );
    }
}

fn a_keep_covers_drift_that_driftgate_never_saw(helm: Helm) {
    let shop = Shop::installed(helm, "");
    shop.unseen("kubectl set image deployment/web app=web:9");
    shop.run("kubectl annotate deployment/web driftgate.io/keep=edits").silent();
    shop.unseen("kubectl set env deployment/web LEVEL=debug");
    for replicas in [2, 3] {
        shop.run(&format!("helm upgrade web ./web --set replicas={replicas}")).ok().says("is kept at web:9");
        assert_eq!(
            [shop.container("/image"), shop.container("/env/0/value"), shop.field("deployment/web", "/spec/replicas")],
            [json!("web:9"), json!("debug"), json!(replicas)]
        );
    }
}

fn a_keep_on_replicas_follows_an_autoscaler(helm: Helm) {
    let shop = Shop::installed(helm, "mode=deny");
    shop.run("driftgate keep deploy/web spec.replicas").ok();
    for count in [3, 4] {
        shop.run(&format!("kubectl autoscale deployment/web --min={count} --max=9")).ok();
        eventually("the autoscaler scales", || shop.field("deployment/web", "/spec/replicas") == count);
        shop.run(&format!("kubectl delete hpa/web; helm upgrade web ./web --set image=web:{count}"))
            .ok()
            .says(&format!("spec.replicas is kept at {count}; the manifest wants 1."));
        assert_eq!(shop.field("deployment/web", "/spec/replicas"), count);
    }
    shop.run("driftgate status web").ok();
}

fn keep_all_only_ensures_that_the_object_exists(helm: Helm) {
    let shop = Shop::installed(helm, "");
    shop.run("driftgate keep configmap/web all; helm upgrade web ./web --set config.color=red --set config.size=null --set config.shape=round").ok().says("data.color is kept");
    assert_eq!(shop.field("configmap/web", "/data"), json!({"color": "blue", "size": "small"}));
    shop.run("helm uninstall web; kubectl get configmap/web").fails_with("NotFound");
}

fn a_keep_in_the_chart_works_and_a_users_wider_one_survives(helm: Helm) {
    let shop = Shop::empty(helm, "");
    shop.chart("app").template("a", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, annotations: {driftgate.io/keep: data.a}}\ndata: {a: chart, b: chart}");
    shop.run("helm install app ./app").silent();
    shop.unseen(r#"kubectl patch configmap/app -p '{"data":{"a":"unseen"}}'"#);
    shop.run("helm upgrade app ./app").ok().says("is kept");
    shop.run(&shop.run(r#"kubectl patch configmap/app -p '{"data":{"b":"mine"}}'"#).ok().after("to keep it: "))
        .silent();
    shop.run("helm upgrade app ./app; helm upgrade app ./app").ok();
    assert_eq!(shop.field("configmap/app", "/data"), json!({"a": "unseen", "b": "mine"}));
}

fn a_keep_holds_many_fields_past_the_size_of_the_record(helm: Helm) {
    let shop = Shop::empty(helm, "");
    let data = |value: &str| (0..1500).map(|n| (format!("key-{n}"), json!(value))).collect::<serde_json::Map<_, _>>();
    shop.write("values.json", &json!({"config": data("chart")}).to_string());
    shop.write("patch.json", &json!({"data": data("mine")}).to_string());
    shop.run(
        "helm install web ./web -f values.json; driftgate keep cm/web; kubectl patch cm/web --patch-file=patch.json",
    )
    .ok()
    .says("more; driftgate status");
    shop.run("helm upgrade web ./web; helm upgrade web ./web").ok().lacks("unchecked");
    assert_eq!(
        shop.field("configmap/web", "/data").as_object().unwrap().values().filter(|value| *value == "mine").count(),
        1500
    );
}

fn a_keep_never_leaves_half_of_a_value_behind(helm: Helm) {
    let shop = Shop::empty(helm, "");
    let objects = "
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec: {containers: [{name: app, image: app {{- if .Release.IsInstall }}, livenessProbe: {tcpSocket: {port: 1}} {{- end }} }]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: app}
spec: {minAvailable: 1}";
    shop.chart("app").template("all", objects);
    let slower = r#"[{"op":"add","path":"/spec/template/spec/containers/0/livenessProbe/timeoutSeconds","value":5}]"#;
    shop.run(&format!("helm install app ./app; driftgate keep ds/app; kubectl patch ds/app --type=json -p '{slower}'"))
        .ok();
    shop.run(r#"kubectl patch pdb/app --type=merge -p '{"spec":{"minAvailable":null,"maxUnavailable":2}}'"#)
        .ok()
        .says("resets it");
    shop.run("helm upgrade app ./app").ok().says("timeoutSeconds (5 -> unset), added by alice").says("is lost, as");
    assert_eq!(
        [shop.field("pdb/app", "/spec"), shop.field("ds/app", "/spec/template/spec/containers/0/livenessProbe")],
        [json!({"minAvailable": 1}), json!(null)]
    );
}

#[test]
fn a_keep_holds_against_a_controller_that_restores_declared_values() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    shop.run(&format!("driftgate keep deploy/web '{IMAGE}'; kubectl set image deployment/web app=web:9"))
        .ok()
        .says("it is kept");
    let (flux, rollouts) = (shop.account("flux"), shop.rollouts());
    let correct = "helm template web ./web | awk -v RS='---\n' '/kind: Deployment/' | kubectl apply --server-side --force-conflicts --field-manager=helm-controller -f -";
    for _ in 0..3 {
        flux.run(correct).ok().says("is kept at web:9");
    }
    assert_eq!((shop.container("/image"), shop.rollouts(), shop.audited("held").len()), (json!("web:9"), rollouts, 1));
}

#[test]
fn rollout_undo_neither_drops_a_keep_nor_brings_an_old_one_back() {
    let shop = Shop::installed(Helm::V4, "");
    let keep = || shop.field("deployment/web", "/metadata/annotations/driftgate.io~1keep");
    let step = |command: &str| (shop.rollouts(), shop.run(command).ok());
    // This undo only removes a field, so not even managedFields name kubectl.
    step("kubectl rollout restart deployment/web");
    step("driftgate keep deploy/web spec.paused; kubectl rollout undo deployment/web");
    assert_eq!(keep(), "spec.paused");
    step("driftgate unkeep deploy/web");
    step("kubectl set image deployment/web app=web:2");
    step("driftgate keep deploy/web spec.replicas");
    step("kubectl rollout undo deployment/web");
    assert_eq!((keep(), shop.container("/image")), (json!("spec.replicas"), json!("web:1")));
    step("driftgate unkeep deploy/web");
    step("kubectl rollout undo deployment/web");
    assert_eq!((keep(), shop.container("/image")), (json!(null), json!("web:2")));
}

#[test]
fn the_commands_in_a_denial_let_the_edit_through() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    let edit = "kubectl set env deployment/web DEBUG=1 LEVEL=debug";
    shop.run(&shop.run(edit).fails_with("denies this edit").after("first run: ")).ok();
    shop.tenant("bob").run(edit).ok().says("it is kept");
    shop.run(&shop.run("kubectl delete service/web").fails_with("denies this delete").after("for an hour: ")).silent();
    shop.run("kubectl delete service/web").ok().says("only an unlock lets this delete through");
}

#[test]
fn an_unlock_on_a_namespace_turns_refusals_into_warnings_until_it_ends() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    shop.run(&format!(
        "driftgate unlock ns/{} --for 10s --reason 'incident 7'; kubectl scale deployment/web --replicas=5",
        shop.namespace
    ))
    .ok()
    .says("only an unlock lets this edit through");
    assert_eq!(shop.audited("overridden")[0]["reason"], "incident 7");
    eventually("the unlock ends", || {
        shop.run("kubectl scale deployment/web --replicas=6 --dry-run=server").stderr.contains("denies this edit")
    });
}

#[test]
fn without_the_override_right_no_trick_gets_an_edit_through() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    let (bob, namespace) = (shop.tenant("bob"), &shop.namespace);
    let soon = "driftgate.io/unlock-until=$(date -u -d '1 hour' +%FT%TZ)";
    let no_right = "needs the verb use on overrides.driftgate.io";
    let uid = shop.field("configmap/web", "/metadata/uid");
    let forged = json!({"version": 1, "uid": uid, "fields": [{"path": "data.color", "kind": "changed", "by": "alice", "source": "person"}]});
    let with_edit = |annotations| {
        format!(
            "kubectl patch configmap/web -p '{}'",
            json!({"metadata": {"annotations": annotations}, "data": {"color": "red"}})
        )
    };
    for (trick, reason) in [
        ("kubectl annotate configmap/web driftgate.io/keep=all".into(), no_right),
        (format!("kubectl annotate configmap/web {soon}"), no_right),
        (format!("kubectl annotate namespace/{namespace} {soon}"), no_right),
        (with_edit(json!({"driftgate.io/keep": "data"})), no_right),
        (with_edit(json!({"driftgate.io/drift": forged.to_string()})), "denies this edit"),
        (with_edit(json!({"meta.helm.sh/release-name": "other"})) + " --field-manager=helm", "denies this edit"),
        (with_edit(json!({"meta.helm.sh/release-name": "a-"})) + " --field-manager=helm", "denies this edit"),
        ("kubectl label configmap/web tier=scratch".into(), no_right),
        (format!("kubectl label namespace/{namespace} mode-"), no_right),
        (format!("kubectl label --overwrite namespace/{namespace} mode=off"), no_right),
    ] {
        bob.run(&trick).fails_with(reason);
    }
    shop.account("operator")
        .run("kubectl label configmap/web tier=scratch --field-manager=operator")
        .fails_with(no_right);
    bob.run(&format!("kubectl label configmap/web driftgate.io/kept=true; kubectl label namespace/{namespace} team=a"))
        .silent();
    bob.run(&with_edit(json!({}))).fails_with("denies this edit");

    shop.run("kubectl create rolebinding override --clusterrole=driftgate-override --user=bob").ok();
    eventually("the right is granted", || bob.run(&with_edit(json!({"driftgate.io/keep": "data"}))).code == 0);
}

#[test]
fn where_nothing_refuses_anyone_may_keep() {
    let shop = Shop::installed(Helm::V4, "");
    shop.tenant("bob")
        .run("driftgate keep deploy/web spec.replicas --for 7d --reason load")
        .ok()
        .says("deployment/web keeps spec.replicas until");
}

#[test]
fn a_tenants_forged_record_changes_nothing_elsewhere() {
    let (victim, own) = (Shop::installed(Helm::V3, "onUpgrade=reset-all"), Shop::empty(Helm::V3, ""));
    victim.run(r#"kubectl patch widget/web --type=merge -p '{"spec":{"color":"red"}}'"#).ok();
    let before = victim.get("widget/web");
    let manifest = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: web}\nspec: {color: black, size: 9}";
    own.write(
        "release.json",
        &json!({"name": "web", "namespace": victim.namespace, "manifest": manifest, "apply_method": "ssa"}).to_string(),
    );
    own.tenant("bob")
        .run(
            r#"name=sh.helm.release.v1.web.v9
               kubectl create secret generic $name --from-literal=release="$(gzip < release.json | base64 -w0)" --dry-run=client -o yaml |
                 kubectl label --local -f - -o yaml owner=helm name=web version=9 status=pending-upgrade |
                 kubectl annotate --local -f - -o yaml 'driftgate.io/stamp={"version":1,"by":"alice","origin":{}}' | kubectl create -f -
               kubectl label --overwrite secret/$name status=deployed
               kubectl get secret/$name -o jsonpath='{.metadata.annotations}'"#,
        )
        .silent()
        .says(r#"\"by\":\"bob\""#);
    assert_eq!(victim.get("widget/web"), before);
    victim.run("kubectl scale widget/web --replicas=9").ok().says("spec.size (1 -> 9) is set by");
}

fn no_keep_holds_the_loss_of_the_ownership_annotations(helm: Helm) {
    let shop = Shop::installed(helm, "");
    let strip = "kubectl annotate configmap/web meta.helm.sh/release-name-";
    shop.run(&format!("driftgate keep configmap/web; {strip}")).ok().says("resets it").lacks("to keep it");
    shop.run("helm upgrade web ./web; driftgate status web").ok();
    assert_eq!(shop.field("configmap/web", "/metadata/annotations/meta.helm.sh~1release-name"), "web");
}

#[test]
fn a_keep_that_replaces_another_says_what_it_leaves_out() {
    let shop = Shop::installed(Helm::V4, "");
    let warnings = [shop.scale(5), shop.run("kubectl set image deployment/web app=web:2")];
    let [_, second] = warnings.map(|warning| shop.run(&warning.after("to keep it: ")).ok());
    let second = second.says("spec.replicas (1 -> 5) is no longer kept; the next helm upgrade resets it");
    shop.run(&second.after("to keep it: ")).silent();
    shop.run("helm upgrade web ./web").ok();
    assert_eq!([shop.field("deployment/web", "/spec/replicas"), shop.container("/image")], [json!(5), json!("web:2")]);
}

#[test]
fn in_deny_a_kept_count_may_be_scaled_and_a_refusal_names_only_what_is_not_kept() {
    let shop = Shop::empty(Helm::V4, "mode=deny");
    shop.chart("app").template("db", crate::upgrades::STATEFUL);
    shop.run("helm install app ./app; driftgate keep statefulset/db spec.replicas").silent();
    shop.run("kubectl scale statefulset/db --replicas=2").ok().says("it is kept").lacks("tolerations");
    shop.run(r#"kubectl patch statefulset/db -p '{"spec":{"replicas":3,"minReadySeconds":5}}'"#)
        .fails_with("spec.minReadySeconds")
        .lacks("spec.replicas (");
}

#[test]
fn a_kept_addition_that_the_chart_then_declares_stays_one_edit() {
    let shop = Shop::installed(Helm::V4, "");
    let side = r#"{"spec":{"template":{"spec":{"containers":[{"name":"side","image":"side:hand"}]}}}}"#;
    shop.run(&format!("kubectl patch deployment/web -p '{side}'; driftgate keep deployment/web")).ok();
    shop.run("sed -i 's/^      containers:/&\\n        - {name: side, image: side:chart}/' web/templates/web.yaml")
        .ok();
    shop.run("helm upgrade web ./web").ok().says("is kept at side:hand");
    shop.expect_record("deployment/web", &["spec.template.spec.containers[name=side] changed alice"]);
}
