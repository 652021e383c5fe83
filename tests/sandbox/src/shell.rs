//! Running commands as a user would type them.

use std::{
    env, fmt, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;

use crate::{ControlPlane, control_plane::Access, process::GO_GC, tool};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Helm {
    V3,
    V4,
}

/// A working folder, a kubeconfig, and `kubectl`, `helm`, `helm3`, `helm4` and `driftgate` on the PATH.
#[derive(Clone)]
pub struct Shell {
    pub(crate) access: Access,
    folder: PathBuf,
    token: String,
    kubeconfig: PathBuf,
    pub namespace: String,
    pub helm: Helm,
}

impl Shell {
    pub(crate) fn new(plane: &ControlPlane, driftgate: &Path) -> Self {
        let (access, folder) = (plane.access.clone(), plane.access.path("work"));
        let bin = folder.join(".bin");
        fs::create_dir_all(&bin).unwrap();
        let programs = [
            ("kubectl", tool("kubernetes", "kubectl")),
            ("helm3", tool("helm3", "helm")),
            ("helm4", tool("helm4", "helm")),
            ("driftgate", driftgate.into()),
        ];
        for (name, program) in programs {
            symlink(program, bin.join(name)).unwrap();
        }
        let token = access.token("alice");
        Self {
            kubeconfig: access.kubeconfig(&token, "default"),
            access,
            folder,
            token,
            namespace: "default".into(),
            helm: Helm::V4,
        }
    }

    pub fn with_helm(&self, helm: Helm) -> Self {
        Self { helm, ..self.clone() }
    }

    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { kubeconfig: self.access.kubeconfig(&self.token, namespace), namespace: namespace.into(), ..self.clone() }
    }

    /// `alice`, `bob`, `carol` or `system:addon-manager`.
    pub fn as_user(&self, user: &str) -> Self {
        Self { token: self.access.token(user), ..self.clone() }.in_namespace(&self.namespace)
    }

    /// A ServiceAccount that exists in this shell's namespace.
    pub fn as_account(&self, name: &str) -> Self {
        Self { token: self.run(&format!("kubectl create token {name}")).ok().stdout.trim().into(), ..self.clone() }
            .in_namespace(&self.namespace)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The folders that this shell puts in front of the PATH.
    pub fn tool_path(&self) -> String {
        let helm = tool(if self.helm == Helm::V3 { "helm3" } else { "helm4" }, "helm");
        format!("{}:{}", self.folder.join(".bin").display(), helm.parent().unwrap().display())
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// A bash script, ready to spawn, that sees nothing of the developer's own configuration.
    pub fn command(&self, script: &str) -> Command {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", script]).current_dir(&self.folder).stdin(Stdio::null()).env_clear();
        bash.env("PATH", format!("{}:{}", self.tool_path(), env::var("PATH").unwrap()))
            .env("HOME", &self.access.folder)
            .env("KUBECONFIG", &self.kubeconfig)
            .envs([GO_GC]);
        bash
    }

    pub fn run(&self, script: &str) -> Output {
        self.output(script, &mut self.command(script))
    }

    pub fn pipe(&self, input: &str, script: &str) -> Output {
        let path = self.access.path("stdin");
        fs::write(&path, input).unwrap();
        self.output(script, self.command(script).stdin(fs::File::open(path).unwrap()))
    }

    fn output(&self, script: &str, command: &mut Command) -> Output {
        let logged_before = self.access.audit_log_size();
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let failed_open = self.access.failed_open_since(logged_before, &self.namespace);
        Output { script: script.into(), code: output.status.code().unwrap_or(-1), stdout, stderr, failed_open }
    }

    /// `kubectl get OBJECT -o json`, with managedFields.
    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.run(&format!("kubectl get {object} -o json --show-managed-fields")).ok().json()
    }

    /// One pass of the addon manager over `folder`: its real commands, under its own identity.
    /// As in the real one, a selector that matches no file is no failure.
    pub fn addon_pass(&self, folder: &str) -> Output {
        let mode = "addonmanager.kubernetes.io/mode";
        self.as_user("system:addon-manager").run(&format!(
            r#"kubectl create -f '{folder}' -l {mode}=EnsureExists --recursive 2>/dev/null || true
               for selector in 'kubernetes.io/cluster-service=true,{mode}!=EnsureExists' 'kubernetes.io/cluster-service!=true,{mode}=Reconcile'; do
                 output=$(kubectl apply -f '{folder}' -l "$selector" --prune --recursive 2>&1) || [[ $output == *'no objects passed to apply' ]] || {{ echo "$output"; exit 1; }}
                 grep -v -e 'no objects passed' -e Deprecated -e 'is deprecated' <<< "$output" || true
               done"#
        ))
    }
}

#[derive(Clone)]
pub struct Output {
    script: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// The requests that the API server let through meanwhile because it could not call a webhook.
    failed_open: Vec<String>,
}

impl Output {
    /// Standard error and then standard output.
    pub fn text(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Succeeded with no word from driftgate, and not because a call to it failed.
    #[track_caller]
    pub fn silent(self) -> Self {
        assert!(self.failed_open.is_empty(), "the webhook failed open on {:?}: {self}", self.failed_open);
        self.ok().lacks("driftgate:")
    }

    /// Succeeded with no word from driftgate, because a call to it failed.
    #[track_caller]
    pub fn unchecked(self) -> Self {
        assert!(!self.failed_open.is_empty(), "no call to the webhook failed: {self}");
        self.ok().lacks("driftgate:")
    }

    #[track_caller]
    pub fn fails_with(self, reason: &str) -> Self {
        assert_ne!(self.code, 0, "{self}");
        self.says(reason)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "expected {text:?} in: {self}");
        self
    }

    #[track_caller]
    pub fn lacks(self, text: &str) -> Self {
        assert!(!self.text().contains(text), "did not expect {text:?} in: {self}");
        self
    }

    /// The rest of the line after `lead`: a suggested command, as printed. Helm puts warnings in quotes.
    #[track_caller]
    pub fn after(&self, lead: &str) -> String {
        let text = self.clone().says(lead).text();
        text.split_once(lead).unwrap().1.lines().next().unwrap_or_default().trim_end_matches('"').into()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "$ {}\n{}[exit {}]", self.script, self.text(), self.code)
    }
}
