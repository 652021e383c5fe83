//! Fields of built-in kinds that are valid only while a `type` field has certain values.

use super::{Json, Path, Step};

/// A field that is invalid with any value, and the `type` field that makes it so.
pub struct RuledOut {
    pub field: Path,
    pub by: Path,
}

/// Whether `path` is, or lies in, a field that this version of an object rules out.
pub fn ruled_out(path: &Path, object: Json) -> Option<RuledOut> {
    const TYPE: &[&str] = &["spec", "type"];
    const EXPOSED: &[&str] = &["LoadBalancer", "NodePort"];
    let keys: Vec<_> = path.0.iter().map(|step| if let Step::Key(key) = step { key.as_str() } else { "" }).collect();
    let (depth, by, valid): (_, &[&str], &[&str]) = match keys[..] {
        ["spec", "allocateLoadBalancerNodePorts" | "healthCheckNodePort"] => (2, TYPE, &["LoadBalancer"]),
        ["spec", "loadBalancerClass" | "loadBalancerSourceRanges"] => (2, TYPE, &["LoadBalancer"]),
        ["spec", "externalTrafficPolicy"] if object.at(&["spec", "externalIPs"]).is_none() => (2, TYPE, EXPOSED),
        ["spec", "ports", _, "nodePort"] => (4, TYPE, EXPOSED),
        ["spec", strategy @ ("strategy" | "updateStrategy"), "rollingUpdate", ..] => {
            (3, &["spec", strategy, "type"], &["RollingUpdate"])
        }
        _ => return None,
    };
    let chosen = object.text(by).filter(|chosen| !chosen.is_empty())?;
    (!valid.contains(&chosen)).then(|| RuledOut { field: Path(path.0[..depth].to_vec()), by: Path::of(by) })
}
