//! What is known about the cluster for one decision. A decision that lacks a fact returns that need, and
//! its caller asks again with the fact added.

use std::{
    borrow::Borrow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use crate::{
    field::{Doc, Json, Path},
    object::{Declared, Live, ObjectId},
    release::{DecodeError, Decoded, History, Release, ReleaseId, Revision, RevisionId},
};

/// A need that depends on no request, so that the webhook and the command line meet it alike.
#[derive(Debug)]
pub enum Lookup {
    /// Read histories and namespaces from the API server from now on, not from the watches.
    Fresh,
    History(ReleaseId),
    Namespace(String),
    Release(RevisionId),
    /// What is in a record that cannot be read. Nothing meets this need, so it ends as an error.
    Unreadable(RevisionId, DecodeError),
}

#[derive(Debug)]
pub enum Need {
    Lookup(Lookup),
    /// The revisions that are under way: read live in these namespaces, and from the watches elsewhere.
    Busy(BTreeSet<String>),
    /// The release inside the record that is being admitted.
    Incoming(RevisionId),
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

impl From<Lookup> for Need {
    fn from(lookup: Lookup) -> Self {
        Self::Lookup(lookup)
    }
}

/// API version, kind and namespace.
pub type Kinds = BTreeSet<(String, String, String)>;

/// A right of the requesting user.
#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    Override { namespace: String },
    Patch { id: ObjectId, api_version: String },
}

/// The objects that were read, and for each kind that could not be, the cause.
#[derive(Clone, Default)]
pub struct Reading {
    pub found: BTreeMap<ObjectId, Live>,
    pub unknown: BTreeMap<String, String>,
}

/// The object behind a Scale, and the field that holds its count.
#[derive(Clone)]
pub struct Parent {
    pub live: Live,
    pub replicas: Path,
}

/// Each fact that is absent here has a [`Need`] of the same name.
#[derive(Clone, Default)]
pub struct Facts {
    pub now: Timestamp,
    /// Whether histories and namespaces come from the API server. A watch may lag behind it.
    pub fresh: bool,
    pub histories: Vec<(ReleaseId, Arc<History>)>,
    /// Metadata only; none for a namespace that does not exist.
    pub namespaces: Vec<(String, Option<Arc<Doc>>)>,
    pub releases: Vec<(RevisionId, Decoded)>,
    pub busy: Option<Vec<Revision>>,
    pub incoming: Option<Arc<Release>>,
    pub parent: Option<Option<Parent>>,
    pub rights: Vec<(Access, bool)>,
    pub marked: Option<Reading>,
    pub refused: Option<Reading>,
    /// By UID, the objects whose edited values the audit could not store, each with the cause.
    pub unsaved: BTreeMap<String, String>,
}

impl Facts {
    pub fn at(now: Timestamp) -> Self {
        Self { now, ..Self::default() }
    }

    /// Forgets what came from the watches.
    pub fn refresh(&mut self) {
        self.fresh = true;
        self.histories.clear();
        self.namespaces.clear();
        self.busy = None;
    }

    pub fn rests_on_watches(&self) -> bool {
        !(self.fresh || self.histories.is_empty() && self.namespaces.is_empty())
    }

    pub fn history(&self, storage: &ReleaseId) -> Result<&History, Lookup> {
        find(&self.histories, storage, Lookup::History).map(Arc::as_ref)
    }

    pub fn decoded(&self, revision: &RevisionId) -> Result<&Decoded, Lookup> {
        find(&self.releases, revision, Lookup::Release)
    }

    /// A release that the decision can do without.
    pub fn readable(&self, revision: &RevisionId) -> Result<Option<&Release>, Lookup> {
        Ok(self.decoded(revision)?.as_deref().ok())
    }

    /// A release that the decision cannot do without.
    pub fn release(&self, revision: &RevisionId) -> Result<&Release, Lookup> {
        self.decoded(revision)?.as_deref().map_err(|error| Lookup::Unreadable(revision.clone(), error.clone()))
    }

    pub fn namespace(&self, name: &str) -> Result<Option<Json<'_>>, Lookup> {
        Ok(find(&self.namespaces, name, Lookup::Namespace)?.as_deref().map(Doc::json))
    }

    pub fn may(&self, access: &Access) -> Result<bool, Need> {
        find(&self.rights, access, Need::Access).copied()
    }
}

fn find<'a, K: ToOwned + PartialEq + ?Sized, V, N>(
    known: &'a [(K::Owned, V)],
    key: &K,
    need: fn(K::Owned) -> N,
) -> Result<&'a V, N> {
    known.iter().find(|(other, _)| other.borrow() == key).map(|(_, value)| value).ok_or_else(|| need(key.to_owned()))
}
