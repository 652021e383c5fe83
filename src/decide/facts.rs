//! What is known about the cluster for one decision, and what can be asked for.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::Target;
use crate::{
    field::{Doc, Json, Path},
    owner::{
        Declared, ObjectId,
        helm::{History, RecordId, ReleaseId, Revision},
        release::{DecodeError, Decoded, Release},
    },
    policy::Policy,
};

#[derive(Debug)]
pub enum Need {
    /// Read histories and namespaces from the API server from now on, not from the watches.
    Fresh,
    History(ReleaseId),
    Namespace(String),
    Release(RecordId),
    /// What is in a record that cannot be read. No fetch meets this need, so the review ends as a fault.
    Unreadable(RecordId, DecodeError),
    /// The revisions that Helm is at work on: read live in these namespaces, and from the watches elsewhere.
    Busy(BTreeSet<String>),
    /// The release inside the record that is being admitted.
    Incoming(RecordId),
    /// The object that is being scaled.
    Parent,
    Access(Access),
    /// The live versions of objects on whose account an upgrade would be refused.
    Refused(Vec<Arc<Declared>>),
    /// The objects of these kinds that carry one of these labels, and some more.
    Marked {
        kinds: Kinds,
        labels: &'static [&'static str],
        also: Vec<Arc<Declared>>,
    },
}

/// API version, kind and namespace.
pub type Kinds = BTreeSet<(String, String, String)>;

/// A right of the requesting user.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Override { namespace: String },
    Patch { id: ObjectId, api_version: String },
}

/// An object as the API server holds it now.
#[derive(Clone)]
pub struct Live {
    pub target: Target,
    pub object: Doc,
}

/// The objects that were read, and for each kind that could not be, the cause.
#[derive(Default)]
pub struct Reading {
    pub found: BTreeMap<ObjectId, Live>,
    pub unknown: BTreeMap<String, String>,
}

pub struct Parent {
    pub live: Live,
    pub replicas: Path,
}

pub struct Facts<'a> {
    pub now: Timestamp,
    pub policy: &'a Policy,
    /// driftgate's own namespace.
    pub home: &'a str,
    pub fresh: bool,
    pub histories: Vec<(ReleaseId, Arc<History>)>,
    /// Metadata only; none for a namespace that does not exist.
    pub namespaces: Vec<(String, Option<Arc<Doc>>)>,
    pub releases: Vec<(RecordId, Decoded)>,
    pub busy: Option<Vec<Revision>>,
    pub incoming: Option<Arc<Release>>,
    pub parent: Option<Option<Parent>>,
    pub rights: Vec<(Access, bool)>,
    pub marked: Option<Reading>,
    pub refused: Option<Reading>,
    /// By UID, the objects whose edited values the audit could not store, each with the cause.
    pub unsaved: BTreeMap<String, String>,
}

impl<'a> Facts<'a> {
    pub fn new(now: Timestamp, policy: &'a Policy, home: &'a str) -> Self {
        Self {
            now,
            policy,
            home,
            fresh: false,
            histories: Vec::new(),
            namespaces: Vec::new(),
            releases: Vec::new(),
            incoming: None,
            parent: None,
            rights: Vec::new(),
            marked: None,
            refused: None,
            busy: None,
            unsaved: BTreeMap::new(),
        }
    }

    /// Forgets what came from the watches.
    pub fn refresh(&mut self) {
        self.fresh = true;
        self.histories.clear();
        self.namespaces.clear();
        self.busy = None;
    }

    pub(super) fn rests_on_watches(&self) -> bool {
        !(self.fresh || self.histories.is_empty() && self.namespaces.is_empty())
    }

    pub(super) fn history(&self, storage: &ReleaseId) -> Result<&History, Need> {
        lookup(&self.histories, storage, Need::History).map(Arc::as_ref)
    }

    pub(super) fn decoded(&self, record: &RecordId) -> Result<&Decoded, Need> {
        lookup(&self.releases, record, Need::Release)
    }

    /// A release that the decision can do without.
    pub(super) fn readable(&self, record: &RecordId) -> Result<Option<&Release>, Need> {
        Ok(self.decoded(record)?.as_deref().ok())
    }

    /// A release that the decision cannot do without.
    pub(super) fn release(&self, record: &RecordId) -> Result<&Release, Need> {
        self.decoded(record)?.as_deref().map_err(|error| Need::Unreadable(record.clone(), error.clone()))
    }

    pub(super) fn may(&self, access: &Access) -> Result<bool, Need> {
        lookup(&self.rights, access, Need::Access).copied()
    }

    pub(super) fn namespace(&self, name: &str) -> Result<Option<Json<'_>>, Need> {
        Ok(lookup(&self.namespaces, name, Need::Namespace)?.as_deref().map(Doc::json))
    }
}

fn lookup<'a, K: ToOwned + PartialEq + ?Sized, V>(
    known: &'a [(K::Owned, V)],
    key: &K,
    need: fn(K::Owned) -> Need,
) -> Result<&'a V, Need> {
    known.iter().find(|(other, _)| other.borrow() == key).map(|(_, value)| value).ok_or_else(|| need(key.to_owned()))
}
