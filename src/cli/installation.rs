//! Whether driftgate is at work in the cluster, where, and under which policy.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};

use super::{output, session::Session};
use crate::{
    cluster::{ApiError, Resource},
    field::Json,
    object::Live,
    policy::{self, Policy},
};

#[derive(Default)]
pub struct Installation {
    /// False if driftgate is not installed, or the kill switch was used.
    pub is_active: bool,
    /// The default one in that case, which still says who the owners are.
    pub policy: Policy,
    configuration: Option<Live>,
}

impl Installation {
    /// What the caller may not read is taken to be the default.
    pub async fn find(session: &Session) -> anyhow::Result<Self> {
        let configuration = match session.configurations().await {
            Ok([]) => return Ok(Self::default()),
            configurations => configurations.into_iter().flatten().next().cloned(),
        };
        let parsed =
            match session.cluster.get(&Resource::core("ConfigMap"), session.home().await, policy::CONFIG_MAP).await {
                Ok(None) => Err("is missing"),
                Ok(Some(stored)) => Policy::from_config_map(stored.object.json()).map_err(|_| "is invalid"),
                Err(error) if error.code == ApiError::FORBIDDEN => Err("is not yours to read"),
                Err(error) => return Err(error.into()),
            };
        let policy = parsed.unwrap_or_else(|why| {
            output::note(&format!("note: the policy {why}, so predictions assume the default one"));
            Policy::default()
        });
        Ok(Self { is_active: true, policy, configuration })
    }

    /// The policy, unless the API server does not call driftgate for this namespace.
    pub fn policy_in(&self, namespace: Option<Json>) -> Option<&Policy> {
        let hidden = self
            .configuration
            .as_ref()
            .zip(namespace)
            .is_some_and(|(configuration, namespace)| hides(configuration, namespace));
        (self.is_active && !hidden).then_some(&self.policy)
    }
}

pub fn hides(configuration: &Live, namespace: Json) -> bool {
    let labels: Option<BTreeMap<String, String>> =
        namespace.at(&["metadata", "labels"]).and_then(|labels| serde_json::from_value(labels.to_value()).ok());
    let selector = || {
        let selector = configuration.object.json().get("webhooks")?.items().next()?.get("namespaceSelector")?;
        Selector::try_from(serde_json::from_value::<LabelSelector>(selector.to_value()).ok()?).ok()
    };
    selector().is_some_and(|selector| !selector.matches(&labels.unwrap_or_default()))
}
