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
    Addon,
}

impl Owner {
    /// As the policy's `owners` and the audit spell it.
    pub fn kind(&self) -> &'static str {
        if *self == Self::Addon { "addon" } else { "helm" }
    }

    pub fn release(&self) -> Option<&helm::ReleaseId> {
        match self {
            Self::Helm(release) => Some(release),
            Self::Addon => None,
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Helm(release) => write!(out, "Helm release {release}"),
            Self::Addon => out.write_str("the addon manager"),
        }
    }
}
