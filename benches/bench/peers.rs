//! What driftgate is measured against: OPA, and a webhook that does nothing.

use std::{net::SocketAddr, sync::Arc};

use axum::{Router, body::Bytes, extract::DefaultBodyLimit, routing::post};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use sandbox::{Process, Sandbox, Shell, eventually, free_port, tool};
use serde_json::json;

pub const DO_NOTHING: &str = "do-nothing";

/// A lighter job than driftgate's: it knows no manifest, names no field and writes no audit.
const RULE: &str = r#"package system

content(o) := object.remove(o, ["metadata", "status"])

drifted if {
	input.request.oldObject.metadata.annotations["meta.helm.sh/release-name"]
	content(input.request.object) != content(input.request.oldObject)
}

default extra := {}

extra := {
	"warnings": [sprintf("%s is owned by Helm", [input.request.name])],
	"patchType": "JSONPatch",
	"patch": base64.encode(json.marshal([{"op": "add", "path": "/metadata/annotations/drifted-by", "value": input.request.userInfo.username}])),
} if drifted

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": object.union({"uid": input.request.uid, "allowed": true}, extra)}
"#;

pub struct Peer {
    pub process: Process,
    pub address: SocketAddr,
    pub shell: Shell,
}

impl Peer {
    /// Runs `command`, followed by its address, in a folder that has `tls.crt`, `tls.key` and `rule.rego`.
    fn start(sandbox: &Sandbox, command: &str) -> Self {
        let (shell, address) = (sandbox.shell(), SocketAddr::from(([127, 0, 0, 1], free_port())));
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        shell.write("tls.crt", &identity.cert.pem());
        shell.write("tls.key", &identity.signing_key.serialize_pem());
        shell.write("rule.rego", RULE);
        let process =
            Process::spawn(&mut shell.command(&format!("exec {command} {address}")), &shell.folder().join("server"));
        eventually("the peer listens", || std::net::TcpStream::connect(address).is_ok());
        Self { process, address, shell }
    }

    pub fn opa(sandbox: &Sandbox) -> Self {
        let flags =
            "--server --skip-version-check --log-level=error --tls-cert-file=tls.crt --tls-private-key-file=tls.key";
        Self::start(sandbox, &format!("'{}' run rule.rego {flags} --addr", tool("opa", "opa").display()))
    }

    /// Registered for updates in namespaces labelled `webhook=nothing`, and with `webhook=record` to
    /// save each review as `review.json`.
    pub fn do_nothing(sandbox: &Sandbox) -> Self {
        let peer = Self::start(sandbox, &format!("'{}' {DO_NOTHING}", std::env::current_exe().unwrap().display()));
        let bundle = peer.shell.run("base64 -w0 tls.crt").stdout;
        let entries = ["nothing", "record"].map(|route| {
            json!({
                "name": format!("{route}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "clientConfig": {"url": format!("https://{}/{route}", peer.address), "caBundle": bundle},
                "rules": [{"operations": ["UPDATE"], "apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"]}],
                "namespaceSelector": {"matchLabels": {"webhook": route}},
                "matchConditions": [{"name": "user", "expression": "!request.userInfo.username.matches('(kube|driftgate)-system')"}],
            })
        });
        let configuration = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": DO_NOTHING}, "webhooks": entries});
        peer.shell.pipe(&configuration.to_string(), "kubectl create -f -").ok();
        peer
    }
}

/// The floor: driftgate's own listener, answering without parsing.
pub fn do_nothing(address: &str) {
    let allow = |body: &Bytes| {
        let uid = String::from_utf8_lossy(&body[..200]).split(r#""uid":""#).nth(1).unwrap()[..36].to_owned();
        (
            [("content-type", "application/json")],
            format!(
                r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{{"uid":"{uid}","allowed":true}}}}"#
            ),
        )
    };
    let record = move |body: Bytes| async move { std::fs::write("review.json", &body).map(|()| allow(&body)).unwrap() };
    let router = Router::new()
        .route("/nothing", post(move |body: Bytes| async move { allow(&body) }))
        .route("/record", post(record))
        .layer(DefaultBodyLimit::disable());
    let tls = rustls::ServerConfig::builder_with_provider(Arc::new(driftgate::certs::provider()))
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let tls = tls
        .with_single_cert(
            vec![CertificateDer::from_pem_file("tls.crt").unwrap()],
            PrivateKeyDer::from_pem_file("tls.key").unwrap(),
        )
        .unwrap();
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap().block_on(async {
        driftgate::webhook::serve(
            tokio::net::TcpListener::bind(address).await.unwrap(),
            tls,
            router,
            Default::default(),
        )
        .await
    });
}
