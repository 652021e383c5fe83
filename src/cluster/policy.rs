//! The policy in force: the last good content of its ConfigMap.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    runtime::watcher::{Config, Event},
};
use parking_lot::RwLock;

use super::{Cluster, watch::follow};
use crate::{
    metrics::Metrics,
    policy::{self, Policy},
};

#[derive(Default)]
pub struct LivePolicy {
    last_good: RwLock<Option<Arc<Policy>>>,
    problem: RwLock<Option<String>>,
}

impl LivePolicy {
    pub fn get(&self) -> Option<Arc<Policy>> {
        self.last_good.read().clone()
    }

    /// Why the policy in force is not the one in the ConfigMap.
    pub fn problem(&self) -> Option<String> {
        self.problem.read().clone()
    }

    pub async fn run(&self, cluster: &Cluster, namespace: &str, metrics: &Metrics) {
        let config = Config::default().fields(&format!("metadata.name={}", policy::CONFIG_MAP));
        let mut listed = None;
        follow(Api::namespaced(cluster.client.clone(), namespace), config, |event| match event {
            Event::Init => listed = None,
            Event::InitApply(config_map) => listed = Some(config_map),
            Event::InitDone => self.load(listed.take(), metrics),
            Event::Apply(config_map) => self.load(Some(config_map), metrics),
            Event::Delete(_) => self.load(None, metrics),
        })
        .await
    }

    fn load(&self, config_map: Option<ConfigMap>, metrics: &Metrics) {
        let data = config_map
            .map(|config_map| config_map.data.unwrap_or_default())
            .ok_or(format!("the ConfigMap {} does not exist", policy::CONFIG_MAP));
        let parsed = data.and_then(|data| {
            Policy::from_config_map(data.get(policy::KEY).map(String::as_str)).map_err(|error| error.to_string())
        });
        metrics.policy_stale.set(parsed.is_err().into());
        *self.problem.write() = parsed.as_ref().err().cloned();
        match parsed {
            Ok(policy) => {
                *self.last_good.write() = Some(Arc::new(policy));
                tracing::info!("policy loaded");
            }
            Err(cause) => tracing::error!(cause, "policy not loaded; the last good one, if any, stays in force"),
        }
    }
}
