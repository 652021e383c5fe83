//! etcd, kube-apiserver and kube-controller-manager.

use std::{
    fs,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Process, eventually, free_port,
    process::{GO_GC, Watchdog},
    tool,
};

/// Each with its groups. `bob` and `carol` have no rights until a test grants some.
const USERS: [(&str, &str); 5] = [
    ("alice", "system:masters"),
    ("bob", "dev"),
    ("carol", "dev"),
    ("system:addon-manager", "system:masters"),
    ("system:kube-controller-manager", "controllers"),
];

/// Those that need no nodes and no cloud.
const CONTROLLERS: &str = "deployment,replicaset,statefulset,daemonset,job,garbagecollector,namespace,serviceaccount,serviceaccount-token,endpoint,clusterrole-aggregation,horizontalpodautoscaling,pvc-protection,pv-protection,persistentvolume-binder";

pub struct ControlPlane {
    controller_manager: Option<Process>,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    pub(crate) access: Access,
    _folder: TempDir,
    _cleaner: Watchdog,
}

/// What it takes to write a kubeconfig for this cluster.
#[derive(Clone)]
pub(crate) struct Access {
    pub folder: PathBuf,
    port: u16,
    pub etcd_port: u16,
    /// Part of every token, so that other users of the machine cannot guess one.
    secret: u64,
}

impl Access {
    pub fn token(&self, user: &str) -> String {
        format!("{user}-{}", self.secret)
    }

    /// A new, unused path in the sandbox's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}-{:x}", fastrand::u64(..)))
    }

    pub fn audit_log_size(&self) -> u64 {
        fs::metadata(self.folder.join("audit.log")).map_or(0, |log| log.len())
    }

    /// The requests in `namespace`, or in none, on which a webhook failed open since the log had `size` bytes.
    pub fn failed_open_since(&self, size: u64, namespace: &str) -> Vec<String> {
        let mut added = Vec::new();
        if let Ok(mut log) = fs::File::open(self.folder.join("audit.log")) {
            log.seek(SeekFrom::Start(size)).and_then(|_| log.read_to_end(&mut added)).unwrap();
        }
        let added = String::from_utf8_lossy(&added);
        // Another client's line may be cut off at either end.
        let events = added.lines().filter(|line| line.contains("failed-open.")).flat_map(serde_json::from_str::<Value>);
        let is_here = |event: &Value| event["objectRef"]["namespace"].as_str().is_none_or(|found| found == namespace);
        events.filter(is_here).map(|event| format!("{} {}", event["verb"], event["requestURI"])).collect()
    }

    pub fn kubeconfig(&self, token: &str, namespace: &str) -> PathBuf {
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": {"server": format!("https://127.0.0.1:{}", self.port), "certificate-authority": self.folder.join("apiserver.crt")}}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}}],
        });
        let path = self.path("kubeconfig");
        fs::write(&path, config.to_string()).unwrap();
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
        path
    }
}

impl ControlPlane {
    pub(crate) fn start() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("driftgate-sandbox-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .unwrap();
        let etcd_port = free_port();
        let access = Access { folder: folder.path().into(), port: free_port(), etcd_port, secret: fastrand::u64(..) };
        let key = rcgen::KeyPair::generate().unwrap();
        let tokens: String =
            USERS.iter().map(|(user, group)| format!("{},{user},{user},{group}\n", access.token(user))).collect();
        let audit = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata, verbs: [create, update, patch, delete]}]";
        for (name, content) in [
            ("sa.key", key.serialize_pem()),
            ("sa.pub", key.public_key_pem()),
            ("tokens.csv", tokens),
            ("audit.yaml", audit.into()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }

        let (client, peer) = (format!("http://127.0.0.1:{etcd_port}"), format!("http://127.0.0.1:{}", free_port()));
        let flags = format!(
            "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        let mut plane = Self {
            controller_manager: None,
            api_server: Mutex::default(),
            _etcd: spawn(&access, "etcd", &flags),
            _cleaner: Watchdog::new(r#"sleep 1; rm -rf "$1""#, folder.path()),
            _folder: folder,
            access,
        };
        plane.start_api_server("");

        let kubeconfig = plane.access.kubeconfig(&plane.access.token("system:kube-controller-manager"), "default");
        let flags = format!(
            "--kubeconfig={} --secure-port=0 --leader-elect=false --use-service-account-credentials \
             --service-account-private-key-file=sa.key --controllers={CONTROLLERS} --kube-api-qps=200 --kube-api-burst=200 \
             --horizontal-pod-autoscaler-sync-period=1s",
            kubeconfig.file_name().unwrap().display()
        );
        plane.controller_manager = Some(spawn(&plane.access, "kube-controller-manager", &flags));
        plane
    }

    pub fn folder(&self) -> &Path {
        &self.access.folder
    }

    /// The API server's audit log of writes, one JSON event a line.
    pub fn audit_log(&self) -> String {
        fs::read_to_string(self.folder().join("audit.log")).unwrap()
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    /// Starts the API server, with `more_flags`, and waits until it is ready.
    pub fn start_api_server(&self, more_flags: &str) {
        // The service range is loopback too, so nothing that a chart registers can leave the machine.
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:{} --secure-port={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --service-cluster-ip-range=127.96.0.0/16 --cert-dir=. --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --allow-privileged --service-account-issuer=https://kubernetes.default.svc \
             --service-account-key-file=sa.pub --service-account-signing-key-file=sa.key \
             --audit-policy-file=audit.yaml --audit-log-path=audit.log --audit-log-maxsize=10000 {more_flags}",
            self.access.etcd_port, self.access.port
        );
        let server = spawn(&self.access, "kube-apiserver", &flags);
        let mut ready = Command::new(tool("kubernetes", "kubectl"));
        ready
            .args(["get", "--raw=/readyz"])
            .env("HOME", self.folder())
            .env("KUBECONFIG", self.access.kubeconfig(&self.access.token("alice"), "default"));
        eventually("the API server is ready", || {
            assert!(server.exit_status().is_none(), "kube-apiserver exited:\n{}", server.stderr());
            std::thread::sleep(std::time::Duration::from_millis(200));
            ready.output().unwrap().status.success()
        });
        *self.api_server.lock().unwrap() = Some(server);
    }
}

fn spawn(access: &Access, program: &str, flags: &str) -> Process {
    let mut command = Command::new(tool("kubernetes", program));
    Process::spawn(
        command.args(flags.split_whitespace()).env_clear().envs([GO_GC]).current_dir(&access.folder),
        &access.path(program),
    )
}
