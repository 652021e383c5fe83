//! The cluster that most tests share, and a namespace of its own for each of them.

use std::{
    ops::Deref,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use driftgate::{
    cluster::{Cluster, Write},
    field::Doc,
    object::Target,
};
use kube::config::Kubeconfig;
use sandbox::{Helm, NAMESPACE, Output, Replica, Sandbox, Shell, eventually, project};
use serde_json::Value;

pub const MONTHS: Duration = Duration::from_hours(100 * 24);

pub const BINARY: &str = env!("CARGO_BIN_EXE_driftgate");

/// A test picks its settings by labelling its namespace.
const VALUES: &str = "
logLevel: trace
policy:
  rules:
  - {name: strict, match: {namespaceLabels: {mode: deny}}, mode: deny, hint: Change it in the deploy repository.}
  - {match: {namespaceLabels: {mode: annotate}}, mode: annotate}
  - {match: {namespaceLabels: {mode: 'off'}}, mode: off}
  - {match: {namespaceLabels: {onUpgrade: reset-all}}, onUpgrade: reset-all}
  - {match: {namespaceLabels: {onUpgrade: leave}}, onUpgrade: leave}
  - {name: settled, match: {namespaceLabels: {onUpgrade: refuse}}, onUpgrade: refuse}
  - {match: {namespaceLabels: {frozen: deny}}, frozen: deny}
  - {match: {namespaceLabels: {frozen: 'off'}}, frozen: 'off'}
  - {match: {namespaceLabels: {paths: custom}}, freeze: [data.region], thaw: [spec.loadBalancerIP]}
  - {name: critical, match: {labels: {tier: critical}}, mode: deny}
  - {match: {labels: {tier: scratch}}, mode: off}
";

pub fn cluster() -> &'static Sandbox {
    static CLUSTER: LazyLock<Sandbox> = LazyLock::new(|| start(VALUES));
    &CLUSTER
}

/// A cluster of one's own, for a test that changes or breaks driftgate itself.
pub fn start(values: &str) -> Sandbox {
    let sandbox = Sandbox::start(BINARY, values);
    let crd = project().join("tests/charts/web/crds");
    sandbox.shell().run(&format!("kubectl apply --server-side --field-manager=helm -f '{0}' && until kubectl get widgets; do sleep 0.1; done", crd.display())).ok();
    sandbox
}

/// The start of a command that calls a replica's admission port, and prints the status after the answer.
pub fn curl(shell: &Shell, replica: &Replica, path: &str) -> String {
    shell
        .run(&format!(
            "kubectl get secret/driftgate-ca -n {NAMESPACE} -o jsonpath='{{.data.ca\\.crt}}' | base64 -d > ca.crt"
        ))
        .ok();
    let (host, address) = (format!("driftgate.{NAMESPACE}.svc"), replica.address);
    format!(
        "curl -sS --noproxy '*' --cacert ca.crt --connect-to {host}:443:{address} -w '%{{http_code}}' 'https://{host}{path}'"
    )
}

/// A shell in a new namespace, with the test chart in `./web`.
#[derive(Clone)]
pub struct Shop(pub Shell);

impl Shop {
    /// On the shared cluster, with the release `web` installed. `labels` are as for `kubectl label`.
    pub fn installed(helm: Helm, labels: &str) -> Self {
        let shop = Self::empty(helm, labels);
        shop.run("helm install web ./web").silent();
        shop
    }

    pub fn empty(helm: Helm, labels: &str) -> Self {
        Self::on(cluster(), helm, labels)
    }

    pub fn on(sandbox: &Sandbox, helm: Helm, labels: &str) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("shop-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let shell = sandbox.shell().with_helm(helm).in_namespace(&namespace);
        let labels: serde_json::Map<_, _> = labels
            .split_whitespace()
            .filter_map(|label| label.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let manifest = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}});
        shell
            .pipe(
                &manifest.to_string(),
                &format!("kubectl create -f - && cp -r '{}' .", project().join("tests/charts/web").display()),
            )
            .ok();
        Self(shell)
    }

    /// The same with the release as old as real ones are.
    pub fn aged(helm: Helm, labels: &str) -> Self {
        let shop = Self::installed(helm, labels);
        shop.age("web", MONTHS);
        shop
    }

    /// The same namespace as another user, who may do anything in it but override driftgate.
    pub fn tenant(&self, user: &str) -> Self {
        self.grant(&format!("--user={user}"));
        Self(self.as_user(user))
    }

    /// The same for a new ServiceAccount.
    pub fn account(&self, name: &str) -> Self {
        self.run(&format!("kubectl get serviceaccount {name} || kubectl create serviceaccount {name}")).ok();
        self.grant(&format!("--serviceaccount={}:{name}", self.namespace));
        Self(self.as_account(name))
    }

    fn grant(&self, subject: &str) {
        let role = r#"{"apiVersion":"rbac.authorization.k8s.io/v1","kind":"Role","metadata":{"name":"tenant"},"rules":[{"apiGroups":["","apps","batch","autoscaling","example.com"],"resources":["*"],"verbs":["*"]}]}"#;
        self.pipe(
            role,
            &format!(
                "kubectl apply -f - && kubectl create rolebinding tenant-{} --role=tenant {subject}",
                fastrand::u32(..)
            ),
        )
        .ok();
    }

    #[track_caller]
    pub fn field(&self, object: &str, pointer: &str) -> Value {
        self.get(object).pointer(pointer).cloned().unwrap_or_default()
    }

    /// A field of the container of `deployment/web`.
    #[track_caller]
    pub fn container(&self, pointer: &str) -> Value {
        self.field("deployment/web", &format!("/spec/template/spec/containers/0{pointer}"))
    }

    /// The drift record as `PATH KIND AUTHOR` lines. The label must agree with it.
    #[track_caller]
    pub fn record(&self, object: &str) -> Vec<String> {
        let metadata = self.field(object, "/metadata");
        let record: Value =
            serde_json::from_str(metadata["annotations"]["driftgate.io/drift"].as_str().unwrap_or("null")).unwrap();
        assert_eq!(metadata["labels"]["driftgate.io/drifted"] == "true", !record.is_null(), "{metadata}");
        let line = |entry: &Value| ["path", "kind", "by"].map(|key| entry[key].as_str().unwrap()).join(" ");
        record["fields"].as_array().into_iter().flatten().map(line).collect()
    }

    /// Waits for the record, which follows a scale by a moment.
    #[track_caller]
    pub fn expect_record(&self, object: &str, lines: &[&str]) {
        let mut tries = 0..40;
        eventually("the record is written", || self.record(object) == lines || tries.next().is_none());
        assert_eq!(self.record(object), lines);
    }

    /// Scales `deployment/web` and waits until that is recorded.
    pub fn scale(&self, replicas: u32) -> Output {
        let output = self.run(&format!("kubectl scale deployment/web --replicas={replicas}")).ok();
        eventually("the scale is recorded", || {
            self.record("deployment/web").iter().any(|line| line.starts_with("spec.replicas"))
        });
        output
    }

    /// The number of ReplicaSets, once the Deployment controller has caught up.
    pub fn rollouts(&self) -> usize {
        eventually("the Deployment is observed", || {
            Some(self.get("deployment/web"))
                .is_some_and(|web| web["status"]["observedGeneration"] == web["metadata"]["generation"])
        });
        self.get("replicasets")["items"].as_array().unwrap().len()
    }

    /// How many rollouts `deployment/web` has had, returns to an old ReplicaSet included.
    pub fn revision(&self) -> u32 {
        self.rollouts();
        self.field("deployment/web", "/metadata/annotations/deployment.kubernetes.io~1revision")
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    }

    /// The shared cluster's audit lines with this verdict about this namespace.
    pub fn audited(&self, verdict: &str) -> Vec<Value> {
        cluster()
            .audit()
            .into_iter()
            .filter(|line| line["object"]["namespace"] == self.namespace && line["verdict"] == verdict)
            .collect()
    }

    /// Runs a kubectl `command` as a node, for which the API server does not call driftgate.
    pub fn unseen(&self, command: &str) {
        let role = format!("{}-unseen", self.namespace);
        self.run(&format!("kubectl create rolebinding {role} --clusterrole=cluster-admin --user=system:node:unseen --dry-run=client -o yaml | kubectl apply -f -")).ok();
        self.run(&format!("{command} --as=system:node:unseen")).silent();
    }
}

impl Deref for Shop {
    type Target = Shell;

    fn deref(&self) -> &Shell {
        &self.0
    }
}

/// What `kubectl patch --type=json` sends, without a process for each of thousands of requests.
pub struct Api {
    cluster: Cluster,
    runtime: tokio::runtime::Runtime,
}

impl Api {
    pub fn new(shell: &Shell) -> Self {
        Self::connect(Kubeconfig::read_from(shell.kubeconfig()).unwrap())
    }

    /// As a node, for which the API server does not call driftgate.
    pub fn unseen(shell: &Shell) -> Self {
        let mut kubeconfig = Kubeconfig::read_from(shell.kubeconfig()).unwrap();
        let user = kubeconfig.auth_infos[0].auth_info.as_mut().unwrap();
        (user.impersonate, user.impersonate_groups) =
            (Some("system:node:unseen".into()), Some(vec!["system:masters".into()]));
        Self::connect(kubeconfig)
    }

    fn connect(kubeconfig: Kubeconfig) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        Self { cluster: runtime.block_on(async { Cluster::new(kubeconfig.try_into().unwrap()) }), runtime }
    }

    pub fn patch(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
        operations: &Value,
    ) -> Result<Value, String> {
        let target = Target::new(
            api_version,
            kind,
            Doc::from(&serde_json::json!({"metadata": {"namespace": namespace, "name": name}})).json(),
        );
        let patch = self.cluster.patch(
            &target,
            serde_json::from_value(operations.clone()).unwrap(),
            Write { manager: "kubectl-patch", dry_run: false },
        );
        self.runtime.block_on(patch).map(|object| object.json().to_value()).map_err(|error| error.to_string())
    }
}
