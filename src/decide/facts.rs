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
        helm::{History, RecordId, ReleaseId},
        release::Release,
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
    pub releases: Vec<(RecordId, Arc<Release>)>,
    pub incoming: Option<Arc<Release>>,
    pub parent: Option<Option<Parent>>,
    pub rights: Vec<(Access, bool)>,
    pub marked: Option<BTreeMap<ObjectId, Live>>,
    pub refused: Option<BTreeMap<ObjectId, Live>>,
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
        }
    }

    /// Forgets what came from the watches.
    pub fn refresh(&mut self) {
        self.fresh = true;
        self.histories.clear();
        self.namespaces.clear();
    }

    pub(super) fn rests_on_watches(&self) -> bool {
        !(self.fresh || self.histories.is_empty() && self.namespaces.is_empty())
    }

    pub(super) fn history(&self, storage: &ReleaseId) -> Result<&History, Need> {
        lookup(&self.histories, storage, Need::History).map(Arc::as_ref)
    }

    pub(super) fn release(&self, record: &RecordId) -> Result<&Release, Need> {
        lookup(&self.releases, record, Need::Release).map(Arc::as_ref)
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
