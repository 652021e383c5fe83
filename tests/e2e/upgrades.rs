//! The next upgrade sees drift, and does to it what the editor was told.

use sandbox::{Helm, eventually};
use serde_json::json;

use crate::fixture::Shop;

on_both_helms!(
    an_upgrade_and_a_rollback_name_and_reset_edits_with_one_rollout,
    values_that_are_one_whole_come_back_valid,
    an_addition_stays_and_stays_listed,
    a_field_that_the_chart_drops_or_declares_is_reset_too,
    what_is_not_reset_is_predicted_truly,
    reset_all_resets_custom_resources_and_stateful_sets,
    leave_lets_helm_do_what_it_would_alone,
    refuse_stops_the_upgrade_until_drift_is_kept_or_reverted,
    a_deleted_object_comes_back,
    an_edit_that_was_undone_or_adopted_stands_in_the_way_of_no_later_upgrade,
    under_refuse_an_unlocked_edit_is_predicted_to_be_reset,
);

const RED: &str = r#"kubectl patch configmap/web -p '{"data":{"color":"red"}}'"#;
const RED_WIDGET: &str = r#"kubectl patch widget/web --type=merge -p '{"spec":{"color":"red"}}'"#;
const RESETS: &str = "the next helm upgrade resets it";
const CONFLICTS: &str = "the next helm upgrade fails on a conflict";

pub const STATEFUL: &str = "
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  serviceName: db
  selector: {matchLabels: {app: db}}
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}], tolerations: [{key: a, operator: Exists, effect: NoSchedule}]}}
";

fn an_upgrade_and_a_rollback_name_and_reset_edits_with_one_rollout(helm: Helm) {
    let shop = Shop::installed(helm, "");
    let bob = shop.tenant("bob");
    for (command, image) in [("helm upgrade web ./web --set image=web:2", "web:2"), ("helm rollback web 1", "web:1")] {
        bob.scale(5).says(RESETS);
        for edit in ["kubectl set image deployment/web app=web:9", "kubectl set env deployment/web LEVEL=debug", RED] {
            bob.run(edit).ok().says(RESETS);
        }
        let revision = shop.revision();

        let output = shop
            .run(command)
            .ok()
            .says("spec.replicas (5 -> 1), changed by bob at")
            .says(&format!("image (web:9 -> {image}), changed by bob"));
        let output = output.says("env[name=LEVEL], changed by bob").says("data.color, changed by bob").lacks("debug");
        assert_eq!(output.text().matches(", is reset.").count(), 4, "{output}");
        assert_eq!(
            [shop.field("deployment/web", "/spec/replicas"), shop.container("/image"), shop.container("/env/0/value")],
            [json!(1), json!(image), json!("info")]
        );
        assert_eq!(shop.field("configmap/web", "/data/color"), "blue");
        assert_eq!([shop.record("deployment/web"), shop.record("configmap/web")].concat(), [""; 0]);
        assert_eq!(shop.revision(), revision + 1);

        // The lost values were stored before the upgrade went on, so there is nothing to wait for.
        shop.run(&output.after("to see the lost values: ")).ok().says("debug").says("red");
    }
    assert_eq!(shop.audited("reset").len(), 4);
}

fn values_that_are_one_whole_come_back_valid(helm: Helm) {
    let shop = Shop::installed(helm, "");
    let before = (shop.field("service/web", "/spec/ports"), shop.container(""));
    shop.run(r#"kubectl patch service/web --type=json -p '[{"op":"replace","path":"/spec/ports/0/port","value":81}]'"#)
        .ok()
        .says("spec.ports is set by")
        .says(RESETS);
    shop.run(r#"kubectl patch deployment/web --type=json -p '[{"op":"replace","path":"/spec/template/spec/containers/0/env/0","value":{"name":"LEVEL","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}}]'"#).ok().says(RESETS);
    shop.run("helm upgrade web ./web").ok();
    assert_eq!((shop.field("service/web", "/spec/ports"), shop.container("")), before);
    shop.run("driftgate status web").ok();
}

fn an_addition_stays_and_stays_listed(helm: Helm) {
    let shop = Shop::installed(helm, "");
    let warning = shop.run("kubectl set env deployment/web DEBUG=1").ok().says("it stays through upgrades");
    // The server treats a selector as one value, which Helm 4 would conflict on and replace.
    shop.run(r#"kubectl patch service/web -p '{"spec":{"selector":{"track":"a"}}}'"#)
        .ok()
        .says("it stays through upgrades");
    shop.run(r#"kubectl patch widget/web --type=json -p '[{"op":"add","path":"/spec/parts/-","value":{"id":"c"}}]'"#)
        .ok()
        .says("it stays through upgrades");
    shop.run("sed -i 's/weight: 2/weight: 3/' web/templates/web.yaml").ok();
    for _ in 0..2 {
        shop.run("helm upgrade web ./web --set image=web:2")
            .ok()
            .says("env[name=DEBUG], added by alice")
            .says("is not in the chart, and stays");
    }
    assert_eq!(shop.container("/env/2"), json!({"name": "DEBUG", "value": "1"}));
    assert_eq!(shop.field("service/web", "/spec/selector/track"), "a");
    assert_eq!(
        shop.field("widget/web", "/spec/parts"),
        json!([{"id": "a", "weight": 1}, {"id": "b", "weight": 3}, {"id": "c", "weight": 1}])
    );
    shop.expect_record("deployment/web", &["spec.template.spec.containers[name=app].env[name=DEBUG] added alice"]);

    shop.run(&warning.after("to undo it: ")).ok();
    assert_eq!(shop.container("/env/2"), json!(null));
    shop.expect_record("deployment/web", &[]);
}

fn a_field_that_the_chart_drops_or_declares_is_reset_too(helm: Helm) {
    let shop = Shop::installed(helm, "");
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"color":"red","shape":"round","size":"large"}}'"#).ok();
    shop.run("helm upgrade web ./web --set config.color=null --set config.shape=square --set config.size=large").ok();
    assert_eq!(shop.field("configmap/web", "/data"), json!({"shape": "square", "size": "large"}));
    shop.expect_record("configmap/web", &[]);
}

fn what_is_not_reset_is_predicted_truly(helm: Helm) {
    let storage = "
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: '{{ .Release.Namespace }}'}
provisioner: example.com/none
allowVolumeExpansion: true
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: '{{ .Release.Namespace }}'}
spec: {storageClassName: '{{ .Release.Namespace }}', capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /data}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: '{{ .Release.Namespace }}', volumeName: '{{ .Release.Namespace }}', accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";
    let shop = Shop::empty(helm, "");
    shop.chart("web")
        .template("db", STATEFUL)
        .template("storage", storage)
        .template("raw", "apiVersion: v1\nkind: Secret\nmetadata: {name: raw}\ndata: {note: YSBi}");
    shop.run("helm install web ./web; kubectl wait pvc/data --for=jsonpath={.status.phase}=Bound --timeout=60s")
        .silent();

    let grow = r#"kubectl patch pvc/data -p '{"spec":{"resources":{"requests":{"storage":"2Gi"}}}}'"#;
    let cases = [
        (
            r#"kubectl patch secret/web -p '{"stringData":{"note":"by hand"}}'"#,
            "secret/web",
            "/data/note",
            RESETS,
            RESETS,
        ),
        (
            r#"kubectl patch secret/raw -p '{"stringData":{"note":"by hand"}}'"#,
            "secret/raw",
            "/data/note",
            RESETS,
            CONFLICTS,
        ),
        ("kubectl scale statefulset/db --replicas=3", "statefulset/db", "/spec/replicas", RESETS, CONFLICTS),
        (RED_WIDGET, "widget/web", "/spec/color", "it stays until the chart changes that field", CONFLICTS),
        (
            grow,
            "pvc/data",
            "/spec/resources/requests/storage",
            "the next helm upgrade fails, as a volume cannot shrink",
            CONFLICTS,
        ),
    ];
    for (edit, object, pointer, on_helm_3, on_helm_4) in cases {
        let (declared, prediction) =
            (shop.field(object, pointer), if helm == Helm::V3 { on_helm_3 } else { on_helm_4 });
        let warning = shop.run(edit).ok().says(prediction);
        eventually("the edit is recorded", || !shop.record(object).is_empty());
        let edited = shop.field(object, pointer);

        let upgrade = shop.run("helm upgrade web ./web").says("changed by alice").lacks(", is reset.");
        assert_eq!(upgrade.code != 0, prediction.contains("fails"), "{upgrade}");
        assert_eq!(shop.field(object, pointer), if prediction == RESETS { declared } else { edited.clone() });
        if prediction != RESETS {
            shop.run(&warning.after("to keep it: ")).silent();
            shop.run("helm upgrade web ./web").ok().says("is kept");
            assert_eq!(shop.field(object, pointer), edited);
        }
    }
}

fn reset_all_resets_custom_resources_and_stateful_sets(helm: Helm) {
    let shop = Shop::empty(helm, "onUpgrade=reset-all");
    shop.chart("web").template("db", STATEFUL);
    shop.run("helm install web ./web; kubectl scale statefulset/db --replicas=3").ok().says(RESETS);
    shop.run(RED_WIDGET).ok().says(RESETS);
    shop.expect_record("statefulset/db", &["spec.replicas changed alice"]);
    shop.run("helm upgrade web ./web").ok().says("spec.color, changed by alice");
    assert_eq!(
        [shop.field("widget/web", "/spec/color"), shop.field("statefulset/db", "/spec/replicas")],
        [json!("blue"), json!(1)]
    );
    shop.expect_record("widget/web", &[]);
}

#[test]
fn reset_all_resets_what_helm_3_skips_only_for_a_user_who_could() {
    let shop = Shop::empty(Helm::V3, "onUpgrade=reset-all");
    // With Helm's own metadata in the manifest, its patch is empty and it sends no request.
    let widget = "
apiVersion: example.com/v1
kind: Widget
metadata:
  name: web
  labels: {app.kubernetes.io/managed-by: Helm}
  annotations: {meta.helm.sh/release-name: app, meta.helm.sh/release-namespace: {{ .Release.Namespace }} }
spec: {color: blue}";
    shop.chart("app").template("widget", widget);
    shop.run("kubectl create role records --verb='*' --resource=secrets; kubectl create role look --verb=get --resource=widgets").ok();
    shop.run("for role in records look; do kubectl create rolebinding $role --role=$role --user=carol; done; helm install app ./app").silent();
    shop.run(RED_WIDGET).ok();
    shop.as_user("carol").run("helm upgrade app ./app").ok().says("is not reset by driftgate");
    assert_eq!(shop.field("widget/web", "/spec/color"), "red");
    shop.run("helm upgrade app ./app").ok().says(", is reset.");
    assert_eq!((shop.field("widget/web", "/spec/color"), shop.record("widget/web")), (json!("blue"), Vec::new()));
}

fn leave_lets_helm_do_what_it_would_alone(helm: Helm) {
    let shop = Shop::installed(helm, "onUpgrade=leave");
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"size":null}}'"#).ok().says(RESETS);
    let warning = shop.scale(5);
    let upgrade = shop.run("helm upgrade web ./web").says("spec.replicas (5 -> 1), changed by alice");
    assert_eq!(shop.field("configmap/web", "/data/size"), "small");
    if helm == Helm::V3 {
        warning.says(RESETS);
        upgrade.ok();
        assert_eq!(shop.field("deployment/web", "/spec/replicas"), 1);
    } else {
        warning.says(CONFLICTS);
        upgrade.fails_with("conflict with");
    }
}

fn refuse_stops_the_upgrade_until_drift_is_kept_or_reverted(helm: Helm) {
    let shop = Shop::installed(helm, "onUpgrade=refuse");
    let upgrade = "helm upgrade web ./web --set image=web:2";
    for way_out in ["to undo it: ", "to keep it: "] {
        shop.scale(5).says("the next helm upgrade is refused until it is kept or reverted");
        let (history, version) =
            (shop.run("helm history web").stdout, shop.field("configmap/web", "/metadata/resourceVersion"));
        let refusal = shop
            .run(&format!("{upgrade} --set config.color=red"))
            .fails_with("is neither kept nor reverted, so policy rule settled refuses this upgrade");
        assert_eq!(
            (shop.run("helm history web").stdout, shop.field("configmap/web", "/metadata/resourceVersion")),
            (history, version)
        );
        shop.run(&refusal.after(way_out)).ok();
        shop.run(upgrade).ok();
    }
    assert_eq!(shop.field("deployment/web", "/spec/replicas"), 5);

    // A rollback is the way out of trouble, so it resets instead.
    shop.run(RED).ok();
    shop.run("helm rollback web").ok().says("data.color, changed by alice");
    assert_eq!(shop.field("configmap/web", "/data/color"), "blue");
}

fn a_deleted_object_comes_back(helm: Helm) {
    let shop = Shop::installed(helm, "");
    shop.run("kubectl delete configmap/web").ok().says("the next helm upgrade brings it back");
    shop.run("helm upgrade web ./web; kubectl get configmap/web").silent();
    for object in ["configmap/web".into(), format!("clusterrole/{}-web", shop.namespace)] {
        let warning = shop.run(&format!("kubectl delete {object}")).ok();
        shop.run(&warning.after("to bring it back now: ")).ok().says("recreated");
    }
    shop.run("driftgate status web; helm upgrade web ./web --set config.color=red").silent();
}

fn an_edit_that_was_undone_or_adopted_stands_in_the_way_of_no_later_upgrade(helm: Helm) {
    let shop = Shop::installed(helm, "");
    let set = |image: &str| format!("kubectl set image deployment/web app={image}");
    let upgrade = |image: &str| format!("helm upgrade web ./web --set image={image}");
    for (declared, undo) in
        [("web:2", set("web:1")), ("web:3", "kubectl rollout undo deployment/web".into()), ("web:4", upgrade("web:9"))]
    {
        shop.rollouts();
        shop.run(&set("web:9")).ok().says(RESETS);
        shop.rollouts();
        shop.run(&format!("{undo}; driftgate status web; {}", upgrade(declared))).silent();
        assert_eq!(shop.container("/image"), declared);
    }
    shop.scale(5);
    shop.run("kubectl scale deployment/web --replicas=1").silent();
    shop.expect_record("deployment/web", &[]);
    shop.run("helm upgrade web ./web --set replicas=2").silent();
    assert_eq!(shop.field("deployment/web", "/spec/replicas"), 2);
}

fn under_refuse_an_unlocked_edit_is_predicted_to_be_reset(helm: Helm) {
    let shop = Shop::installed(helm, "onUpgrade=refuse");
    shop.run(&format!("driftgate unlock configmap/web; {RED}")).ok().says(RESETS);
    shop.run("driftgate status web").exits(1).says(RESETS);
    shop.run("helm upgrade web ./web").ok().says("is reset");
    assert_eq!(shop.field("configmap/web", "/data/color"), "blue");
}
