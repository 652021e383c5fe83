//! Releases that are months old, steps that take hours, and what Helm does after a failure.

use std::time::Duration;

use sandbox::{Helm, Output, Process, eventually};
use serde_json::json;

use crate::{
    fixture::{MONTHS, Shop},
    helm_writes::{EXTRA, INVALID},
    mirror::Mirror,
};

on_both_helms!(
    an_old_release_can_be_uninstalled_also_at_a_second_try,
    an_upgrade_goes_on_after_a_hook_that_ran_for_hours,
    a_failed_upgrade_cleans_up_an_object_that_had_been_missing,
    revert_after_a_failed_upgrade_goes_back_to_the_last_good_revision,
    an_object_may_also_be_a_hook,
);

fn hook(event: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: slow, annotations: {{helm.sh/hook: {event}}}}}, spec: {{containers: [{{name: a, image: a}}]}}}}"
    )
}

/// Runs Helm, and ends its hook with `phase` once two hours have gone by.
fn after_a_slow_hook(shop: &Shop, command: &str, phase: &str) -> Output {
    eventually("pods can be created", || shop.run("kubectl get serviceaccount default").code == 0);
    let helm = Process::spawn(&mut shop.command(&format!("exec {command}")), &shop.folder().join("helm"));
    eventually("the hook is waiting", || shop.run("kubectl get pod/slow").code == 0);
    shop.age("web", Duration::from_hours(2));
    // Through the shell, which sees whether a call fails open until Helm has ended.
    let ended = shop.run(&format!(
        r#"kubectl patch pod/slow --subresource=status -p '{{"status":{{"phase":"{phase}"}}}}'
           until grep -q 'State:.Z' /proc/{}/status; do sleep 0.05; done; kubectl delete pod/slow; cat helm.err helm.out"#,
        helm.id
    ));
    assert_eq!(helm.exit_status().unwrap().success(), phase == "Succeeded", "{ended}");
    ended
}

fn an_old_release_can_be_uninstalled_also_at_a_second_try(helm: Helm) {
    for labels in ["mode=deny", ""] {
        Shop::aged(helm, labels).run("helm uninstall web").silent();
    }
    let shop = Shop::empty(helm, "mode=deny");
    shop.chart("web").template("hook", &hook("pre-delete"));
    shop.run("helm install web ./web").silent();
    shop.age("web", MONTHS);
    after_a_slow_hook(&shop, "helm uninstall web", "Failed").silent();
    shop.run("helm status web").says("uninstalling");
    shop.run("driftgate doctor").says(&format!("{}/web is stuck in uninstalling for 2h", shop.namespace));
    shop.run("kubectl scale deployment/web --replicas=5").fails_with("denies this edit");
    after_a_slow_hook(&shop, "helm uninstall web", "Succeeded").silent();
    shop.run("kubectl get deployment/web").fails_with("NotFound");
}

fn an_upgrade_goes_on_after_a_hook_that_ran_for_hours(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny onUpgrade=reset-all");
    // With this, Helm's write has an image that no manifest declares.
    let _mirror = Mirror::register(&shop, "before-driftgate");
    shop.write("extra.yaml", EXTRA);
    shop.chart("web").template("hook", &hook("pre-upgrade"));
    shop.run("helm install web ./web --set-file extra=extra.yaml").silent();
    shop.run(r#"driftgate keep cm/web; kubectl patch cm/web -p '{"data":{"color":"red"}}'"#).ok();
    shop.run(r#"driftgate unlock widget/web; kubectl patch widget/web --type=merge -p '{"spec":{"color":"red"}}'"#)
        .ok();

    after_a_slow_hook(&shop, "helm upgrade web ./web --set image=web:2 --set config.size=large", "Succeeded")
        .says("is kept");
    assert_eq!(shop.field("configmap/web", "/data"), json!({"color": "red", "size": "large"}));
    assert_eq!(
        [shop.container("/image"), shop.field("widget/web", "/spec/color")],
        ["mirror.example.com/web:2", "blue"]
    );
    shop.run("kubectl get configmap/extra").fails_with("NotFound");
}

fn a_failed_upgrade_cleans_up_an_object_that_had_been_missing(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    // No pod ever runs here, so only a Deployment of none becomes ready.
    shop.run("helm install web ./web --set-string replicas=0").silent();
    shop.age("web", MONTHS);
    let atomic = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };
    shop.unseen("kubectl delete configmap/web");
    shop.run(&format!("helm upgrade web ./web {INVALID} --cleanup-on-fail {atomic} --timeout=30s"))
        .fails_with("rolled back")
        .lacks("driftgate:");

    // That excuses no other delete: neither of an older object, nor a later one.
    shop.age("web", MONTHS);
    shop.unseen("kubectl delete configmap/web");
    shop.run(&format!("helm upgrade web ./web {INVALID}")).fails_with("must be greater");
    shop.run("kubectl delete service/web").fails_with("denies this delete");
    shop.age("web", Duration::from_hours(1));
    shop.run("kubectl delete configmap/web").fails_with("denies this delete");

    shop.unseen("kubectl delete secret/web");
    shop.run("helm rollback web 2 --cleanup-on-fail").fails_with("must be greater").lacks("driftgate:");
    shop.run("kubectl get secret/web").fails_with("NotFound");
}

fn revert_after_a_failed_upgrade_goes_back_to_the_last_good_revision(helm: Helm) {
    let shop = Shop::installed(helm, "");
    shop.run(&format!("helm upgrade web ./web {INVALID} --set config.color=broken --set config.shape=broken"))
        .fails_with("must be greater");
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"color":"hotfix","shape":"hotfix"}}'"#).ok();
    shop.run("driftgate diff web").exits(1).says("-  color: blue").lacks("broken");
    shop.run("driftgate revert web; driftgate status web").ok();
    assert_eq!(shop.field("configmap/web", "/data"), json!({"color": "blue", "size": "small"}));

    // Going back by hand leaves no claim to conflict with either.
    shop.run(
        r#"for color in hotfix blue; do kubectl patch configmap/web -p "{\"data\":{\"color\":\"$color\"}}"; done"#,
    )
    .ok();
    shop.run("helm upgrade web ./web --set config.color=fixed").silent();
}

fn an_object_may_also_be_a_hook(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    let hook = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, annotations: {helm.sh/hook: 'pre-upgrade,pre-delete', helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}}}";
    shop.chart("web").template("hook", hook);
    shop.run("helm install web ./web; helm upgrade web ./web; helm uninstall web").silent();
}

#[test]
fn helm_3_may_recreate_pods() {
    let shop = Shop::empty(Helm::V3, "mode=deny");
    eventually("pods can be created", || shop.run("kubectl get serviceaccount default").code == 0);
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}";
    shop.chart("web").template("pod", pod);
    shop.run("helm install web ./web; helm upgrade web ./web --recreate-pods").silent();
    shop.run("kubectl get pod/bare").fails_with("NotFound");
}
