//! Owners: is this object mine, what do I declare for it, and is this write mine.

pub mod addon;
pub mod helm;
mod object;
pub mod release;

pub use object::{Declared, ObjectId};

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Helm(helm::ReleaseId),
    /// A label alone is no addon manager: people also apply such manifests by hand. One `is_known` once
    /// it has been seen to write.
    Addon {
        is_known: bool,
    },
}

impl Owner {
    /// As the policy's `owners` and the audit spell it.
    pub fn kind(&self) -> &'static str {
        if self.is_addon() { "addon" } else { "helm" }
    }

    pub fn is_addon(&self) -> bool {
        matches!(self, Self::Addon { .. })
    }

    pub fn release(&self) -> Option<&helm::ReleaseId> {
        match self {
            Self::Helm(release) => Some(release),
            Self::Addon { .. } => None,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Helm(release) => write!(out, "Helm release {release}"),
            Self::Addon { is_known: true } => out.write_str("the addon manager"),
            Self::Addon { is_known: false } => out.write_str("an addon's manifest"),
        }
    }
}
