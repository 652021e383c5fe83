//! The chart's options, alerts and dashboard.

use std::{net::SocketAddr, process::Command};

use sandbox::{Helm, Process, Sandbox, eventually, free_port, http_get, project, tool};
use serde_json::Value;

use crate::fixture::{BINARY, Shop, cluster};

#[test]
fn every_option_is_accepted_under_the_restricted_profile() {
    let sandbox = Sandbox::empty(BINARY);
    let (shell, chart) = (sandbox.shell(), project().join("charts/driftgate"));
    // Stand-ins for the CRDs of cert-manager and the Prometheus operator.
    for (kind, group) in [
        ("Certificate", "cert-manager.io"),
        ("Issuer", "cert-manager.io"),
        ("ServiceMonitor", "monitoring.coreos.com"),
        ("PrometheusRule", "monitoring.coreos.com"),
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        let version = "{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";
        let crd = format!(
            "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.{group}}}\nspec: {{group: {group}, scope: Namespaced, names: {{kind: {kind}, plural: {plural}}}, versions: [{version}]}}"
        );
        shell.pipe(&crd, &format!("kubectl create -f -; until kubectl get {plural}; do sleep 0.1; done")).ok();
    }
    shell.run("kubectl create namespace driftgate-system; kubectl label namespace driftgate-system pod-security.kubernetes.io/warn=restricted").ok();
    let home = shell.in_namespace("driftgate-system");
    home.run(&format!("kubectl apply -f '{}'", project().join("certs/cert-manager-issuer.yaml").display())).ok();
    let values = "
certificates: {mode: cert-manager, issuerRef: {name: driftgate}}
webhook: {failurePolicy: Fail, protectKeeps: false, namespaceSelector: {matchLabels: {canary: 'true'}}}
networkPolicy: {enabled: true, webhookFrom: [{ipBlock: {cidr: 127.0.0.0/8}}]}
monitoring: {serviceMonitor: true, rules: true, dashboard: true, labels: {team: platform}}
tolerations: [{operator: Exists}]
policy: {addonManagers: admin}";
    sandbox.install(Helm::V4, &chart, values).ok().lacks("PodSecurity");
    home.run("kubectl get certificate,servicemonitor,prometheusrule,networkpolicy,configmap,pdb driftgate").ok();
    home.run("kubectl get mutatingwebhookconfiguration/driftgate -o yaml")
        .ok()
        .says("inject-ca-from: driftgate-system/driftgate")
        .lacks("kept.driftgate.io");

    sandbox.install(Helm::V3, &chart, "replica: 3").fails_with("replica");
    sandbox.install(Helm::V4, &chart, "hostNetwork: true").fails_with("other than the kubelet's 10250");
    sandbox
        .install(Helm::V4, &chart, "{hostNetwork: true, port: 10260, policy: {addonManagers: admin}}")
        .ok()
        .says("PodSecurity");
}

#[test]
fn the_server_may_not_create_delete_or_escalate() {
    let shell = cluster().shell();
    for right in [
        "create deployments",
        "delete secrets",
        "update configmaps",
        "escalate clusterroles",
        "bind clusterroles",
        "impersonate users",
    ] {
        shell
            .run(&format!("kubectl auth can-i {right} --as=system:serviceaccount:driftgate-system:driftgate"))
            .exits(1)
            .says("no");
    }
}

#[test]
fn the_alerts_fire_when_they_should_and_not_otherwise() {
    let output = Command::new(tool("prometheus", "promtool"))
        .args(["test", "rules"])
        .arg(project().join("tests/alerts.yaml"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn every_dashboard_query_returns_data_from_a_real_prometheus() {
    let shop = Shop::installed(Helm::V4, "");
    let address = SocketAddr::from(([127, 0, 0, 1], free_port()));
    let target = cluster().replicas()[0].ops_address;
    shop.write("prometheus.yaml", &format!("scrape_configs: [{{job_name: driftgate, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}]"));
    let command = format!(
        "exec '{}' --config.file=prometheus.yaml --storage.tsdb.path=data --web.listen-address={address}",
        tool("prometheus", "prometheus").display()
    );
    let _prometheus = Process::spawn(&mut shop.command(&command), &shop.folder().join("prometheus"));

    let dashboard: Value =
        serde_json::from_str(include_str!("../../charts/driftgate/monitoring/dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap() {
        let query = panel["targets"][0]["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        eventually(&format!("{query} has a number"), || {
            shop.run("kubectl delete service/web --dry-run=server").ok();
            let answer = http_get(address, &format!("/api/v1/query?query={encoded}"))
                .and_then(|(_, body)| serde_json::from_str::<Value>(&body).ok());
            answer.is_some_and(|answer| {
                answer["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN")
            })
        });
    }
}
