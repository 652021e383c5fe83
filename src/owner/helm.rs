//! Helm. It runs as the person who typed it, so its writes are told by what its release records say that
//! it is doing. Each step that is named here is in <https://github.com/helm/helm/tree/v4.2.0/pkg/action>,
//! and but for applies also in v3.19.0.

use super::{Accident, Effect, Marker, Owner, OwnerRef, OwnersUpdate, Ownership, Profile, Schedule, Stored, Words};
use crate::{
    drift,
    facts::{Facts, Lookup, Need},
    field::{Claims, FieldManager, Json, Path, Shape},
    marks::DriftKind,
    object::ObjectId,
    release::{History, MANAGED_BY, RELEASE_NAME, Release, ReleaseId, Revision, Status, TIES},
    request::{Change, Operation, Update},
};

/// Each one costs reading a release, and the review must end in time.
const MAX_OTHER_RELEASES: usize = 8;

const PROFILE: Profile = Profile {
    name: "helm",
    markers: &[Marker { label: MANAGED_BY, annotation: Some(RELEASE_NAME) }],
    ties: TIES,
    // Helm's field manager is the name of the program that runs it, such as `helm3` or `terraform`.
    field_manager: FieldManager { usual_name: "helm", annotation: Some(RELEASE_NAME) },
    schedule: Schedule::Upgrades,
    words: Words {
        program: "Helm",
        title: "Helm release",
        objects: "Helm releases",
        next_write: "the next helm upgrade",
        undoes: "the next helm upgrade resets it",
        leaves: "it stays through upgrades",
        brings_back: "the next helm upgrade brings it back",
        relabelling: None,
    },
};

#[derive(Debug)]
pub struct Helm {
    /// More namespaces in which the records of any release count.
    pub storage_namespaces: Vec<String>,
}

impl Owner for Helm {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn owns<'a>(&'a self, stored: &Stored, facts: &'a Facts) -> Result<Option<Ownership<'a>>, Lookup> {
        let Some(release) = ReleaseId::claimed(stored.object, stored.record) else { return Ok(None) };
        let Some(history) = self.history(&release, stored.object, facts)? else { return Ok(None) };
        self.in_history(&release, history, stored.id, facts)
    }

    fn makes_update<'a>(&'a self, update: &Update, facts: &'a Facts) -> Result<Option<OwnersUpdate<'a>>, Lookup> {
        let Some((release, history)) = self.release_at_work(update, facts)? else { return Ok(None) };
        let takes_over = ReleaseId::annotated(update.old).is_some_and(|former| former != release);
        let taken_over_by = takes_over.then(|| OwnerRef { profile: &PROFILE, release: Some(release.clone()) });
        // Frozen fields were checked with the record, so only marks are worth reading the release for.
        if !update.is_marked() {
            return Ok(Some(OwnersUpdate { ownership: None, taken_over_by }));
        }
        let ownership = self.in_history(&release, history, &update.target.id, facts)?;
        Ok(ownership.map(|ownership| OwnersUpdate { ownership: Some(ownership.incoming()), taken_over_by }))
    }

    fn makes_delete(&self, change: &Change, ownership: &Ownership, facts: &Facts) -> bool {
        let (id, user) = (&change.target.id, change.user.username);
        let Some(history) = ownership.history else { return false };
        let Some(newest) = history.newest() else { return false };
        let content = |revision: &Revision| facts.release(&revision.id).ok();
        let lacks_it = |revision: &Revision| content(revision).is_none_or(|release| release.find(id).is_none());
        let by_status = match newest.status {
            // A second try may come months after the first.
            Status::Uninstalling => true,
            // `--cleanup-on-fail` deletes what the revision created, an object that had been missing included.
            Status::Failed => change.old.is_some_and(|stored| newest.has_just_created(stored, facts.now)),
            // The new manifest drops the object, or Helm 3 runs with `--recreate-pods`.
            status => status.is_pending() && (lacks_it(newest) || (id.is("Pod") && newest.was_started_by(user))),
        };
        // Helm deletes a hook before it creates it, and before the record tells of that.
        let is_a_hook_too = content(newest).is_some_and(|release| release.has_hook(id));
        let only_an_attempt_has_it = history.declaring().last().is_some_and(lacks_it);
        by_status || is_a_hook_too || only_an_attempt_has_it || ownership.employs(user)
    }

    /// See `createPatch` and `patchResourceServerSide` in <https://github.com/helm/helm/blob/v4.2.0/pkg/kube/client.go>.
    fn effect(&self, ownership: &Ownership, shape: &Shape, path: &Path, kind: DriftKind) -> Effect {
        match ownership.is_server_side() {
            true if conflicts(&ownership.next().id, shape.claims(), path, kind) => Effect::Conflicts,
            // A client-side patch of a custom resource is made from the two manifests alone.
            false if !shape.is_built_in() => Effect::Overlooks,
            _ => Effect::Overwrites,
        }
    }

    /// Goes by the field manager, such as `helm-controller`. Any client can choose one, so it proves nothing alone.
    fn writes_like(&self, change: &Change) -> bool {
        let Some((name, stored)) = change.field_manager.zip(change.old) else { return false };
        let has_used_it = || name == PROFILE.field_manager.name(&Claims::of(stored));
        change.names_a_tool() && (name.to_lowercase().contains("helm") || has_used_it())
    }

    /// Before it has a record, an install writes the namespace of `--create-namespace`, and `crds/`. Helm 3
    /// skips those that exist. Helm 4 applies them as `helm`, and so removes what another release set.
    fn stumbles_into(&self, change: &Change) -> Option<Accident> {
        let id = &change.target.id;
        let skip_crds = || {
            format!(
                "helm install applies the crds/ of its chart over {id}. To leave it to the release that has it, add: --skip-crds"
            )
        };
        let is_early_write = (id.is("Namespace") || id.is_crd()) && self.writes_like(change);
        is_early_write.then(|| Accident { advice: id.is_crd().then(skip_crds) })
    }

    /// After `--take-ownership`, the former release still lists the object, and Helm deletes it with that
    /// release. Refusing that would leave it stuck.
    fn excuse(&self, change: &Change, ownership: &Ownership, facts: &Facts) -> Result<Option<String>, Need> {
        let does = match change.operation {
            Operation::Delete => "deletes",
            _ if self.writes_like(change) => "overwrites",
            _ => return Ok(None),
        };
        let other = other_release(change, ownership.release(), facts)?;
        Ok(other.map(|other| format!("Helm release {other} lists {} too, and {does} it.", change.target.id)))
    }
}

impl Helm {
    /// The ownership of an object that one of these revisions lists, newest first.
    pub fn in_revisions<'a>(&'a self, releases: Vec<&'a Release>, id: &ObjectId) -> Option<Ownership<'a>> {
        let mut ownership =
            Ownership::new(self, releases.iter().filter_map(|release| release.find(id).cloned()).collect())?;
        ownership.releases = releases;
        Some(ownership)
    }

    /// The same for the revisions of `history` that count.
    pub fn in_history<'a>(
        &'a self,
        release: &ReleaseId,
        history: &'a History,
        id: &ObjectId,
        facts: &'a Facts,
    ) -> Result<Option<Ownership<'a>>, Lookup> {
        let mut releases = readable_for(id, history, facts)?;
        // A storage namespace may hold a namesake that lives elsewhere.
        releases.retain(|found| found.id == *release);
        let Some(mut ownership) = self.in_revisions(releases, id) else { return Ok(None) };
        ownership.history = Some(history);
        Ok(Some(ownership))
    }

    /// The history in the first namespace that has records of the release and counts for `stored`.
    fn history<'a>(&self, release: &ReleaseId, stored: Json, facts: &'a Facts) -> Result<Option<&'a History>, Lookup> {
        for storage in release.storages(stored, &self.storage_namespaces) {
            let history = facts.history(&storage)?;
            // The watch leaves out superseded revisions, so its view is whole only from a good one on.
            let has_a_good_revision = history.deployed().is_some()
                || history.newest().is_some_and(|newest| newest.status == Status::Uninstalling);
            if has_a_good_revision || (facts.fresh && history.declaring().next().is_some()) {
                return Ok(Some(history));
            }
        }
        if facts.fresh { Ok(None) } else { Err(Lookup::Fresh) }
    }

    /// The release whose install, upgrade or rollback this update is a part of.
    fn release_at_work<'a>(
        &self,
        update: &Update,
        facts: &'a Facts,
    ) -> Result<Option<(ReleaseId, &'a History)>, Lookup> {
        if !update.change.names_a_tool() {
            return Ok(None);
        }
        // The new annotations come first: they name a release that is adopting the object.
        for release in [update.new, update.old].into_iter().filter_map(ReleaseId::annotated) {
            if let Some(history) = self.history(&release, update.old, facts)?
                && self.is_part_of(update, &release, history, facts)?
            {
                return Ok(Some((release, history)));
            }
        }
        Ok(None)
    }

    fn is_part_of(
        &self,
        update: &Update,
        release: &ReleaseId,
        history: &History,
        facts: &Facts,
    ) -> Result<bool, Lookup> {
        let Some(pending) = history.pending() else { return Ok(false) };
        let by_its_starter = pending.was_started_by(update.change.user.username);
        if pending.is_recent(facts.now) && (by_its_starter || pending.stamp.is_none()) {
            return Ok(true);
        }
        // A hook can run for hours, and an assumed role gets a new user name with each token.
        if !self.writes_like(update.change) {
            return Ok(false);
        }
        if by_its_starter {
            return Ok(true);
        }
        let ownership = self.in_history(release, history, &update.target.id, facts)?;
        Ok(ownership.is_some_and(|ownership| drift::only_restores(update, &ownership.manifests())))
    }
}

/// The counting revisions that can tell whether they list the object. One that cannot is left out if it
/// failed or a newer one lists the object, so that an upgrade or a rollback repairs the release.
fn readable_for<'a>(id: &ObjectId, history: &History, facts: &'a Facts) -> Result<Vec<&'a Release>, Lookup> {
    let mut releases: Vec<&Release> = Vec::new();
    for revision in history.declaring() {
        let error = match facts.decoded(&revision.id)? {
            Ok(release) => match &release.unreadable {
                Some(error) if release.find(id).is_none() => error,
                _ => {
                    releases.push(release);
                    continue;
                }
            },
            Err(error) => error,
        };
        if revision.status != Status::Failed && !releases.iter().any(|newer| newer.find(id).is_some()) {
            return Err(Lookup::Unreadable(revision.id.clone(), error.clone()));
        }
    }
    Ok(releases)
}

/// Whether Helm's server-side apply meets someone else's claim on a drifted field.
fn conflicts(id: &ObjectId, claims: &Claims, path: &Path, kind: DriftKind) -> bool {
    // Helm claims a Secret's `stringData`, which nobody contests, and so overwrites `data`.
    let as_string_data = || Path::of(&["stringData", path.keys().next().unwrap_or_default()]);
    if id.is("Secret") && claims.claimants(&as_string_data(), |_| true).next().is_some() {
        return false;
    }
    // An addition is in the way only inside a map that the server treats as one value, such as a selector.
    if kind == DriftKind::Added && !claims.is_inside_atomic(path) {
        return false;
    }
    let helm = PROFILE.field_manager.name(claims);
    claims.claimants(path, |manager| !(manager.applies() && manager.name() == helm)).next().is_some()
}

/// A release other than `owning` that is at work and has to make this write.
fn other_release(change: &Change, owning: Option<&ReleaseId>, facts: &Facts) -> Result<Option<ReleaseId>, Need> {
    let id = &change.target.id;
    let near = || owning.map(|release| &release.namespace).into_iter().chain([&id.namespace]);
    let Some(busy) = &facts.busy else {
        return Err(Need::Busy(near().filter(|name| !name.is_empty()).cloned().collect()));
    };
    let mut at_work: Vec<_> = (busy.iter())
        .filter(|revision| revision.was_written_recently(facts.now) || revision.was_started_by(change.user.username))
        .collect();
    // The likeliest first. Nothing shows who began an uninstall.
    at_work.sort_by_key(|revision| {
        let may_be_the_users = revision.status == Status::Uninstalling || revision.was_started_by(change.user.username);
        (!may_be_the_users, !near().any(|name| *name == revision.id.storage.namespace))
    });

    for revision in at_work.into_iter().take(MAX_OTHER_RELEASES) {
        let Some(release) = facts.readable(&revision.id)? else { continue };
        let is_listed = release.find(id).is_some();
        let has_to = match change.operation {
            _ if release.has_hook(id) => true,
            Operation::Delete if revision.status == Status::Uninstalling => is_listed,
            Operation::Delete => !is_listed && listed_earlier(id, &revision.id.storage, facts)?,
            _ => false,
        };
        if has_to && owning != Some(&release.id) {
            return Ok(Some(release.id.clone()));
        }
    }
    Ok(None)
}

fn listed_earlier(id: &ObjectId, storage: &ReleaseId, facts: &Facts) -> Result<bool, Lookup> {
    for revision in facts.history(storage)?.declaring() {
        if facts.readable(&revision.id)?.is_some_and(|release| release.find(id).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}
