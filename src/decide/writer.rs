//! Whether a write is the owner's. Helm runs as the person who typed it, so its writes are told by what
//! its records say that it is doing. Each step that is named here is in
//! <https://github.com/helm/helm/tree/v4.2.0/pkg/action>, and but for applies also in v3.19.0.

use super::{Change, Facts, Need, Operation, Ownership, change::Update, drift, ownership::history};
use crate::{
    field::{Claims, Json, Manager},
    marks::Overrides,
    owner::{
        ObjectId, Owner, addon,
        helm::{History, ReleaseId, Revision, Status},
    },
};

/// Each one costs reading a release, and the review must end in time.
const MAX_OTHER_RELEASES: usize = 8;

/// The release whose install, upgrade or rollback this update is a part of.
pub(super) fn helm_update(update: &Update, facts: &Facts) -> Result<Option<ReleaseId>, Need> {
    if !update.change.names_a_tool() {
        return Ok(None);
    }
    // The new annotations come first: they name a release that is adopting the object.
    for release in [update.new, update.old].into_iter().filter_map(ReleaseId::annotated) {
        if let Some(pending) = history(&release, update.old, facts)?.and_then(History::pending)
            && is_part_of(update, &release, pending, facts)?
        {
            return Ok(Some(release));
        }
    }
    Ok(None)
}

fn is_part_of(update: &Update, release: &ReleaseId, pending: &Revision, facts: &Facts) -> Result<bool, Need> {
    let by_its_starter = pending.was_started_by(update.change.user.username);
    if pending.is_recent(facts.now) && (by_its_starter || pending.stamp.is_none()) {
        return Ok(true);
    }
    // A hook can run for hours, and an assumed role gets a new user name with each token.
    if !writes_as_helm(update) {
        return Ok(false);
    }
    if by_its_starter {
        return Ok(true);
    }
    let ownership = Ownership::of_release(release.clone(), &update.target.id, update.old, facts)?;
    Ok(ownership.is_some_and(|ownership| only_restores(update, &ownership)))
}

/// Whether the field manager is one of Helm's, such as `helm-controller`, or the one that the owner has
/// used so far. Any client can choose such a name, so it proves nothing alone.
pub(super) fn writes_as_helm(update: &Update) -> bool {
    let owners = || drift::owners_manager(&Claims::of(update.old)).map(Manager::name);
    update.change.names_a_tool()
        && update
            .change
            .field_manager
            .is_some_and(|name| name.to_lowercase().contains("helm") || Some(name) == owners())
}

/// Whether the update brings no drift and no override, so that it is safe from anyone.
fn only_restores(update: &Update, ownership: &Ownership) -> bool {
    let (old, new, manifests) = (update.old, update.new, ownership.manifests());
    let edits = drift::edits(&update.target.id.shape(new), old, new, &manifests);
    let is_not_new = |key| [old, manifests[0]].iter().any(|source| source.annotation(key) == new.annotation(key));
    edits.iter().all(|edit| drift::of_edit(edit, true).is_none()) && Overrides::KEYS.into_iter().all(is_not_new)
}

/// If this is the addon manager's update: the ownership with the manifest that it applies in front.
pub(super) fn addon_update<'a>(update: &Update, ownership: &Ownership, facts: &Facts) -> Option<Ownership<'a>> {
    let Update { change, old, new, .. } = *update;
    let Owner::Addon { is_known } = ownership.owner else { return None };
    let brings_a_manifest = old.annotation(addon::LAST_APPLIED) != new.annotation(addon::LAST_APPLIED);
    let is_owners = match change.field_manager {
        Some(addon::APPLY) if facts.policy.is_addon_manager(change.user.username) => true,
        // Where no addon manager runs, whoever applies the manifest is its owner.
        Some(addon::APPLY | addon::SERVER_SIDE_APPLY) if brings_a_manifest => !is_known,
        Some(addon::APPLY) => only_restores(update, ownership),
        _ => false,
    };
    is_owners.then(|| ownership.applying(addon::declared(&update.target.id, new)))
}

pub(super) fn is_owners_delete(change: &Change, stored: Json, ownership: &Ownership, facts: &Facts) -> bool {
    let (id, user) = (&change.target.id, change.user.username);
    let Some((history, newest)) = ownership.history.and_then(|history| Some((history, history.newest()?))) else {
        return facts.policy.is_addon_manager(user);
    };
    let release = |revision: &Revision| facts.release(&revision.id).ok();
    let lacks_it = |revision: &Revision| release(revision).is_none_or(|release| release.find(id).is_none());
    let by_status = match newest.status {
        // A second try may come months after the first.
        Status::Uninstalling => true,
        // `--cleanup-on-fail` deletes what the revision created, an object that had been missing included.
        Status::Failed => newest.has_just_created(stored, facts.now),
        // The new manifest drops the object, or Helm 3 runs with `--recreate-pods`.
        status => status.is_pending() && (lacks_it(newest) || (id.is("Pod") && newest.was_started_by(user))),
    };
    // Helm deletes a hook before it creates it, and before the record tells of that.
    let is_a_hook_too = release(newest).is_some_and(|release| release.has_hook(id));
    let only_an_attempt_has_it = history.declaring().last().is_some_and(lacks_it);
    by_status || is_a_hook_too || only_an_attempt_has_it || ownership.employs(&change.user)
}

/// Another release that is at work and has to make this write. After `--take-ownership`, the former
/// owner still lists the object, and Helm deletes it with that release. Refusing that would leave it stuck.
pub(super) fn other_release(change: &Change, owner: &Owner, facts: &Facts) -> Result<Option<ReleaseId>, Need> {
    let id = &change.target.id;
    let near = owner.release().map(|release| &release.namespace).into_iter().chain([&id.namespace]);
    let busy =
        facts.busy.as_ref().ok_or_else(|| Need::Busy(near.filter(|name| !name.is_empty()).cloned().collect()))?;
    let mut at_work: Vec<_> = (busy.iter())
        .filter(|revision| revision.was_written_recently(facts.now) || revision.was_started_by(change.user.username))
        .collect();
    at_work.sort_by_key(|revision| revision.status != Status::Uninstalling);

    for revision in at_work.into_iter().take(MAX_OTHER_RELEASES) {
        let Some(release) = facts.readable(&revision.id)? else { continue };
        let is_listed = release.find(id).is_some();
        let has_to = match change.operation {
            _ if release.has_hook(id) => true,
            Operation::Delete if revision.status == Status::Uninstalling => is_listed,
            Operation::Delete => !is_listed && listed_earlier(id, &revision.id.storage, facts)?,
            _ => false,
        };
        if has_to && owner.release() != Some(&release.id) {
            return Ok(Some(release.id.clone()));
        }
    }
    Ok(None)
}

fn listed_earlier(id: &ObjectId, storage: &ReleaseId, facts: &Facts) -> Result<bool, Need> {
    for revision in facts.history(storage)?.declaring() {
        if facts.readable(&revision.id)?.is_some_and(|release| release.find(id).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}
