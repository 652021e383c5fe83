//! In `deny`, nothing that Helm or Kubernetes does is refused or warned about.

use sandbox::{Helm, Process, eventually};

use crate::fixture::{MONTHS, Shop};

on_both_helms!(
    a_release_goes_through_its_whole_life,
    failed_upgrades_roll_back_and_clean_up,
    another_release_takes_ownership,
    hooks_and_the_releases_own_accounts_may_write,
    a_stuck_release_is_still_guarded_and_can_be_repaired,
);

pub fn force(helm: Helm) -> &'static str {
    if helm == Helm::V3 { "--force" } else { "--force-replace --server-side=false" }
}

pub const EXTRA: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: extra}";
/// Helm writes Services after ConfigMaps and Deployments after Services, so this fails half way.
pub const INVALID: &str = "--set replicas=-1";

fn a_release_goes_through_its_whole_life(helm: Helm) {
    let shop = Shop::aged(helm, "mode=deny");
    shop.write("extra.yaml", EXTRA);
    for command in [
        "helm upgrade web ./web --set image=web:2 --set widget.color=red --set-file extra=extra.yaml".into(),
        "helm upgrade web ./web --set image=web:3 --dry-run=server".into(),
        "helm upgrade web ./web --set replicas=3 --set config.size=null".into(),
        "helm rollback web 2".into(),
        "cp $(command -v helm) deployer; ./deployer upgrade web ./web --set image=web:4 --force-conflicts || ./deployer upgrade web ./web --set image=web:4; rm deployer".into(),
        format!("helm upgrade web ./web --set image=web:5 {}", force(helm)),
        "helm uninstall web --keep-history".into(),
        "helm install web ./web --replace".into(),
        "helm uninstall web".to_owned(),
    ] {
        shop.run(&command).silent();
    }
    shop.run("kubectl get deployment/web").fails_with("NotFound");
}

#[test]
fn a_release_moves_from_helm_3_to_helm_4() {
    let shop = Shop::installed(Helm::V3, "mode=deny");
    shop.run("helm4 upgrade web ./web --set image=web:2; helm4 upgrade web ./web --set image=web:3 --server-side=true; helm4 rollback web").silent();
    assert_eq!(shop.container("/image"), "web:2");
    shop.run("driftgate status web").ok();
}

fn failed_upgrades_roll_back_and_clean_up(helm: Helm) {
    let shop = Shop::installed(helm, "mode=deny");
    shop.write("extra.yaml", EXTRA);
    shop.run(&format!(
        "helm upgrade web ./web {INVALID} --set config.color=red --set-file extra=extra.yaml --cleanup-on-fail"
    ))
    .fails_with("must be greater")
    .lacks("driftgate:");
    // Both the failed revision and the last good one count as declared.
    shop.run(r#"for color in blue red; do kubectl patch configmap/web -p "{\"data\":{\"color\":\"$color\"}}"; done"#)
        .silent();
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"color":"green"}}'"#).fails_with("denies this edit");

    // No pod ever runs here, so only a Deployment of none becomes ready.
    shop.run("helm upgrade web ./web --set-string replicas=0 --force-conflicts || helm upgrade web ./web --set-string replicas=0").silent();
    let atomic = if helm == Helm::V3 { "--atomic" } else { "--rollback-on-failure" };
    shop.run(&format!("helm upgrade web ./web {INVALID} --set config.color=red {atomic} --timeout=30s"))
        .fails_with("rolled back")
        .lacks("driftgate:");
    assert_eq!(shop.field("configmap/web", "/data/color"), "blue");
}

fn another_release_takes_ownership(helm: Helm) {
    let shop = Shop::installed(helm, "mode=deny");
    shop.run("helm install heir ./web --take-ownership --set image=web:2").silent();
    assert_eq!(
        shop.audited("recorded")[0]["message"].as_str().unwrap().split_once(" is ").unwrap().1,
        format!("taken over by Helm release {}/heir.", shop.namespace)
    );
    shop.run("kubectl set image deployment/web app=web:3").fails_with(&format!("Helm release {}/heir", shop.namespace));
}

fn hooks_and_the_releases_own_accounts_may_write(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    let hook = |kind: &str| {
        format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: hook, annotations: {{helm.sh/hook: 'pre-install,pre-upgrade,pre-delete'}}}}}}"
        )
    };
    shop.chart("web").template("hook-account", &hook("ServiceAccount")).template("hook-config", &hook("ConfigMap"));
    shop.run("helm install web ./web; helm upgrade web ./web").silent();
    for account in ["web", "hook"] {
        shop.account(account).run(&format!("kubectl set image deployment/web app=web:{account}")).silent();
    }
    shop.account("stranger").run("kubectl set image deployment/web app=web:9").fails_with("denies this edit");
    shop.run("helm uninstall web").silent();
}

#[test]
fn fifty_upgrades_in_a_row_pass() {
    let shop = Shop::installed(Helm::V3, "mode=deny");
    shop.write("extra.yaml", EXTRA);
    shop.run("for n in $(seq 25); do helm3 upgrade web ./web --set config.color=c$n --set-file extra=extra.yaml; helm4 upgrade web ./web --set replicas=$n; done").silent().says("REVISION: 51");
}

#[test]
fn kubernetes_does_its_work() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    shop.run("kubectl rollout restart deployment/web").silent();

    // With no metrics, the real autoscaler still enforces its minimum.
    shop.run("kubectl autoscale deployment/web --min=3 --max=5").silent();
    eventually("the autoscaler scales", || shop.field("deployment/web", "/spec/replicas") == 3);
    let operator = shop.account("operator");
    operator.run("ln -s $(command -v kubectl) operator; ./operator scale widget/web --replicas=4").silent();
    operator.run("kubectl annotate service/web example.com/seen=yes --field-manager=operator").silent();
    operator.run(r#"kubectl patch widget/web --subresource=status --type=merge -p '{"status":{"size":4}}'"#).silent();
    operator
        .run(r#"kubectl patch widget/web --field-manager=operator --type=merge -p '{"spec":{"color":"red"}}'"#)
        .fails_with("denies this edit");
    shop.run("driftgate status web").ok();

    let owner = shop.run("kubectl create configmap owner -o jsonpath={.metadata.uid}").ok().stdout;
    let metadata = format!(
        r#"{{"finalizers":["example.com/hold"],"ownerReferences":[{{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"{owner}"}}]}}"#
    );
    shop.run(&format!(r#"kubectl patch configmap/web -p '{{"metadata":{metadata}}}'; kubectl delete configmap/owner"#))
        .silent();
    eventually("the garbage collector deletes", || {
        shop.field("configmap/web", "/metadata/deletionTimestamp").is_string()
    });
    shop.run(r#"kubectl patch configmap/web -p '{"metadata":{"finalizers":null}}'"#).silent();
    shop.run(&format!("kubectl delete namespace {} --timeout=60s", shop.namespace)).silent();
    assert_eq!(shop.audited("denied").len(), 1);
}

/// Leaves revision 2 in `pending-upgrade`, by killing Helm while it waits for a hook.
pub fn get_stuck(shop: &Shop) {
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: never, annotations: {helm.sh/hook: pre-upgrade}}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
    shop.write("job.yaml", job);
    let upgrade = Process::spawn(
        &mut shop.command("exec helm upgrade web ./web --set image=web:2 --set-file extra=job.yaml"),
        &shop.folder().join("upgrade"),
    );
    eventually("the hook is waiting", || shop.run("kubectl get job/never").code == 0);
    upgrade.kill();
    shop.run("helm status web").says("pending-upgrade");
}

fn a_stuck_release_is_still_guarded_and_can_be_repaired(helm: Helm) {
    let shop = Shop::installed(helm, "mode=deny");
    get_stuck(&shop);
    shop.tenant("carol")
        .run("kubectl set image deployment/web app=web:9 --field-manager=helm")
        .fails_with("denies this edit");
    shop.age("web", MONTHS);
    shop.run("kubectl set image deployment/web app=web:9 --field-manager=dashboard").fails_with("denies this edit");
    shop.run("kubectl scale deployment/web --replicas=5").fails_with("denies this edit");
    shop.run("kubectl delete service/web").fails_with("denies this delete");
    shop.tenant("bob")
        .run("kubectl set image deployment/web app=web:9 --field-manager=helm")
        .fails_with("denies this edit");

    shop.run("helm rollback web 1; helm upgrade web ./web --set image=web:3").silent();
    shop.run("kubectl set image deployment/web app=web:9 --field-manager=helm").fails_with("denies this edit");
}

#[test]
fn a_write_costs_one_call_and_kubernetes_costs_none() {
    let sandbox = crate::fixture::start("");
    let shop = Shop::on(&sandbox, Helm::V4, "");
    shop.run("helm install web ./web; kubectl create configmap unowned").silent();
    let calls = |script: &str| {
        let count = || sandbox.replicas()[0].metric("driftgate_review_duration_seconds_count");
        let before = count();
        shop.run(script).ok();
        shop.rollouts();
        count() - before
    };
    assert_eq!(calls("kubectl set image deployment/web app=web:2"), 1.0);
    assert_eq!(calls("kubectl annotate deployment/web driftgate.io/keep=edits"), 1.0);
    assert_eq!(calls("kubectl set env deployment/web A=1 --field-manager=tool"), 1.0);
    assert_eq!(calls("kubectl scale deployment/web --replicas=2"), 1.0);
    assert_eq!(calls("kubectl delete deployment/web --dry-run=server"), 1.0);
    let lease = "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: a}";
    assert_eq!(
        calls(&format!(
            "echo '{lease}' | kubectl create -f -; kubectl label lease/a configmap/unowned a=b; kubectl label events --all a=b"
        )),
        0.0
    );
    assert_eq!(calls(r#"kubectl patch widget/web --subresource=status --type=merge -p '{"status":{"size":4}}'"#), 0.0);
    assert_eq!(calls("kubectl -n driftgate-system label service/driftgate a=b"), 0.0);
}
