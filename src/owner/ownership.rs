//! What an owner declares for one object.

use std::sync::Arc;

use super::{Owner, OwnerRef, Profile};
use crate::{
    field::Json,
    marks::Mark,
    object::Declared,
    release::{History, Release, ReleaseId},
};

/// A declaration need not come from a stored manifest. An owner that leaves only claims in managedFields
/// makes one of the fields that it claims, and saves in `marks` what an edit would take from it.
pub struct Ownership<'a> {
    pub owner: &'a dyn Owner,
    /// Every declaration that counts, newest first: after a failure, the attempts and the last good one.
    declared: Vec<Arc<Declared>>,
    /// Whether the newest is only now being written, so that the object cannot have drifted from it.
    newest_is_incoming: bool,
    /// What the object must carry after this write, for the declaration to be found again.
    pub marks: Vec<Mark>,
    /// For an owner with release records: the revisions that count, newest first, whether or not they
    /// list the object.
    pub releases: Vec<&'a Release>,
    /// The history that those were found in.
    pub(super) history: Option<&'a History>,
}

impl<'a> Ownership<'a> {
    /// None if nothing is declared.
    pub fn new(owner: &'a dyn Owner, declared: Vec<Arc<Declared>>) -> Option<Self> {
        let ownership =
            Self { owner, declared, newest_is_incoming: false, marks: Vec::new(), releases: Vec::new(), history: None };
        (!ownership.declared.is_empty()).then_some(ownership)
    }

    /// The same, while the owner writes its newest declaration.
    pub fn incoming(self) -> Self {
        Self { newest_is_incoming: true, ..self }
    }

    pub fn with_mark(mut self, mark: Mark) -> Self {
        self.marks.push(mark);
        self
    }

    pub fn profile(&self) -> &'static Profile {
        self.owner.profile()
    }

    pub fn release(&self) -> Option<&'a ReleaseId> {
        self.releases.first().map(|release| &release.id)
    }

    pub fn to_ref(&self) -> OwnerRef {
        OwnerRef { profile: self.profile(), release: self.release().cloned() }
    }

    /// What the owner writes next. Until it shows another manifest, that is its newest one again.
    pub fn next(&self) -> &Arc<Declared> {
        &self.declared[0]
    }

    /// What to go back to. After a failed upgrade, that is not the newest declaration.
    pub fn last_good(&self) -> &Arc<Declared> {
        let good = self.releases.last().filter(|release| release.went_through);
        good.and_then(|release| release.find(&self.next().id)).unwrap_or(self.next())
    }

    /// What drift is measured from, newest first. Never empty.
    pub fn so_far(&self) -> &[Arc<Declared>] {
        match &self.declared[..] {
            [_, earlier @ ..] if self.newest_is_incoming && !earlier.is_empty() => earlier,
            all => all,
        }
    }

    /// Every declaration that counts, with the next one first.
    pub fn manifests(&self) -> Vec<Json<'_>> {
        self.declared.iter().map(|declared| declared.json()).collect()
    }

    /// Whether only some of the revisions that count list the object, so that it may rightly be missing.
    pub fn is_coming_or_going(&self) -> bool {
        self.declared.len() < self.releases.len()
    }

    /// Whether the next write is a server-side apply that is not forced.
    pub fn is_server_side(&self) -> bool {
        self.releases.first().is_some_and(|release| release.server_side)
    }

    /// Whether this user is one of the ServiceAccounts that the owner has installed along with the object.
    pub fn employs(&self, user: &str) -> bool {
        self.releases.iter().any(|release| release.has_account(user))
    }
}
