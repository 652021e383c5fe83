//! Helm's release records: how objects name their release, which revisions count, and what is in one.

mod history;
mod manifest;
mod record;
mod scalar;
mod stamp;
mod yaml;

pub use history::{Driver, History, Revision, RevisionId, Status};
#[cfg(test)]
pub use record::tests::decode;
pub use record::{DecodeError, Decoded, Release};
pub use stamp::{Origin, Stamp};

use std::fmt;

use crate::{field::Json, marks::DriftRecord};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The annotations that tie an object to its release.
pub const TIES: &[&str] = &[RELEASE_NAME, RELEASE_NAMESPACE];
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// Flux's label for the namespace that the release's records are in.
pub const FLUX_NAMESPACE: &str = "helm.toolkit.fluxcd.io/namespace";

/// The label of every release record, and its value.
pub const RECORD_LABEL: (&str, &str) = ("owner", "helm");
/// Most records are superseded, and those matter only after a failed rollback.
pub const CURRENT_RECORDS: &str = "owner=helm,status!=superseded";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReleaseId {
    pub namespace: String,
    pub name: String,
}

impl ReleaseId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Both parts end up in request paths and selectors.
    fn checked(namespace: &str, name: &str) -> Option<Self> {
        (is_dns_name(namespace) && is_dns_name(name)).then(|| Self::new(namespace, name))
    }

    /// The release that an object's annotations name. That alone proves nothing.
    pub fn annotated(object: Json) -> Option<Self> {
        Self::checked(object.annotation(RELEASE_NAMESPACE)?, object.annotation(RELEASE_NAME)?)
    }

    /// The release that a stored object claims to be part of, even if its annotations have drifted.
    pub fn claimed(stored: Json, record: &DriftRecord) -> Option<Self> {
        let recorded = || {
            let (namespace, name) = record.release.as_deref()?.split_once('/')?;
            Self::checked(namespace, name)
        };
        let ties_have_drifted = record.fields.iter().any(|entry| entry.path.is_annotation_among(TIES));
        ties_have_drifted.then(recorded).flatten().or_else(|| Self::annotated(stored))
    }

    /// Where records of this release count for `stored`, in order of precedence.
    pub fn storages(&self, stored: Json, also_in: &[String]) -> Vec<Self> {
        let mut namespaces = vec![self.namespace.as_str()];
        namespaces.extend(stored.label(FLUX_NAMESPACE).filter(|name| is_dns_name(name)));
        namespaces.extend(also_in.iter().map(String::as_str));
        namespaces.into_iter().map(|namespace| Self::new(namespace, &self.name)).collect()
    }
}

fn is_dns_name(name: &str) -> bool {
    name.len() <= 63
        && !name.is_empty()
        && name.trim_matches(['-', '.']) == name
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || matches!(c, b'-' | b'.'))
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.namespace, self.name)
    }
}
