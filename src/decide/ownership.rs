//! Who owns an object, and whether a write is that owner's.

use std::sync::Arc;

use super::{Facts, Need, User, change::Update, drift};
use crate::{
    field::Json,
    marks::{Overrides, Record},
    owner::{
        Declared, ObjectId, Owner, addon,
        helm::{History, ReleaseId},
        release::Release,
    },
};

pub struct Ownership<'a> {
    pub owner: Owner,
    /// Every declaration that counts, newest first. Never empty.
    pub declared: Vec<Arc<Declared>>,
    /// The revisions that count, newest first, whether or not they list the object.
    pub releases: Vec<&'a Release>,
    may_be_deleted: bool,
}

impl<'a> Ownership<'a> {
    pub fn helm(releases: Vec<&'a Release>, id: &ObjectId) -> Option<Self> {
        let declared: Vec<_> = releases.iter().filter_map(|release| release.find(id).cloned()).collect();
        let owner = Owner::Helm(releases.first()?.id.clone());
        (!declared.is_empty()).then_some(Self { owner, declared, releases, may_be_deleted: false })
    }

    pub fn addon(id: &ObjectId, stored: Json) -> Option<Self> {
        let declared = vec![Arc::new(addon::declared(id, stored)?)];
        Some(Self { owner: Owner::Addon, declared, releases: Vec::new(), may_be_deleted: false })
    }

    pub(super) fn of(id: &ObjectId, stored: Json, record: &Record, facts: &'a Facts) -> Result<Option<Self>, Need> {
        let helm = ReleaseId::claimed(stored, record)
            .map(|release| Self::of_release(release, id, stored, facts))
            .transpose()?;
        Ok(helm.flatten().or_else(|| Self::addon(id, stored)))
    }

    pub(super) fn of_release(
        release: ReleaseId,
        id: &ObjectId,
        stored: Json,
        facts: &'a Facts,
    ) -> Result<Option<Self>, Need> {
        let Some(history) = history(&release, stored, facts)? else { return Ok(None) };
        let mut releases =
            history.declaring().map(|revision| facts.release(&revision.id)).collect::<Result<Vec<_>, _>>()?;
        // A storage namespace may hold a namesake that lives elsewhere.
        releases.retain(|found| found.id == release);
        let may_be_deleted = history.may_delete(facts.now, |revision| {
            facts.release(&revision.id).is_ok_and(|release| release.find(id).is_some())
        });
        Ok(Self::helm(releases, id).map(|ownership| Self { may_be_deleted, ..ownership }))
    }

    pub fn manifests(&self) -> Vec<Json<'_>> {
        self.declared.iter().map(|declared| declared.json()).collect()
    }

    /// Whether this is one of the release's own ServiceAccounts.
    pub(super) fn employs(&self, user: &User) -> bool {
        self.releases.iter().any(|release| release.has_account(user.username))
    }

    pub(super) fn expects_delete(&self, user: &User, facts: &Facts) -> bool {
        match self.owner {
            Owner::Helm(_) => self.may_be_deleted || self.employs(user),
            Owner::Addon => facts.policy.is_addon_manager(user.username),
        }
    }

    /// If this is the addon manager's write: the ownership with the manifest it applies in front.
    pub(super) fn applied_by_addon_manager(&self, update: &Update, facts: &Facts) -> Option<Self> {
        if self.owner != Owner::Addon || update.change.field_manager != Some(addon::APPLY) {
            return None;
        }
        // Anyone can claim to be `kubectl apply`, so a replay must also bring no drift and no override.
        let is_replay = || {
            let edits = drift::edits(&update.target.id.shape(update.new), update.old, update.new, &self.manifests());
            update.old.annotation(addon::LAST_APPLIED) == update.new.annotation(addon::LAST_APPLIED)
                && edits.iter().all(|edit| drift::of_edit(edit, false).is_none())
                && Overrides::KEYS.iter().all(|key| {
                    [update.old, self.declared[0].json()]
                        .iter()
                        .any(|source| source.annotation(key) == update.new.annotation(key))
                })
        };
        (facts.policy.is_addon_manager(update.change.user.username) || is_replay()).then(|| {
            // A manifest that is no longer reconciled gives the object up; until then the old one counts.
            let applied =
                Self::addon(&update.target.id, update.new).map(|applied| applied.declared).unwrap_or_default();
            Self {
                owner: Owner::Addon,
                declared: [applied, self.declared.clone()].concat(),
                releases: Vec::new(),
                may_be_deleted: false,
            }
        })
    }
}

/// The release whose install, upgrade or rollback this update is a part of.
pub(super) fn in_flight(update: &Update, facts: &Facts) -> Result<Option<ReleaseId>, Need> {
    if update.change.names_a_tool() {
        // The new annotations come first: they name a release that is adopting the object.
        for release in [update.new, update.old].into_iter().filter_map(ReleaseId::annotated) {
            let user = update.change.user.username;
            if history(&release, update.old, facts)?.is_some_and(|history| history.is_in_flight_by(user, facts.now)) {
                return Ok(Some(release));
            }
        }
    }
    Ok(None)
}

fn history<'a>(release: &ReleaseId, stored: Json, facts: &'a Facts) -> Result<Option<&'a History>, Need> {
    for storage in release.storages(stored, facts.policy) {
        let history = facts.history(&storage)?;
        // The watch leaves out superseded revisions, so its view is whole only from a deployed one on.
        if facts.fresh && history.declaring().next().is_some()
            || history.deployed().is_some()
            || history.is_uninstalling(facts.now)
        {
            return Ok(Some(history));
        }
    }
    if facts.fresh { Ok(None) } else { Err(Need::Fresh) }
}
