//! The addon manager: a loop of `kubectl apply`, whose only record is the last-applied annotation.

use super::{Declared, ObjectId};
use crate::field::Json;

pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
pub const MODE: &str = "addonmanager.kubernetes.io/mode";
pub const CLUSTER_SERVICE: &str = "kubernetes.io/cluster-service";

/// The field manager of `kubectl apply`.
pub const APPLY: &str = "kubectl-client-side-apply";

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
