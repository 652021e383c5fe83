//! The addon manager: a loop of `kubectl apply`, whose only record is the last-applied annotation.

use super::{Declared, ObjectId};
use crate::field::Json;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const MODE: &str = "addonmanager.kubernetes.io/mode";
pub const CLUSTER_SERVICE: &str = "kubernetes.io/cluster-service";

/// The field managers of `kubectl apply`, and of `kubectl apply --server-side`.
pub const APPLY: &str = "kubectl-client-side-apply";
pub const SERVER_SIDE_APPLY: &str = "kubectl";

/// The kinds that every addon manager prunes, from `KUBECTL_PRUNE_WHITELIST` in
/// <https://github.com/kubernetes/kubernetes/blob/master/cluster/addons/addon-manager/kube-addons.sh>.
const PRUNED: &str = "ConfigMap CronJob DaemonSet Deployment Endpoints Ingress Job Namespace PersistentVolume \
                      PersistentVolumeClaim Pod ReplicaSet ReplicationController Secret Service StatefulSet";

pub fn is_labelled(object: Json) -> bool {
    object.label(MODE).or(object.label(CLUSTER_SERVICE)).is_some()
}

/// Whether the addon manager is sure to prune a labelled object that its files lack. It looks only in
/// the namespaces of its own addons, and it can be given more kinds.
pub fn surely_prunes(id: &ObjectId) -> bool {
    matches!(id.namespace.as_str(), "" | "kube-system") && PRUNED.split_whitespace().any(|kind| id.is(kind))
}

/// What the addon manager declares for this object, if it reconciles it.
pub fn declared(id: &ObjectId, object: Json) -> Option<Declared> {
    let manifest = serde_json::from_str(object.annotation(LAST_APPLIED)?).ok()?;
    let declared = Declared::new(manifest, &id.namespace)?;
    let reconciled = match declared.json().label(MODE) {
        Some("Reconcile") => true,
        Some("EnsureExists") => false,
        _ => declared.json().label(CLUSTER_SERVICE) == Some("true"),
    };
    (reconciled && declared.describes(id)).then_some(declared)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::field::Doc;

    fn is_addon(name: &str, labels: Value) -> bool {
        let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}});
        let object =
            Doc::from(&json!({"metadata": {"name": "a", "annotations": {LAST_APPLIED: manifest.to_string()}}}));
        declared(&ObjectId::new("v1", "ConfigMap", object.json()), object.json()).is_some()
    }

    #[test]
    fn only_a_reconciled_manifest_of_this_very_object_counts() {
        assert!(is_addon("a", json!({MODE: "Reconcile"})));
        assert!(is_addon("a", json!({CLUSTER_SERVICE: "true"})));
        assert!(!is_addon("a", json!({CLUSTER_SERVICE: "true", MODE: "EnsureExists"})));
        assert!(!is_addon("parent", json!({MODE: "Reconcile"})));
    }
}
