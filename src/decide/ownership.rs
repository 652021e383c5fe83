//! Who owns an object, and what the owner declares for it.

use std::sync::Arc;

use super::{Facts, Need, User};
use crate::{
    field::Json,
    marks::Record,
    owner::{
        Declared, ObjectId, Owner, addon,
        helm::{History, ReleaseId, Status},
        release::Release,
    },
    policy::Policy,
};

pub struct Ownership<'a> {
    pub owner: Owner,
    /// Every declaration that counts, newest first. Never empty.
    pub declared: Vec<Arc<Declared>>,
    /// The revisions that count, newest first, whether or not they list the object.
    pub releases: Vec<&'a Release>,
    /// The release's history, where the ownership was found through it.
    pub(super) history: Option<&'a History>,
}

impl<'a> Ownership<'a> {
    pub fn helm(releases: Vec<&'a Release>, id: &ObjectId) -> Option<Self> {
        let declared: Vec<_> = releases.iter().filter_map(|release| release.find(id).cloned()).collect();
        let owner = Owner::Helm(releases.first()?.id.clone());
        (!declared.is_empty()).then_some(Self { owner, declared, releases, history: None })
    }

    pub fn addon(id: &ObjectId, stored: Json, policy: Option<&Policy>) -> Option<Self> {
        let declared = vec![Arc::new(addon::declared(id, stored)?)];
        let owner = Owner::Addon { is_known: policy.is_some_and(Policy::knows_addon_manager) };
        Some(Self { owner, declared, releases: Vec::new(), history: None })
    }

    pub(super) fn of(id: &ObjectId, stored: Json, record: &Record, facts: &'a Facts) -> Result<Option<Self>, Need> {
        let helm = ReleaseId::claimed(stored, record)
            .map(|release| Self::of_release(release, id, stored, facts))
            .transpose()?;
        Ok(helm.flatten().or_else(|| Self::addon(id, stored, Some(facts.policy))))
    }

    pub(super) fn of_release(
        release: ReleaseId,
        id: &ObjectId,
        stored: Json,
        facts: &'a Facts,
    ) -> Result<Option<Self>, Need> {
        let Some(history) = history(&release, stored, facts)? else { return Ok(None) };
        let mut releases = readable_for(id, history, facts)?;
        // A storage namespace may hold a namesake that lives elsewhere.
        releases.retain(|found| found.id == release);
        Ok(Self::helm(releases, id).map(|ownership| Self { history: Some(history), ..ownership }))
    }

    /// An addon's ownership while `manifest` is being applied. One that is no longer reconciled gives
    /// the object up; until then the old one counts.
    pub(super) fn applying<'b>(&self, manifest: Option<Declared>) -> Ownership<'b> {
        let declared = manifest.map(Arc::new).into_iter().chain(self.declared.iter().cloned()).collect();
        Ownership { owner: self.owner.clone(), declared, releases: Vec::new(), history: None }
    }

    pub fn manifests(&self) -> Vec<Json<'_>> {
        self.declared.iter().map(|declared| declared.json()).collect()
    }

    /// What to go back to. After a failed upgrade, that is not the newest declaration.
    pub fn last_good(&self) -> &Arc<Declared> {
        let newest = &self.declared[0];
        let good = self.releases.last().filter(|release| release.went_through);
        good.and_then(|release| release.find(&newest.id)).unwrap_or(newest)
    }

    /// Whether this is one of the release's own ServiceAccounts.
    pub(super) fn employs(&self, user: &User) -> bool {
        self.releases.iter().any(|release| release.has_account(user.username))
    }
}

/// The counting revisions that can tell whether they list the object. One that cannot is left out if it
/// failed or a newer one lists the object, so that an upgrade or a rollback repairs the release.
fn readable_for<'a>(id: &ObjectId, history: &History, facts: &'a Facts) -> Result<Vec<&'a Release>, Need> {
    let mut releases: Vec<&Release> = Vec::new();
    for revision in history.declaring() {
        let error = match facts.decoded(&revision.id)? {
            Ok(release) if let Some(error) = release.unreadable.as_ref().filter(|_| release.find(id).is_none()) => {
                error
            }
            Ok(release) => {
                releases.push(release);
                continue;
            }
            Err(error) => error,
        };
        if revision.status != Status::Failed && !releases.iter().any(|newer| newer.find(id).is_some()) {
            return Err(Need::Unreadable(revision.id.clone(), error.clone()));
        }
    }
    Ok(releases)
}

pub(super) fn history<'a>(release: &ReleaseId, stored: Json, facts: &'a Facts) -> Result<Option<&'a History>, Need> {
    for storage in release.storages(stored, facts.policy) {
        let history = facts.history(&storage)?;
        // The watch leaves out superseded revisions, so its view is whole only from a deployed one on.
        if facts.fresh && history.declaring().next().is_some()
            || history.deployed().is_some()
            || history.newest().is_some_and(|newest| newest.status == Status::Uninstalling)
        {
            return Ok(Some(history));
        }
    }
    if facts.fresh { Ok(None) } else { Err(Need::Fresh) }
}
