//! A real Kubernetes control plane on loopback, with driftgate installed from its chart.
//!
//! There is no kubelet, so pods never run. In their place, [`Sandbox`] runs `driftgate serve` as a
//! local process with the arguments of the chart's Deployment and the chart's ServiceAccount, and
//! forwards the chart's Service to the replicas that are ready.

mod aging;
mod chart;
mod control_plane;
mod forwarder;
mod process;
mod replica;
mod shell;
mod tools;

pub use chart::Chart;
pub use control_plane::ControlPlane;
pub use process::{Process, eventually, free_port, http_get};
pub use replica::Replica;
pub use shell::{Helm, Output, Shell};
pub use tools::{project, tool};

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use forwarder::Forwarder;

pub const NAMESPACE: &str = "driftgate-system";

pub struct Sandbox {
    // Fields drop in this order: the replicas before the cluster that they talk to.
    replicas: Arc<Mutex<Vec<Arc<Replica>>>>,
    forwarder: Mutex<Option<Forwarder>>,
    pub control_plane: ControlPlane,
    binary: PathBuf,
    service_port: u16,
}

impl Sandbox {
    /// A cluster with the chart installed from `values` (YAML) and one ready replica.
    pub fn start(binary: impl AsRef<Path>, values: &str) -> Self {
        let sandbox = Self::empty(binary);
        sandbox.install(Helm::V4, &project().join("charts/driftgate"), values).ok();
        sandbox.add_replica(&[]).wait_until_ready();
        sandbox.connect();
        sandbox
    }

    /// A cluster without driftgate. `binary` is what `driftgate` runs, in shells and as replicas.
    pub fn empty(binary: impl AsRef<Path>) -> Self {
        Self {
            replicas: Arc::default(),
            forwarder: Mutex::default(),
            control_plane: ControlPlane::start(),
            binary: binary.as_ref().into(),
            service_port: free_port(),
        }
    }

    /// A shell of the cluster administrator `alice`, in the namespace `default`, with Helm 4.
    pub fn shell(&self) -> Shell {
        Shell::new(&self.control_plane, &self.binary)
    }

    /// Installs or upgrades driftgate's chart. The Service gets a port that needs no root.
    pub fn install(&self, helm: Helm, chart: &Path, values: &str) -> Output {
        let command = format!(
            "helm upgrade --install driftgate '{}' --create-namespace --set service.port={} -f -",
            chart.display(),
            self.service_port
        );
        self.shell().with_helm(helm).in_namespace(NAMESPACE).pipe(values, &command)
    }

    pub fn service_port(&self) -> u16 {
        self.service_port
    }

    /// Starts a replica, without waiting for it. `extra` follows the Deployment's arguments and overrides them.
    pub fn add_replica(&self, extra: &[&str]) -> Arc<Replica> {
        self.add_replica_with(std::process::Command::new(&self.binary), extra)
    }

    /// The same, with `program` in place of the binary.
    pub fn add_replica_with(&self, program: std::process::Command, extra: &[&str]) -> Arc<Replica> {
        let replica =
            Arc::new(Replica::start(&self.control_plane, &self.shell().in_namespace(NAMESPACE), program, extra));
        self.replicas.lock().unwrap().push(replica.clone());
        replica
    }

    /// Every replica that was started, stopped ones included.
    pub fn replicas(&self) -> Vec<Arc<Replica>> {
        self.replicas.lock().unwrap().clone()
    }

    /// Where the API server dials the chart's Service.
    pub fn service_address(&self) -> SocketAddr {
        let template = "{.spec.clusterIP}:{.spec.ports[0].port}";
        self.shell()
            .in_namespace(NAMESPACE)
            .run(&format!("kubectl get service driftgate -o jsonpath='{template}'"))
            .ok()
            .stdout
            .parse()
            .unwrap()
    }

    /// The secret path at which replicas take reviews just now.
    pub fn admission_path(&self) -> String {
        let template = "{.webhooks[0].clientConfig.service.path}";
        self.shell()
            .run(&format!("kubectl get mutatingwebhookconfiguration/driftgate -o jsonpath='{template}'"))
            .ok()
            .stdout
    }

    /// Forwards the Service to the ready replicas, and waits until the API server calls one.
    pub fn connect(&self) {
        self.disconnect();
        *self.forwarder.lock().unwrap() = Some(Forwarder::start(self.service_address(), self.replicas.clone()));
        self.wait_until_called();
    }

    /// Replaces all replicas with one that listens at the Service's address. A forwarder in user space
    /// costs time that kube-proxy's rules do not.
    pub fn serve_directly(&self) -> Arc<Replica> {
        self.disconnect();
        self.replicas().iter().for_each(|replica| replica.kill());
        let replica = self.add_replica(&[&format!("--listen={}", self.service_address())]);
        replica.wait_until_ready();
        self.wait_until_called();
        replica
    }

    fn wait_until_called(&self) {
        let probe = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"probe","labels":{"owner":"helm","driftgate.io/probe":"true"}}}"#;
        let shell = self.shell();
        eventually("the API server calls the webhook", || {
            shell.pipe(probe, "kubectl create --dry-run=server -o json -f -").stdout.contains("certificateExpires")
        });
    }

    /// Leaves the Service's address with no listener and no connection, as with no endpoints.
    pub fn disconnect(&self) {
        self.forwarder.lock().unwrap().take();
    }

    /// Writes the policy ConfigMap, and waits until every running replica has loaded it.
    pub fn set_policy(&self, policy: &str) {
        let loads = |replica: &Replica| replica.log().matches("policy loaded").count();
        let before: Vec<_> = self
            .replicas()
            .into_iter()
            .filter(|replica| replica.is_ready())
            .map(|replica| (loads(&replica), replica))
            .collect();
        let patch = serde_json::json!({"data": {"policy.yaml": format!("{policy}\n# {}\n", fastrand::u64(..))}});
        self.shell()
            .in_namespace(NAMESPACE)
            .pipe(&patch.to_string(), "kubectl patch configmap driftgate-policy --type=merge --patch-file=/dev/stdin")
            .ok();
        eventually("the policy is loaded", || before.iter().all(|(count, replica)| loads(replica) > *count));
    }

    /// The audit lines that all replicas have printed.
    pub fn audit(&self) -> Vec<serde_json::Value> {
        self.replicas().iter().flat_map(|replica| replica.audit()).collect()
    }
}
