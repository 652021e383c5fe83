//! Finding the cluster and the identity as kubectl does:
//! <https://kubernetes.io/docs/concepts/configuration/organize-cluster-access-kubeconfig/#merging-kubeconfig-files>

use std::{env, path::PathBuf};

use anyhow::{Context, anyhow};
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

#[derive(clap::Args)]
pub struct Connection {
    /// The kubeconfig context
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file, in place of $KUBECONFIG
    #[arg(long, global = true)]
    kubeconfig: Option<PathBuf>,
    /// Act as this user or ServiceAccount
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// Act as a member of this group; may be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// Act with this UID
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
}

impl Connection {
    pub async fn config(self) -> anyhow::Result<Config> {
        let files = self.kubeconfig.map_or_else(existing_files, |file| vec![file]);
        let merged = merge(&files).map_err(unreadable)?;
        // A kubeconfig that is broken must not fall back to the cluster that this pod runs in.
        let mut config = if merged.clusters.is_empty() && merged.current_context.is_none() && self.context.is_none() {
            Config::incluster().ok().context("found no usable kubeconfig: set KUBECONFIG or pass --kubeconfig")?
        } else {
            let options = KubeConfigOptions { context: self.context, ..KubeConfigOptions::default() };
            Config::from_custom_kubeconfig(merged, &options).await.map_err(unreadable)?
        };
        let identity = &mut config.auth_info;
        identity.impersonate = self.as_user.or(identity.impersonate.take());
        identity.impersonate_uid = self.as_uid.or(identity.impersonate_uid.take());
        if !self.as_group.is_empty() {
            identity.impersonate_groups = Some(self.as_group);
        }
        Ok(config)
    }
}

/// Those in `$KUBECONFIG`, or else `~/.kube/config`.
fn existing_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    // One that may exist, but cannot be looked at, stays and is reported.
    files.retain(|file| file.try_exists().unwrap_or(true));
    files
}

/// The first file to set a value wins. kubectl writes `current-context: ""` for one that is not set.
fn merge(files: &[PathBuf]) -> Result<Kubeconfig, KubeconfigError> {
    let mut merged = Kubeconfig::default();
    for file in files {
        let mut next = Kubeconfig::read_from(file)?;
        next.current_context.take_if(|context| context.is_empty());
        merged = merged.merge(next)?;
    }
    Ok(merged)
}

/// The parser's message can quote a line with a token in it.
fn unreadable(error: KubeconfigError) -> anyhow::Error {
    anyhow!("cannot load the kubeconfig: {}", error.to_string().lines().next().unwrap_or_default())
}
