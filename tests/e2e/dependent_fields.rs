//! Fields that are valid only together, or only apart: holding or resetting one must not fail Helm.

use sandbox::Helm;
use serde_json::{Value, json};

use crate::fixture::Shop;

on_both_helms!(
    a_kept_service_type_holds_off_what_the_declared_type_brings,
    an_addition_that_the_declared_type_rules_out_is_predicted_to_go,
    a_switch_between_alternatives_is_reset_whole,
    a_keep_inside_one_alternative_holds_off_the_other,
);

const OBJECTS: &str = "
apiVersion: v1
kind: Service
metadata: {name: open}
spec: {type: LoadBalancer, ports: [{port: 80}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: other}
spec:
  strategy: {type: {{ .Values.strategy | default \"RollingUpdate\" }} }
  selector: {matchLabels: {app: other}}
  template: {metadata: {labels: {app: other}}, spec: {containers: [{name: a, image: a}]}}
";

fn installed(helm: Helm) -> Shop {
    let shop = Shop::empty(helm, "");
    shop.chart("web").template("more", OBJECTS);
    shop.run("helm install web ./web").silent();
    shop
}

fn patch(object: &str, spec: Value) -> String {
    format!("kubectl patch {object} --type=merge -p '{}'", json!({"spec": spec}))
}

fn a_kept_service_type_holds_off_what_the_declared_type_brings(helm: Helm) {
    let shop = installed(helm);
    for (service, kept) in
        [("service/open", "NodePort"), ("service/open", "ClusterIP"), ("service/web", "LoadBalancer")]
    {
        shop.run(&format!("driftgate keep {service} spec.type; {}", patch(service, json!({"type": kept})))).ok();
        let before = shop.field(service, "/spec");
        shop.run("helm upgrade web ./web; helm rollback web 1").ok().says(&format!("is kept at {kept}"));
        assert_eq!(shop.field(service, "/spec"), before);
    }
}

fn an_addition_that_the_declared_type_rules_out_is_predicted_to_go(helm: Helm) {
    let shop = installed(helm);
    let expose = patch("service/web", json!({"type": "LoadBalancer", "loadBalancerSourceRanges": ["127.0.0.0/8"]}));
    let warning = shop.run(&expose).ok().lacks("stays");
    if helm == Helm::V4 {
        shop.run(&format!("{}; driftgate status web; {expose}", warning.after("to undo it: "))).ok();
    }
    shop.run(&patch("deployment/other", json!({"strategy": {"rollingUpdate": {"maxSurge": 3}}}))).ok().says("stays");

    let force = if helm == Helm::V4 { "--force-conflicts" } else { "" };
    let upgrade = shop.run(&format!("helm upgrade web ./web --set strategy=Recreate {force}")).ok().lacks("stays");
    assert_eq!(upgrade.text().matches("leaves no place for it").count(), 2, "{upgrade}");
    assert_eq!(shop.field("service/web", "/spec/type"), "ClusterIP");
    assert_eq!(shop.field("deployment/other", "/spec/strategy"), json!({"type": "Recreate"}));
    shop.run("driftgate status web").ok();
}

fn a_switch_between_alternatives_is_reset_whole(helm: Helm) {
    let shop = installed(helm);
    let port = json!({"defaultBackend": {"service": {"port": {"number": null, "name": "http"}}}});
    for (object, switch) in [("pdb/web", json!({"minAvailable": null, "maxUnavailable": 1})), ("ingress/web", port)] {
        let declared = shop.field(object, "/spec");
        shop.run(&patch(object, switch)).ok().says("resets it").lacks("stays");
        shop.run("helm upgrade web ./web; driftgate status web").ok();
        assert_eq!(shop.field(object, "/spec"), declared);
    }
}

fn a_keep_inside_one_alternative_holds_off_the_other(helm: Helm) {
    let shop = installed(helm);
    let surge = patch("deployment/other", json!({"strategy": {"rollingUpdate": {"maxSurge": 3}}}));
    shop.run(&surge).ok();
    shop.run("driftgate keep deployment/other spec.strategy.rollingUpdate.maxSurge").silent();
    let kept = shop.field("deployment/other", "/spec/strategy");
    shop.run("helm upgrade web ./web --set strategy=Recreate").ok().says("spec.strategy").says("is kept");
    assert_eq!(shop.field("deployment/other", "/spec/strategy"), kept);
}
