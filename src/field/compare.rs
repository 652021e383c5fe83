//! Whether a live value is what a manifest declared, once the API server has respelled it and
//! filled in its defaults.

use std::collections::BTreeMap;

use super::{Json, Path, quantity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Same,
    /// Everything declared is there, and something more that is no known default.
    Extended,
    Different,
}

/// The two innermost keys above a value, which is enough to tell how the server treats it.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    parent: &'a str,
    pub key: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(path: &'a Path) -> Self {
        let mut keys = path.keys();
        Self { key: keys.next().unwrap_or_default(), parent: keys.next().unwrap_or_default() }
    }

    fn inside(self, key: &'a str) -> Self {
        Self { parent: self.key, key }
    }

    /// Whether the key is the user's own, so that its name says nothing about the value.
    pub fn is_free_form(self) -> bool {
        matches!(
            self.parent,
            "data"
                | "binaryData"
                | "stringData"
                | "labels"
                | "annotations"
                | "matchLabels"
                | "selector"
                | "nodeSelector"
                | "parameters"
                | "volumeAttributes"
        )
    }

    /// The amount, where this place holds a resource quantity.
    pub fn quantity(self, value: Json) -> Option<i128> {
        let holds_quantity = matches!(
            (self.parent, self.key),
            ("limits" | "requests" | "hard" | "capacity" | "overhead" | "podFixed", _)
                | ("default" | "defaultRequest" | "max" | "min" | "maxLimitRequestRatio", _)
                | ("emptyDir", "sizeLimit")
                | ("resourceFieldRef", "divisor")
                | ("target", "value" | "averageValue")
        );
        holds_quantity.then(|| quantity::nanos(&value.scalar()?))?
    }
}

pub fn compare(declared: Option<Json>, live: Option<Json>, place: Place) -> Match {
    let same_if = |same| if same { Match::Same } else { Match::Different };
    match (declared, live) {
        _ if declared == live => Match::Same,
        (declared, None) => same_if(declared.is_none_or(Json::is_blank)),
        (None, Some(live)) if is_default(live, place) => Match::Same,
        (None, Some(_)) => Match::Extended,
        (Some(declared), Some(live)) if declared.is_map() && live.is_map() => {
            let mut pairs: BTreeMap<_, _> = declared.entries().map(|(key, value)| (key, (Some(value), None))).collect();
            for (key, value) in live.entries() {
                pairs.entry(key).or_default().1 = Some(value);
            }
            worst(pairs.into_iter().map(|(key, (declared, live))| compare(declared, live, place.inside(key))))
        }
        (Some(declared), Some(live))
            if declared.is_list() && live.is_list() && declared.items().count() == live.items().count() =>
        {
            worst(declared.items().zip(live.items()).map(|(declared, live)| compare(Some(declared), Some(live), place)))
        }
        (Some(declared), Some(live)) => same_if(
            place.quantity(declared).is_some_and(|amount| place.quantity(live) == Some(amount))
                // A count of zero is kept as it is; other blanks get the default.
                || (declared.is_blank() && !matches!(place.key, "replicas" | "revisionHistoryLimit" | "terminationGracePeriodSeconds" | "enableServiceLinks" | "maxSurge" | "maxUnavailable" | "backoffLimit") && is_default(live, place)),
        ),
    }
}

fn worst(matches: impl Iterator<Item = Match>) -> Match {
    matches.max().unwrap_or(Match::Same)
}

/// Whether the API server could have put this value here by itself.
pub fn is_default(value: Json, place: Place) -> bool {
    if place.is_free_form() {
        return false;
    }
    if value.is_map() {
        return matches!(
            place.key,
            "resources" | "securityContext" | "metadata" | "status" | "strategy" | "updateStrategy" | "rollingUpdate"
        ) && value.entries().all(|(key, value)| is_default(value, place.inside(key)));
    }
    let Some(text) = value.scalar() else { return false };
    if place.parent == "rollingUpdate" {
        return matches!(
            (place.key, &*text),
            ("maxSurge", "25%" | "0") | ("maxUnavailable", "25%" | "1") | ("partition", "0")
        );
    }
    matches!(
        (place.key, &*text),
        ("nodePort" | "targetPort" | "clusterIP", _)
            | ("protocol", "TCP")
            | ("type", "" | "ClusterIP" | "RollingUpdate" | "Opaque")
            | ("replicas" | "minReplicas" | "timeoutSeconds" | "successThreshold", "1")
            | ("divisor", "0")
            | ("revisionHistoryLimit" | "periodSeconds", "10")
            | ("failureThreshold" | "successfulJobsHistoryLimit", "3")
            | ("failedJobsHistoryLimit", "1")
            | ("backoffLimit", "6")
            | ("progressDeadlineSeconds", "600")
            | ("terminationGracePeriodSeconds", "30")
            | ("expirationSeconds", "3600")
            | ("defaultMode", "420")
            | ("imagePullPolicy", "IfNotPresent" | "Always")
            | ("restartPolicy", "Always")
            | ("concurrencyPolicy", "Allow")
            | ("dnsPolicy", "ClusterFirst")
            | ("schedulerName", "default-scheduler")
            | ("terminationMessagePath", "/dev/termination-log")
            | ("terminationMessagePolicy", "File")
            | ("scheme", "HTTP")
            | ("service", "")
            | ("scope", "*")
            | ("suspend", "false")
            | ("enableServiceLinks" | "allocateLoadBalancerNodePorts", "true")
            | ("sessionAffinity", "None")
            | ("externalTrafficPolicy" | "internalTrafficPolicy", "Cluster")
            | ("apiVersion", "v1")
            | ("apiGroup", "" | "rbac.authorization.k8s.io")
            | ("kind", "PersistentVolumeClaim")
            | ("volumeMode", "Filesystem")
            | ("phase", "Pending")
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::field::Doc;

    fn at(path: &str, declared: Value, live: Value) -> Match {
        let (declared, live) = (Doc::from(&json!({"v": declared})), Doc::from(&json!({"v": live})));
        compare(declared.json().get("v"), live.json().get("v"), Place::of(&path.parse().unwrap()))
    }

    #[test]
    fn a_quantity_is_respelled_only_where_the_server_parses_it() {
        assert_eq!(at("resources.limits.cpu", json!(0.5), json!("500m")), Match::Same);
        assert_eq!(at("env[name=A].value", json!("1000m"), json!("1")), Match::Different);
        assert_eq!(at("data.limits", json!("1000m"), json!("1")), Match::Different);
    }

    #[test]
    fn a_blank_may_be_absent_or_defaulted_but_zero_replicas_mean_zero() {
        assert_eq!(at("spec.hostNetwork", json!(false), Value::Null), Match::Same);
        assert_eq!(at("spec.dnsPolicy", json!(""), json!("ClusterFirst")), Match::Same);
        assert_eq!(at("spec.replicas", json!(0), json!(1)), Match::Different);
    }

    #[test]
    fn defaults_inside_a_list_are_the_same_and_other_additions_are_not() {
        let declared = json!([{"port": 80}]);
        assert_eq!(at("spec.ports", declared.clone(), json!([{"port": 80, "protocol": "TCP"}])), Match::Same);
        assert_eq!(at("spec.ports", declared.clone(), json!([{"port": 80, "endPort": 90}])), Match::Extended);
        assert_eq!(at("spec.ports", declared, json!([{"port": 80}, {"port": 81}])), Match::Different);
    }
}
