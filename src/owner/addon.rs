//! The addon manager: a loop of `kubectl apply`, whose only record is the last-applied annotation. See
//! <https://github.com/kubernetes/kubernetes/blob/v1.34.0/cluster/addons/addon-manager/kube-addons.sh>.
//!
//! People also apply such manifests by hand, so the label alone is no addon manager. One is known once
//! it has been seen to write.

use std::{collections::BTreeSet, sync::Arc};

use super::{Diagnosis, Marker, Owner, OwnersUpdate, Ownership, Profile, Reconciler, Schedule, Stored, Words};
use crate::{
    drift,
    facts::{Facts, Lookup, Need},
    field::{FieldManager, Json, LAST_APPLIED},
    marks::Mark,
    object::{Declared, ObjectId},
    patterns::{Glob, List},
    request::{Change, Operation, Update},
};

const MODE: &str = "addonmanager.kubernetes.io/mode";
const CLUSTER_SERVICE: &str = "kubernetes.io/cluster-service";
/// The annotation on the policy's ConfigMap that names the user who was seen to be the addon manager.
const SEEN: &str = "addons.driftgate.io/manager";
const DEFAULT_USERS: [&str; 2] = ["system:addon-manager", "aksService"];

/// The field managers of `kubectl apply`, and of `kubectl apply --server-side`.
const APPLY: &str = "kubectl-client-side-apply";
const SERVER_SIDE_APPLY: &str = "kubectl";

/// The kinds that every addon manager prunes: its `KUBECTL_PRUNE_WHITELIST`.
const PRUNED: &str = "ConfigMap CronJob DaemonSet Deployment Endpoints Ingress Job Namespace PersistentVolume \
                      PersistentVolumeClaim Pod ReplicaSet ReplicationController Secret Service StatefulSet";

const KNOWN: Profile = Profile {
    name: "addon",
    markers: &[
        Marker { label: MODE, annotation: Some(LAST_APPLIED) },
        Marker { label: CLUSTER_SERVICE, annotation: Some(LAST_APPLIED) },
    ],
    ties: &[],
    field_manager: FieldManager { usual_name: APPLY, annotation: Some(LAST_APPLIED) },
    schedule: Schedule::Loop,
    words: Words {
        program: "the addon manager",
        title: "the addon manager",
        objects: "addons",
        next_write: "its next pass",
        undoes: "its next pass reverts it, within about a minute",
        leaves: "it stays",
        brings_back: "its next pass brings it back, within about a minute",
        relabelling: Some(
            "relabelling does not take an object from the addon manager, which selects by the labels in its own files; a keep does.",
        ),
    },
};

const NOT_SEEN: Profile = Profile {
    schedule: Schedule::Unknown,
    words: Words {
        title: "an addon's manifest",
        undoes: "if an addon manager runs here, its next pass reverts it; otherwise the next kubectl apply does",
        brings_back: "if an addon manager runs here, its next pass brings it back",
        relabelling: None,
        ..KNOWN.words
    },
    ..KNOWN
};

#[derive(Debug)]
pub struct AddonManager {
    users: Option<List<Glob>>,
    is_known: bool,
}

impl AddonManager {
    pub fn new(users: Option<List<Glob>>, policy: Option<Json>) -> Self {
        let manager = Self { users, is_known: false };
        let seen = policy.and_then(|policy| policy.annotation(SEEN));
        Self { is_known: seen.is_some_and(|user| manager.runs_as(user)), ..manager }
    }

    fn runs_as(&self, user: &str) -> bool {
        match &self.users {
            Some(users) => users.iter().any(|pattern| pattern.matches(user)),
            None => DEFAULT_USERS.contains(&user),
        }
    }
}

impl Owner for AddonManager {
    fn profile(&self) -> &'static Profile {
        if self.is_known { &KNOWN } else { &NOT_SEEN }
    }

    fn owns<'a>(&'a self, stored: &Stored, _: &'a Facts) -> Result<Option<Ownership<'a>>, Lookup> {
        // Someone else's `kubectl apply` or `kubectl replace` would overwrite the only copy of the manifest.
        let keep_manifest = || Mark::annotation(LAST_APPLIED, stored.object.annotation(LAST_APPLIED));
        let ownership = Ownership::new(self, Vec::from_iter(declared(stored.id, stored.object)));
        Ok(ownership.map(|ownership| ownership.with_mark(keep_manifest())))
    }

    fn makes_update<'a>(&'a self, update: &Update, _: &'a Facts) -> Result<Option<OwnersUpdate<'a>>, Lookup> {
        let Update { change, target, old, new } = *update;
        let is_apply = change.field_manager == Some(APPLY);
        // A tool such as Argo CD applies the same way under a name of its own.
        let may_apply = is_apply || change.field_manager == Some(SERVER_SIDE_APPLY) || change.names_a_tool();
        let brings_a_manifest =
            new.annotation(LAST_APPLIED).is_some_and(|manifest| old.annotation(LAST_APPLIED) != Some(manifest));
        if !(is_apply || (may_apply && brings_a_manifest)) {
            return Ok(None);
        }
        let Some(applied) = declared(&target.id, old) else { return Ok(None) };
        let is_mine = if is_apply && self.runs_as(change.user.username) {
            true
        } else if brings_a_manifest {
            // Where no addon manager runs, whoever applies another manifest is its owner.
            !self.is_known
        } else {
            drift::only_restores(update, &[applied.json()])
        };
        if !is_mine {
            return Ok(None);
        }
        // A manifest that is no longer reconciled gives the object up. Until it is stored, the old one counts.
        let manifests = declared(&target.id, new).into_iter().chain([applied]).collect();
        let ownership = Ownership::new(self, manifests).map(Ownership::incoming);
        Ok(Some(OwnersUpdate { ownership, taken_over_by: None }))
    }

    fn makes_delete(&self, change: &Change, _: &Ownership, _: &Facts) -> bool {
        self.runs_as(change.user.username)
    }

    /// Where no addon manager runs, `kubectl delete -f` and `kubectl apply --prune` are how addons go.
    fn excuse(&self, change: &Change, ownership: &Ownership, _: &Facts) -> Result<Option<String>, Need> {
        let is_mine = ownership.profile().name == KNOWN.name;
        let may_be_its_owners = is_mine && !self.is_known && change.operation == Operation::Delete;
        Ok(may_be_its_owners.then(|| "no addon manager is known to run here, so this delete is not denied.".into()))
    }

    fn warning_for_create(&self, change: &Change, created: Json) -> Option<String> {
        let id = &change.target.id;
        if !self.is_known || self.runs_as(change.user.username) || declared(id, created).is_none() {
            return None;
        }
        // It looks only in the namespaces of its own addons, and it can be given more kinds.
        let is_sure =
            matches!(id.namespace.as_str(), "" | "kube-system") && PRUNED.split_whitespace().any(|kind| id.is(kind));
        Some(format!(
            "{id} has the addon manager's label, so unless its own files list it, its next pass {} it. Leave the label out.",
            if is_sure { "prunes" } else { "may prune" }
        ))
    }

    fn learns(&self, change: &Change) -> Option<Mark> {
        let (user, object) = (change.user.username, change.new.or(change.old)?);
        let is_labelled = || object.label(MODE).or(object.label(CLUSTER_SERVICE)).is_some();
        (!self.is_known && self.runs_as(user) && is_labelled()).then(|| Mark::annotation(SEEN, Some(user)))
    }

    fn diagnose(&self, reconcilers: &[Reconciler]) -> Option<Diagnosis> {
        let appliers = reconcilers.iter().filter(|reconciler| reconciler.field_manager == Some(APPLY));
        let strangers: BTreeSet<_> = appliers.map(|applier| applier.user).filter(|user| !self.runs_as(user)).collect();
        let result = if strangers.is_empty() {
            Ok("nobody outside addonManagers was seen to reconcile addons".into())
        } else {
            let users = Vec::from_iter(strangers).join(", ");
            Err(format!(
                "addons are written by {users}. If that is the addon manager, add it to the policy's addonManagers"
            ))
        };
        Some(Diagnosis { check: "addons", result })
    }
}

/// The object's last-applied manifest, if the addon manager would reconcile that.
fn declared(id: &ObjectId, object: Json) -> Option<Arc<Declared>> {
    let manifest = serde_json::from_str(object.annotation(LAST_APPLIED)?).ok()?;
    let declared = Declared::new(manifest, &id.namespace)?;
    let reconciled = match declared.json().label(MODE) {
        Some("Reconcile") => true,
        Some("EnsureExists") => false,
        _ => declared.json().label(CLUSTER_SERVICE) == Some("true"),
    };
    (reconciled && declared.describes(id)).then(|| Arc::new(declared))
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
