//! One `driftgate serve` process, standing in for a pod of the chart's Deployment.

use std::{net::SocketAddr, ops::Deref, process::Command};

use serde_json::Value;

use crate::{ControlPlane, NAMESPACE, Process, Shell, eventually, free_port, http_get};

pub struct Replica {
    process: Process,
    pub address: SocketAddr,
    pub ops_address: SocketAddr,
}

impl Replica {
    pub(crate) fn start(plane: &ControlPlane, admin: &Shell, mut program: Command, extra: &[&str]) -> Self {
        let deployment = admin.get("deployment/driftgate");
        let pod = &deployment["spec"]["template"]["spec"];
        let token = admin
            .run(&format!("kubectl create token {} --duration=24h", pod["serviceAccountName"].as_str().unwrap()))
            .ok()
            .stdout;

        let [address, ops_address] = [free_port(), free_port()].map(|port| SocketAddr::from(([127, 0, 0, 1], port)));
        let address = extra.iter().find_map(|flag| flag.strip_prefix("--listen=")?.parse().ok()).unwrap_or(address);
        let mut overrides = vec![format!("--listen={address}"), format!("--ops-listen={ops_address}")];
        overrides.extend(extra.iter().filter(|flag| !flag.starts_with("--listen=")).map(ToString::to_string));
        let flag = |argument: &str| argument.split('=').next().map(String::from);
        let declared =
            pod["containers"][0]["args"].as_array().unwrap().iter().map(|argument| argument.as_str().unwrap());
        program
            .args(declared.filter(|argument| !overrides.iter().any(|other| flag(other) == flag(argument))))
            .args(&overrides);
        program.env("KUBECONFIG", plane.access.kubeconfig(token.trim(), NAMESPACE));
        Self { process: Process::spawn(&mut program, &plane.access.path("driftgate")), address, ops_address }
    }

    pub fn is_ready(&self) -> bool {
        http_get(self.ops_address, "/readyz").is_some_and(|(status, _)| status == 200)
    }

    pub fn wait_until_ready(&self) {
        eventually("the replica is ready", || {
            assert!(self.exit_status().is_none(), "driftgate exited:\n{}", self.log());
            self.is_ready()
        });
    }

    pub fn log(&self) -> String {
        self.stderr()
    }

    pub fn audit(&self) -> Vec<Value> {
        // A line may be printed a moment after its request is answered.
        let counted = if self.is_ready() { self.metric("driftgate_verdicts_total") as usize } else { 0 };
        eventually("every verdict is printed", || self.stdout().matches('\n').count() >= counted);
        self.stdout()
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// The sum of the series that start with `prefix`, such as `driftgate_faults_total`.
    pub fn metric(&self, prefix: &str) -> f64 {
        let (_, text) = http_get(self.ops_address, "/metrics").unwrap();
        text.lines()
            .filter(|line| line.starts_with(prefix))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
