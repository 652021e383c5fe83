//! driftgate's own webhook configurations, in which the server fills in the CA bundle and the paths.

use json_patch::{AddOperation, PatchOperation, jsonptr::PointerBuf};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::Api;
use tokio::sync::Notify;

use super::{Cluster, Result, Write, on_change};
use crate::{
    field::Json,
    object::{Live, ObjectId},
    render::patch,
};

/// The name of the Service and of both webhook configurations.
pub const CONFIGURATION: &str = "driftgate";
const KINDS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

pub fn entries(configuration: &Live) -> impl Iterator<Item = Json<'_>> {
    configuration.object.json().get("webhooks").into_iter().flat_map(Json::items)
}

impl Cluster {
    /// The webhook configurations that exist, the mutating one first.
    pub async fn configurations(&self) -> Result<Vec<Live>> {
        let mut configurations = Vec::new();
        for kind in KINDS {
            let id = ObjectId { kind: kind.into(), name: CONFIGURATION.into(), ..ObjectId::default() };
            configurations.extend(self.get_target("admissionregistration.k8s.io/v1", &id).await?);
        }
        Ok(configurations)
    }

    /// Wakes `changed` whenever one of them may have changed.
    pub async fn on_configuration_change(&self, changed: &Notify) {
        tokio::join!(
            on_change(Api::<MutatingWebhookConfiguration>::all(self.client.clone()), CONFIGURATION, changed),
            on_change(Api::<ValidatingWebhookConfiguration>::all(self.client.clone()), CONFIGURATION, changed),
        );
    }

    /// Sets `field`, such as `service/path`, in the `clientConfig` of each entry that `value` has a value for.
    pub async fn set_in_entries(
        &self,
        configuration: &Live,
        field: &str,
        value: impl Fn(Json) -> Option<String>,
    ) -> Result<()> {
        let set = |(index, entry)| {
            let path = PointerBuf::from_tokens(format!("webhooks/{index}/clientConfig/{field}").split('/'));
            Some(PatchOperation::Add(AddOperation { path, value: value(entry)?.into() }))
        };
        let operations: Vec<_> = entries(configuration).enumerate().filter_map(set).collect();
        if !operations.is_empty() {
            let operations = patch::conditional(operations, configuration.object.json());
            self.patch(&configuration.target, operations, Write::SERVER).await?;
        }
        Ok(())
    }
}
