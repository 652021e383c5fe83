//! The DriftEvent, and the Kubernetes Event that goes with it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api,
    api::{ApiResource, GroupVersionKind, NotUsed, Object, Patch, PatchParams, PostParams},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::parts;
use crate::{
    cluster::{ApiError, Cluster, Result},
    render::audit::{AuditRecord, Outcome},
};

pub const VERDICT_LABEL: &str = "driftgate.io/verdict";

pub type DriftEvent = Object<DriftEventSpec, NotUsed>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DriftEventSpec {
    /// The first occurrence.
    #[serde(flatten)]
    pub record: AuditRecord,
    pub count: u64,
    pub last_time: Timestamp,
    /// Each as JSON text, since the API server would drop the nulls inside a value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lost_values: BTreeMap<String, String>,
    /// How many DriftEvents hold the lost values, if they are too large for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,
    /// On each of those but the first, the name of the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<String>,
}

impl DriftEventSpec {
    pub(super) fn new(mut record: AuditRecord) -> Self {
        let lost_values =
            std::mem::take(&mut record.lost).into_iter().map(|(path, value)| (path, value.to_string())).collect();
        Self { count: 1, last_time: record.time, lost_values, record, parts: None, part_of: None }
    }
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk("driftgate.io", "v1", "DriftEvent"))
}

pub fn api(cluster: &Cluster, namespace: &str) -> Api<DriftEvent> {
    Api::namespaced_with(cluster.client.clone(), namespace, &resource())
}

pub(super) struct Store {
    cluster: Cluster,
    events: Api<DriftEvent>,
}

impl Store {
    pub fn new(cluster: &Cluster, namespace: &str) -> Self {
        Self { cluster: cluster.clone(), events: api(cluster, namespace) }
    }

    /// Creates the DriftEvent or raises its count. False if it was there and does not count repeats.
    pub async fn write(&self, spec: &DriftEventSpec) -> Result<bool> {
        let record = &spec.record;
        let mut is_new = false;
        for (name, part) in parts::split(spec) {
            is_new = self.create(&name, part).await?;
        }
        let total = match is_new {
            true => spec.count,
            false if record.once => return Ok(false),
            false => {
                let stored = self.events.get(&record.name).await?;
                let total = stored.spec.count + spec.count;
                let patch = json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "spec": {"count": total, "lastTime": spec.last_time.max(stored.spec.last_time)}});
                self.events.patch(&record.name, &PatchParams::default(), &Patch::Merge(patch)).await?;
                total
            }
        };
        // The object's namespace may be gone; the DriftEvent is the durable copy.
        if let Err(error) = self.announce(spec, total).await {
            tracing::debug!(cause = error.to_string(), "Event not written");
        }
        Ok(true)
    }

    /// False if it is there already.
    async fn create(&self, name: &str, spec: DriftEventSpec) -> Result<bool> {
        let labels = [(VERDICT_LABEL.into(), spec.record.verdict.name().into())];
        let mut event = DriftEvent::new(name, &resource(), spec);
        event.metadata.labels = Some(labels.into());
        match self.events.create(&PostParams::default(), &event).await.map_err(ApiError::from) {
            Err(error) if error.code == ApiError::CONFLICT => Ok(false),
            result => result.map(|_| true),
        }
    }

    async fn announce(&self, spec: &DriftEventSpec, total: u64) -> Result<()> {
        let record = &spec.record;
        if record.verdict == Outcome::Dropped {
            return Ok(());
        }
        let namespace =
            Some(record.object.namespace.as_str()).filter(|namespace| !namespace.is_empty()).unwrap_or("default");
        let (name, verdict) = (format!("driftgate-{}", record.name), record.verdict.name());
        let event: Value = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": record.object,
            "type": if matches!(record.verdict, Outcome::Recorded | Outcome::Held) { "Normal" } else { "Warning" },
            "reason": format!("Drift{}{}", verdict[..1].to_uppercase(), &verdict[1..]),
            "message": format!("{}: {}", record.user, record.message),
            "source": {"component": "driftgate"},
            "firstTimestamp": record.time,
            "lastTimestamp": spec.last_time,
            "count": total.min(i32::MAX as u64),
        });
        Api::<Event>::namespaced(self.cluster.client.clone(), namespace)
            .patch(&name, &PatchParams::apply("driftgate").force(), &Patch::Apply(event))
            .await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole() {
        let stored = json!({
            "version": 1, "time": "2027-01-01T00:00:00Z", "lastTime": "2027-01-01T01:00:00Z", "count": 2, "verdict": "reset",
            "user": "alice", "groups": ["dev"], "client": "helm", "operation": "CREATE", "requestUID": "r",
            "object": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "web", "uid": "u"},
            "owner": "helm", "release": "shop/web", "rule": "production", "reason": "incident", "message": "m",
            "fields": [{"path": "data.a", "kind": "changed", "from": "1", "to": "2", "by": "bob"}],
            "lostValues": {"data.a": "\"x\""},
        });
        assert_eq!(
            serde_json::to_value(serde_json::from_value::<DriftEventSpec>(stored.clone()).unwrap()).unwrap(),
            stored
        );
    }
}
