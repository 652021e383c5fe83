//! What is true of an owner whatever the object.

use std::fmt;

use crate::{
    field::{FieldManager, Json, Path},
    release::ReleaseId,
};

#[derive(Debug)]
pub struct Profile {
    /// As the policy's `owners`, the audit and `status` spell it.
    pub name: &'static str,
    /// The API server calls driftgate only for objects with one of these, so the chart lists them too.
    pub markers: &'static [Marker],
    /// The annotations that tie an object to the owner. No keep holds them.
    pub ties: &'static [&'static str],
    pub field_manager: FieldManager,
    pub schedule: Schedule,
    pub words: Words,
}

/// A label, and perhaps an annotation, that the owner's objects have.
#[derive(Debug)]
pub struct Marker {
    pub label: &'static str,
    pub annotation: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    /// It stores its next manifest in a release record before it writes, so driftgate can prepare that
    /// upgrade or refuse it. Its objects are found through those records.
    Upgrades,
    /// It writes again and again by itself. It is never refused, since that would stop the rest of its pass.
    Loop,
    /// It is treated like a loop, but may never write again.
    Unknown,
}

/// The parts of messages that differ by owner.
#[derive(Debug)]
pub struct Words {
    /// "is reset by Helm"
    pub program: &'static str,
    /// "is set by Helm release", which the release follows if there is one.
    pub title: &'static str,
    /// "not searched for addons"
    pub objects: &'static str,
    /// "the next helm upgrade fails on a conflict"
    pub next_write: &'static str,
    /// What happens to a changed field, to an added one, and to a deleted object.
    pub undoes: &'static str,
    pub leaves: &'static str,
    pub brings_back: &'static str,
    /// For someone who changes a marker's label to take the object away.
    pub relabelling: Option<&'static str>,
}

impl Profile {
    pub fn has_upgrades(&self) -> bool {
        self.schedule == Schedule::Upgrades
    }

    pub fn is_tie(&self, path: &Path) -> bool {
        path.is_annotation_among(self.ties)
    }

    pub fn has_marker_on(&self, object: Json) -> bool {
        let is_there = |marker: &Marker| {
            object.label(marker.label).is_some() && marker.annotation.is_none_or(|key| object.annotation(key).is_some())
        };
        self.markers.iter().any(is_there)
    }
}

/// The owner of one object, as messages and records name it.
#[derive(Clone, Debug)]
pub struct OwnerRef {
    pub profile: &'static Profile,
    pub release: Option<ReleaseId>,
}

impl fmt::Display for OwnerRef {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.release {
            Some(release) => write!(out, "{} {release}", self.profile.words.title),
            None => out.write_str(self.profile.words.title),
        }
    }
}
