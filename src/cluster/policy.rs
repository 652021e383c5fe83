//! The policy's ConfigMap. The policy in force is its last good content.

use std::sync::Arc;

use hyper::{
    StatusCode,
    header::{HeaderValue, WARNING},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams},
    runtime::watcher::{Config, Event},
};
use parking_lot::RwLock;
use serde_json::json;

use super::{ApiError, Cluster, Resource, Result, watch::follow};
use crate::{
    field::Doc,
    marks::{PROBE, PROBE_ANSWER},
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
        let parsed = match config_map {
            Some(config_map) => {
                Policy::from_config_map(Doc::from(&json!(config_map)).json()).map_err(|error| error.to_string())
            }
            None => Err(format!("the ConfigMap {} does not exist", policy::CONFIG_MAP)),
        };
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

impl Cluster {
    /// Whether the API server gets through to any replica. It is asked for a dry run on the policy, which
    /// the webhook answers with a warning.
    pub async fn calls_webhook(&self, home: &str) -> Result<bool> {
        let probe = Patch::Merge(json!({"metadata": {"labels": {PROBE: "true"}}}));
        let request = Resource::core("ConfigMap").request(home).patch(
            policy::CONFIG_MAP,
            &PatchParams::default().dry_run(),
            &probe,
        )?;
        let response = self.client.send(request.map(Into::into)).await?;
        let is_answer = |warning: &HeaderValue| warning.to_str().is_ok_and(|text| text.contains(PROBE_ANSWER));
        match response.status() {
            _ if response.headers().get_all(WARNING).iter().any(is_answer) => Ok(true),
            StatusCode::OK => Ok(false),
            status => Err(ApiError::new(status.as_u16(), "the dry run failed")),
        }
    }
}
