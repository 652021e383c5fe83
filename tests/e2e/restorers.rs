//! A keep holds against the owner under any name, and never against a program that undoes its own edit.

use sandbox::{Helm, eventually};
use serde_json::json;

use crate::fixture::Shop;

on_both_helms!(a_keep_holds_when_helms_user_name_changes_during_the_upgrade);

fn a_keep_holds_when_helms_user_name_changes_during_the_upgrade(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    // Without its ClusterRole, a tenant can upgrade the chart.
    shop.run("sed -i '/^apiVersion: rbac/,/verbs/d' web/templates/web.yaml; helm install web ./web").silent();
    shop.run("driftgate keep deploy/web; kubectl set image deployment/web app=web:9").ok();
    shop.run(r#"driftgate unlock cm/web; kubectl patch cm/web -p '{"data":{"color":"red"}}'"#).ok();

    // Each credential has expired already, so Helm asks for one before every request.
    let credential = |user: &str| {
        let token = shop.tenant(user).run("kubectl config view --raw -o jsonpath={..token}").ok().stdout;
        let status = json!({"token": token, "expirationTimestamp": "2020-01-01T00:00:00Z"});
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status})
    };
    let script = format!(
        "[ -e stored ] || {{ kubectl --kubeconfig='{}' get secret/sh.helm.release.v1.web.v2 >/dev/null 2>&1 && touch stored; }}
         if [ -e stored ]; then echo '{}'; else echo '{}'; fi",
        shop.kubeconfig().display(),
        credential("carol"),
        credential("bob")
    );
    let mut config = shop.run("kubectl config view --raw -o json").json();
    config["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}});
    shop.write("roles.json", &config.to_string());

    shop.run("helm upgrade web ./web --kubeconfig roles.json --set replicas=2 --set level=")
        .ok()
        .says("is kept at web:9");
    assert_eq!(
        [shop.container("/image"), shop.field("deployment/web", "/spec/replicas"), shop.field("cm/web", "/data/color")],
        [json!("web:9"), json!(2), json!("blue")]
    );
    shop.run("driftgate history web").says("bob");
    assert_eq!(shop.audited("held")[0]["user"], "carol");
}

#[test]
fn a_keep_holds_against_any_program_that_restores_declared_values() {
    for manager in ["helm-controller", "reconciler"] {
        let shop = Shop::installed(Helm::V4, "mode=deny");
        shop.run("driftgate keep deploy/web spec.replicas spec.template; kubectl set image deployment/web app=web:9")
            .ok();
        shop.run("kubectl autoscale deployment/web --min=3 --max=5").ok();
        eventually("the autoscaler scales", || shop.field("deployment/web", "/spec/replicas") == 3);
        shop.run("kubectl delete hpa/web").ok();

        // As the very user who made the edit, and more than once: a hold must not make the value the program's own.
        let patch = r#"kubectl patch deployment/web -p '{"spec":{"replicas":1,"template":{"spec":{"containers":[{"name":"app","image":"web:1"}]}}}}'"#;
        let apply = r#"helm get manifest web | awk -v RS='---\n' '/kind: Deployment/' | kubectl apply --server-side --force-conflicts -f -"#;
        for restore in [patch, patch, apply, apply] {
            shop.run(&format!("{restore} --field-manager={manager}"))
                .ok()
                .says("is kept at web:9")
                .says("is kept at 3");
            assert_eq!(
                [shop.container("/image"), shop.field("deployment/web", "/spec/replicas")],
                [json!("web:9"), json!(3)]
            );
        }
        shop.run("helm upgrade web ./web --force-conflicts; kubectl set image deployment/web app=web:1").ok();
        assert_eq!(
            [shop.container("/image"), shop.field("deployment/web", "/spec/replicas")],
            [json!("web:1"), json!(3)]
        );
    }
}

#[test]
fn restoring_the_charts_own_keep_does_not_narrow_the_users() {
    let shop = Shop::empty(Helm::V4, "mode=deny");
    shop.chart("app").template("a", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: app, annotations: {driftgate.io/keep: data.a}}\ndata: {a: chart, b: chart}");
    shop.run(
        r#"helm install app ./app; driftgate keep cm/app data.b; kubectl patch cm/app -p '{"data":{"b":"mine"}}'"#,
    )
    .ok();
    let flux = shop.account("flux");
    let correct =
        "helm get manifest app | kubectl apply --server-side --force-conflicts --field-manager=helm-controller -f -";
    flux.run(correct).ok().says("is kept");
    assert_eq!(shop.field("cm/app", "/data/b"), "mine");

    // Nor does bringing it back need the override right.
    shop.run("driftgate unkeep cm/app; driftgate revert app").ok();
    flux.run(correct).silent();
    assert_eq!(shop.field("cm/app", "/metadata/annotations/driftgate.io~1keep"), "data.a");
}

#[test]
fn a_downscaler_may_undo_its_own_edit() {
    let shop = Shop::installed(Helm::V4, "mode=deny");
    shop.run("driftgate keep deploy/web spec.replicas; ln -s $(command -v kubectl) downscaler").ok();
    let patch = |count| {
        format!(r#"kubectl patch deployment/web --field-manager=downscaler -p '{{"spec":{{"replicas":{count}}}}}'"#)
    };
    let (account, outside) = (shop.account("downscaler"), shop.tenant("bob"));
    for (downscaler, down) in [
        (&account, patch(0)),
        (&outside, patch(0)),
        (&account, "./downscaler scale deployment/web --replicas=2".into()),
    ] {
        downscaler.run(&down).ok();
        downscaler.run(&patch(1)).silent();
        assert_eq!(shop.field("deployment/web", "/spec/replicas"), 1, "{down}");
    }

    account.run("for count in 0 1; do ./downscaler scale deployment/web --replicas=$count; done").silent();

    // Also after an upgrade in the night, which holds the zero and so makes Helm its only claimant.
    for downscaler in [&account, &outside] {
        downscaler.run(&patch(0)).ok();
        shop.run("helm upgrade web ./web").ok().says("is kept at 0");
        downscaler.run(&patch(1)).silent();
    }

    // Someone else's count is not the downscaler's to undo.
    shop.scale(5);
    account.run(&patch(1)).ok().says("is kept at 5");
}
