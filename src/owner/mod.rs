//! Owners. Each is one file that implements [`Owner`], and one line in [`Owners::new`].

mod addon;
mod helm;
mod ownership;
mod profile;
mod registry;

pub use helm::Helm;
pub use ownership::Ownership;
pub use profile::{Marker, OwnerRef, Profile, Schedule, Words};
pub use registry::{Config, Owners, Writer};

use std::fmt::Debug;

use crate::{
    facts::{Facts, Lookup, Need},
    field::{Json, Path, Shape},
    marks::{DriftKind, DriftRecord, Mark},
    object::ObjectId,
    request::{Change, Update},
};

/// An owner answers four questions. The methods with a default are for its quirks.
pub trait Owner: Debug + Send + Sync {
    /// Which objects show that they may be mine, when do I write, and how is that said?
    fn profile(&self) -> &'static Profile;

    /// Is this object mine, and what do I declare for it?
    fn owns<'a>(&'a self, stored: &Stored, facts: &'a Facts) -> Result<Option<Ownership<'a>>, Lookup>;

    /// Is this update mine, and what does it declare?
    fn makes_update<'a>(&'a self, update: &Update, facts: &'a Facts) -> Result<Option<OwnersUpdate<'a>>, Lookup>;

    /// Is this delete of my object mine?
    fn makes_delete(&self, change: &Change, ownership: &Ownership, facts: &Facts) -> bool;

    /// What my next write does to a drifted field if driftgate stays out of it.
    fn effect(&self, _ownership: &Ownership, _shape: &Shape, _path: &Path, _kind: DriftKind) -> Effect {
        Effect::Overwrites
    }

    /// Whether an update comes from a program of my family, as Flux's corrections do for Helm. Keeps hold
    /// against such a program as they do against me.
    fn writes_like(&self, _change: &Change) -> bool {
        false
    }

    /// Whether I make this update in passing, to an object that I do not mean to take over. For
    /// example, `helm install --create-namespace` writes to a namespace that may be another release's.
    fn stumbles_into(&self, _change: &Change) -> Option<Accident> {
        None
    }

    /// A sentence that says why `deny` must let this write through with a warning.
    fn excuse(&self, _change: &Change, _ownership: &Ownership, _facts: &Facts) -> Result<Option<String>, Need> {
        Ok(None)
    }

    /// A warning for someone who creates an object that looks like mine.
    fn warning_for_create(&self, _change: &Change, _created: Json) -> Option<String> {
        None
    }

    /// What I learn from this request, as an annotation for the policy's ConfigMap. Every replica and
    /// command reads that.
    fn learns(&self, _change: &Change) -> Option<Mark> {
        None
    }

    /// A check for `doctor`, given those who keep writing to my objects as an owner would.
    fn diagnose(&self, _reconcilers: &[Reconciler]) -> Option<Diagnosis> {
        None
    }
}

/// An object as it is stored, with its drift record.
pub struct Stored<'a> {
    pub id: &'a ObjectId,
    pub object: Json<'a>,
    pub record: &'a DriftRecord,
}

pub struct OwnersUpdate<'a> {
    /// With the manifest that is being written as the next. None if driftgate has nothing to do.
    pub ownership: Option<Ownership<'a>>,
    /// The owner, if it takes the object away from another.
    pub taken_over_by: Option<OwnerRef>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It sets what it declares, and leaves what it does not.
    Overwrites,
    /// Its server-side apply fails on someone else's claim.
    Conflicts,
    /// It sends only what its manifest changed, without a look at the object.
    Overlooks,
}

/// The labels and annotations that such an update drops are put back, and the rest is an edit.
pub struct Accident {
    /// What to suggest for that edit, in place of a keep.
    pub advice: Option<String>,
}

pub struct Reconciler<'a> {
    pub user: &'a str,
    pub field_manager: Option<&'a str>,
}

pub struct Diagnosis {
    pub check: &'static str,
    /// What was found; an error for a fault.
    pub result: Result<String, String>,
}
