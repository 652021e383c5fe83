//! Differences between a manifest and its object that nobody made by hand.

use sandbox::{Helm, eventually};

use crate::{
    fixture::Shop,
    mirror::{self, Mirror},
};

on_both_helms!(
    what_the_server_prunes_is_not_drift,
    what_admission_adds_to_helms_write_is_not_drift,
    an_image_that_another_webhook_rewrites_is_not_drift
);

fn what_the_server_prunes_is_not_drift(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    shop.chart("app").template("a", "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: a}\nspec: {color: red, unknown: 1}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nunknown: {a: b}");
    // A server-side apply rejects unknown fields outright.
    let client_side = if helm == Helm::V4 { "--server-side=false" } else { "" };
    shop.run(&format!("helm install app ./app --disable-openapi-validation {client_side}; driftgate status app"))
        .silent();
}

fn an_image_that_another_webhook_rewrites_is_not_drift(helm: Helm) {
    // Webhooks are called in the order of their names.
    for name in ["before-driftgate", "then-after-driftgate"] {
        let shop = Shop::empty(helm, "mode=deny");
        let _mirror = Mirror::register(&shop, name);
        let is_clean_at = |image: &str| {
            shop.run("driftgate status web").ok();
            shop.expect_record("deployment/web", &[]);
            assert_eq!(shop.container("/image"), format!("{}{image}", mirror::PREFIX));
        };
        shop.run("helm install web ./web; helm upgrade web ./web; kubectl rollout restart deployment/web").silent();
        is_clean_at("web:1");
        shop.run("helm upgrade web ./web --set image=web:2; helm rollback web").silent();
        is_clean_at("web:1");

        let edit = "kubectl set image deployment/web app=web:3";
        shop.run(edit).fails_with("spec.template.spec.containers[name=app].image");
        shop.run(&format!("driftgate unlock deployment/web; {edit}; helm upgrade web ./web")).ok().says("is reset");
        is_clean_at("web:1");
        let revert = shop.run(&format!("{edit}; driftgate revert web"));
        if name == "before-driftgate" {
            revert.fails_with("another webhook changed that write");
            shop.run("helm upgrade web ./web").ok();
            is_clean_at("web:1");
            shop.run(&format!(
                "{edit}; kubectl set image deployment/web app=web:1; helm upgrade web ./web --set level=debug"
            ))
            .ok();
        } else {
            revert.ok();
        }
        is_clean_at("web:1");
    }
}

/// A LimitRange and the default tolerations change the Pod inside Helm's own write.
fn what_admission_adds_to_helms_write_is_not_drift(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    shop.pipe(
        "apiVersion: v1\nkind: LimitRange\nmetadata: {name: a}\nspec: {limits: [{type: Container, default: {cpu: 1}}]}",
        "kubectl create -f -",
    )
    .ok();
    eventually("pods can be created", || shop.run("kubectl get serviceaccount default").code == 0);
    shop.chart("app").template("a", "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {tolerations: [{key: a, operator: Exists}], containers: [{name: a, image: a}]}");
    shop.run("helm install app ./app; driftgate status app").silent();
    assert_eq!(shop.field("pod/a", "/spec/tolerations").as_array().unwrap().len(), 3);
}

#[test]
fn an_injected_ca_bundle_and_aggregated_rules_are_not_drift() {
    let shop = Shop::empty(Helm::V3, "mode=deny");
    let name = &shop.namespace;
    let objects = format!(
        "apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {{name: {name}}}\n\
         webhooks: [{{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {{caBundle: YQ==, service: {{namespace: a, name: a}}}}}}]\n---\n\
         apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {name}}}\nrules: []\n\
         aggregationRule: {{clusterRoleSelectors: [{{matchLabels: {{rbac.authorization.k8s.io/aggregate-to-view: 'true'}}}}]}}"
    );
    shop.chart("app").template("a", &objects);
    shop.run(&format!(r#"helm install app ./app; kubectl patch validatingwebhookconfiguration/{name} --type=json -p '[{{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"Yg=="}}]'"#)).silent();
    eventually("the rules are aggregated", || shop.field(&format!("clusterrole/{name}"), "/rules/0").is_object());
    shop.run("driftgate status app").ok();
}

#[test]
fn a_respelled_quantity_is_drift_where_it_is_only_text() {
    let shop = Shop::empty(Helm::V4, "mode=deny");
    shop.run("helm install web ./web --set level=1000m --set config.limits=1000m; kubectl set resources deployment/web --requests=cpu=500m,memory=1Gi").silent();
    shop.run("kubectl set env deployment/web LEVEL=1").fails_with("env[name=LEVEL] is set by");
    shop.run(r#"kubectl patch configmap/web -p '{"data":{"limits":"1"}}'"#).fails_with("data.limits is set by");
}
