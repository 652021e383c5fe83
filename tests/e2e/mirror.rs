//! A second mutating webhook, which sends the images of one namespace's Deployments to a mirror.

use axum::{Router, body::Bytes, response::IntoResponse, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use sandbox::{Shell, eventually};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime::Runtime};

pub const PREFIX: &str = "mirror.example.com/";

/// Serves until it is dropped.
pub struct Mirror {
    _runtime: Runtime,
}

impl Mirror {
    pub fn register(shell: &Shell, name: &str) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let tls = ServerConfig::builder_with_provider(driftgate::certs::provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], PrivateKeyDer::from(identity.signing_key))
            .unwrap();
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let entry = json!({
            "name": "mirror.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
            "clientConfig": {"url": format!("https://{}/", listener.local_addr().unwrap()), "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
            "rules": [{"operations": ["CREATE", "UPDATE"], "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": shell.namespace}},
        });
        runtime.spawn(driftgate::webhook::serve(
            listener,
            tls,
            Router::new().route("/", post(rewrite)),
            Default::default(),
        ));

        let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": format!("{name}-{}", shell.namespace)}, "webhooks": [entry]});
        shell.pipe(&configuration.to_string(), "kubectl create -f -").ok();
        eventually("the API server calls the mirror", || {
            shell.run("kubectl create deployment a --image=a --dry-run=server -o json").stdout.contains(PREFIX)
        });
        Self { _runtime: runtime }
    }
}

async fn rewrite(body: Bytes) -> impl IntoResponse {
    let request = &serde_json::from_slice::<Value>(&body).unwrap()["request"];
    let path = "/spec/template/spec/containers/0/image";
    let image = request["object"].pointer(path).unwrap().as_str().unwrap().trim_start_matches(PREFIX);
    let patch = BASE64_STANDARD
        .encode(json!([{"op": "replace", "path": path, "value": format!("{PREFIX}{image}")}]).to_string());
    let response = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    ([("content-type", "application/json")], review.to_string())
}
