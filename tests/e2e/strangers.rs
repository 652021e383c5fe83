//! A caller that is not the API server learns nothing and causes nothing.

use std::net::{TcpListener, TcpStream};

use sandbox::{Helm, NAMESPACE, Output, Replica, Sandbox, eventually, project};
use serde_json::json;

use crate::fixture::{self, BINARY, Shop};

const EDIT: &str = "kubectl set image deployment/web app=by-hand";

/// A release, and in `review.json` a made-up edit of it.
fn guarded(sandbox: &Sandbox) -> Shop {
    let shop = Shop::on(sandbox, Helm::V4, "");
    shop.run("helm install web ./web").silent();
    let (old, mut new) = (shop.get("deployment/web"), shop.get("deployment/web"));
    new["spec"]["replicas"] = 5.into();
    let request = json!({
        "uid": "r", "operation": "UPDATE", "userInfo": {"username": "made-up"}, "oldObject": old, "object": new,
        "kind": {"kind": "Deployment"}, "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
    });
    shop.write("review.json", &json!({"request": request}).to_string());
    shop
}

fn post(shop: &Shop, replica: &Replica, path: &str) -> Output {
    shop.run(&format!("{} --data-binary @review.json", fixture::curl(shop, replica, path)))
}

#[test]
fn a_made_up_review_gets_no_answer_and_idle_connections_lock_nobody_out() {
    let sandbox = fixture::start("{policy: {mode: deny}, logLevel: trace}");
    let (shop, replica) = (guarded(&sandbox), sandbox.replicas().remove(0));
    let guess = format!("/mutate/{}", "0".repeat(32));
    for path in ["/", "/mutate", "/mutate/", "/mutate-kept", "/validate?timeout=3s", &guess] {
        assert_eq!(post(&shop, &replica, path).stdout, "404", "{path}");
    }
    assert_eq!((sandbox.audit().len(), replica.metric("driftgate_faults_total")), (0, 0.0));
    assert!(replica.metric("driftgate_strangers_total") >= 6.0);
    shop.as_user("bob").run("kubectl get mutatingwebhookconfiguration/driftgate").fails_with("Forbidden");

    // The path is all that was missing.
    let path = sandbox.admission_path();
    post(&shop, &replica, &path).says("spec.replicas (1 -> 5)");
    assert!(!replica.log().contains(path.rsplit('/').next().unwrap()));

    let _idle: Vec<_> = (0..600).map(|_| TcpStream::connect(replica.address).unwrap()).collect();
    post(&shop, &replica, &sandbox.admission_path()).says("spec.replicas (1 -> 5)");
}

#[test]
fn a_path_that_the_api_server_printed_does_not_outlive_the_outage() {
    let sandbox = fixture::start("policy: {mode: deny}");
    let (shop, first) = (guarded(&sandbox), sandbox.replicas().remove(0));
    shop.run(&format!("driftgate keep deploy/web spec.template; {EDIT}")).ok();
    let printed = || {
        let error =
            shop.run("kubectl set image deployment/web app=web:1 --field-manager=helm").fails_with("kept.driftgate.io");
        format!("/mutate-kept/{}", &error.after("/mutate-kept/")[..32])
    };

    // The control plane cannot reach a replica that runs on.
    sandbox.disconnect();
    let black_hole = TcpListener::bind(sandbox.service_address()).unwrap();
    let probes = || {
        sandbox
            .control_plane
            .audit_log()
            .lines()
            .filter(|line| line.contains("failed-open") && line.contains("driftgate-policy"))
            .count()
    };
    let before = probes();
    eventually("the replica's probe fails", || probes() > before);
    let path = printed();
    post(&shop, &first, &path).says("200");
    drop(black_hole);
    sandbox.connect();
    eventually("the printed path is refused", || post(&shop, &first, &path).stdout == "404");
    shop.run("kubectl scale deployment/web --replicas=2").fails_with("denies this edit");

    // No replica runs. The next one never takes that path, nor for long one that is printed while it starts.
    first.kill();
    sandbox.disconnect();
    let path = printed();
    let second = sandbox.add_replica(&[]);
    second.wait_until_ready();
    assert_eq!(post(&shop, &second, &path).stdout, "404");
    let path = printed();
    sandbox.connect();
    eventually("the printed path is refused", || post(&shop, &second, &path).stdout == "404");
    shop.run("kubectl scale deployment/web --replicas=2").fails_with("denies this edit");
}

#[test]
fn with_a_client_ca_the_path_alone_is_not_enough() {
    let sandbox = Sandbox::empty(BINARY);
    let shell = sandbox.shell();
    let folder = shell.folder().display();
    let new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
    let user =
        json!({"client-certificate": format!("{folder}/client.crt"), "client-key": format!("{folder}/client.key")});
    let name = format!("driftgate.{NAMESPACE}.svc:{}", sandbox.service_port());
    let webhooks = json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": format!("{folder}/users.json")});
    let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
        .map(|name| json!({"name": name, "configuration": webhooks}));
    let authority = shell
        .run(&format!(
            "openssl req -x509 {new_key} -subj /CN=clients -keyout clients.key -out clients.crt
             openssl req -x509 {new_key} -subj /CN=api-server -CA clients.crt -CAkey clients.key -keyout client.key -out client.crt \
               -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=clientAuth
             echo '{}' > users.json; echo '{}' > admission.json; cat clients.crt",
            json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": name, "user": user}]}),
            json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins}),
        ))
        .ok()
        .stdout;
    sandbox.control_plane.stop_api_server();
    sandbox.control_plane.start_api_server(&format!("--admission-control-config-file={folder}/admission.json"));

    let values = json!({"policy": {"mode": "deny"}, "certificates": {"clientCA": authority}});
    sandbox.install(Helm::V4, &project().join("charts/driftgate"), &values.to_string()).ok();
    // As the kubelet would mount it.
    let home = shell.in_namespace(NAMESPACE);
    home.run("kubectl get deployment/driftgate -o yaml")
        .says("--client-ca-file=/client-ca/ca.crt")
        .says("name: driftgate-client-ca");
    home.run(&format!(
        r"kubectl get configmap/driftgate-client-ca -o jsonpath='{{.data.ca\.crt}}' > '{folder}/mounted.crt'"
    ))
    .ok();
    let replica = sandbox.add_replica(&[&format!("--client-ca-file={folder}/mounted.crt")]);
    replica.wait_until_ready();
    sandbox.connect();

    let shop = Shop::on(&sandbox, Helm::V4, "");
    shop.run("helm install web ./web").silent();
    shop.run(EDIT).fails_with("denies this edit");
    shop.write("review.json", "{}");
    post(&shop, &replica, &sandbox.admission_path()).fails_with("certificate required");
}
