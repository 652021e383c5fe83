//! Finding Helm's releases, with one list of records for all of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};

use super::Unknown;
use crate::{
    cli::{
        output,
        session::{Session, in_parallel},
    },
    cluster::{ApiError, ReleaseError, Resource},
    facts::{Facts, Lookup},
    field::Doc,
    marks::DriftRecord,
    object::{Declared, Live, ObjectId},
    owner::{Owners, Ownership},
    release::{CURRENT_RECORDS, Driver, History, Release, ReleaseId, Revision, RevisionId, Status},
};

pub struct FoundRelease {
    /// The release's name, and the namespace of its records.
    storage: ReleaseId,
    /// The revisions that count and can be read, newest first. Never empty.
    revisions: Vec<Arc<Release>>,
    /// Its history and those revisions, so that no object has to look them up again.
    pub facts: Facts,
}

impl FoundRelease {
    /// Each object that a revision lists, as the newest of them declares it.
    pub fn objects(&self) -> impl Iterator<Item = &Arc<Declared>> {
        let oldest_first = self.revisions.iter().rev().flat_map(|revision| revision.objects());
        oldest_first.map(|declared| (&declared.id, declared)).collect::<BTreeMap<_, _>>().into_values()
    }

    pub fn ownership<'a>(
        &self,
        id: &ObjectId,
        owners: &'a Owners,
        facts: &'a Facts,
    ) -> Result<Option<Ownership<'a>>, Lookup> {
        owners.helm.in_history(&self.revisions[0].id, facts.history(&self.storage)?, id, facts)
    }
}

/// The records of one release that are not superseded.
#[derive(Default)]
struct Records {
    history: History,
    contents: Vec<(RevisionId, Doc)>,
}

pub fn not_found(name: &str, namespace: &str) -> String {
    format!("there is no Helm release {name} in namespace {namespace}")
}

/// The releases in the session's scope, or only those of one `name`. Some are stored outside it: in the
/// policy's `storageNamespaces`, or where the labels of the `hints` say.
pub async fn in_scope(
    session: &Session,
    name: Option<&str>,
    hints: &[Live],
    owners: &Owners,
    unknown: &mut Vec<Unknown>,
) -> anyhow::Result<Vec<FoundRelease>> {
    let mut stored = list(session, session.scope(), name, unknown).await?;
    let mut homes = BTreeSet::from([session.namespace.clone()]);
    if !session.all_namespaces {
        let mut storages: BTreeSet<_> = owners.helm.storage_namespaces.iter().cloned().collect();
        for hint in hints.iter().map(|live| live.object.json()) {
            let Some(release) = ReleaseId::claimed(hint, &DriftRecord::of(hint)) else { continue };
            storages.extend(release.storages(hint, &[]).into_iter().map(|storage| storage.namespace));
            homes.insert(release.namespace);
        }
        storages.remove(&session.namespace);
        for namespace in storages {
            stored.append(&mut list(session, &namespace, name, unknown).await?);
        }
    }
    let is_in_scope = |release: &FoundRelease| {
        session.all_namespaces
            || release.storage.namespace == session.namespace
            || homes.contains(&release.revisions[0].id.namespace)
    };

    let loads = stored.into_iter().map(async |(storage, records)| (load(session, &storage, records).await, storage));
    let mut releases = Vec::new();
    for (loaded, storage) in in_parallel("reading releases", loads).await {
        let what = format!("Helm release {storage}");
        match loaded {
            Ok(Some(release)) if is_in_scope(&release) => {
                let unreadable_document = release.revisions.last().and_then(|good| good.unreadable.as_ref());
                unknown.extend(unreadable_document.map(|error| Unknown::new(what, error)));
                releases.push(release);
            }
            Ok(_) => {}
            Err(error) => unknown.push(Unknown::new(what, error)),
        }
    }
    Ok(releases)
}

/// The releases that are stored in `namespace`, or with an empty one anywhere.
async fn list(
    session: &Session,
    namespace: &str,
    name: Option<&str>,
    unknown: &mut Vec<Unknown>,
) -> Result<BTreeMap<ReleaseId, Records>, ApiError> {
    let selector = name.map_or(CURRENT_RECORDS.into(), |name| format!("{CURRENT_RECORDS},name={name}"));
    let mut releases = BTreeMap::<_, Records>::new();
    for driver in Driver::ALL {
        let listed = match session.cluster.list(&Resource::core(driver.kind()), namespace, &selector).await {
            Err(error) if error.code == ApiError::FORBIDDEN => {
                unknown.push(Unknown::new(format!("Helm releases stored in {}s", driver.kind()), error));
                continue;
            }
            listed => listed?,
        };
        for record in listed {
            let Some(revision) = Revision::read(driver, record.object.json()) else { continue };
            let records = releases.entry(revision.id.storage.clone()).or_default();
            records.contents.push((revision.id.clone(), record.object));
            records.history.extend([revision]);
        }
    }
    Ok(releases)
}

/// None for a release that is uninstalled.
async fn load(session: &Session, storage: &ReleaseId, records: Records) -> Result<Option<FoundRelease>, ReleaseError> {
    let mut facts = Facts::default();
    for (id, record) in records.contents {
        if records.history.declaring().any(|revision| revision.id == id) {
            let decoded = session.releases.decode(&id, record).await;
            facts.releases.push((id, decoded));
        }
    }
    // Without a deployed revision, the last good one is among those that the list left out.
    if records.history.deployed().is_some() {
        facts.histories.push((storage.clone(), Arc::new(records.history)));
    }
    let revisions = session.answer(&mut facts, |facts| readable_revisions(storage, facts)).await?;
    Ok((!revisions.is_empty()).then(|| FoundRelease { storage: storage.clone(), revisions, facts }))
}

fn readable_revisions(storage: &ReleaseId, facts: &Facts) -> Result<Vec<Arc<Release>>, Lookup> {
    let mut revisions = Vec::new();
    for revision in facts.history(storage)?.declaring() {
        match facts.decoded(&revision.id)? {
            Ok(release) => revisions.push(release.clone()),
            Err(_) if revision.status == Status::Failed => {}
            Err(error) => return Err(Lookup::Unreadable(revision.id.clone(), error.clone())),
        }
    }
    Ok(revisions)
}

/// For `doctor`. The inner error is a fault that it found.
pub async fn check_for_stuck(session: &Session, limit: SignedDuration) -> anyhow::Result<Result<String, String>> {
    let mut unknown = Vec::new();
    let releases = list(session, "", None, &mut unknown).await?;
    let stuck = releases.iter().filter_map(|(id, stored)| {
        let newest = stored.history.newest().filter(|newest| newest.is_stuck(Timestamp::now(), limit))?;
        Some(format!("release {id} is stuck in {} for {}", newest.status, output::age(newest.since())))
    });
    let stuck: Vec<_> = stuck.collect();
    match unknown.first() {
        _ if !stuck.is_empty() => Ok(Err(format!("{}. helm rollback or helm uninstall repairs it", stuck.join("; ")))),
        Some(unknown) => Err(anyhow::anyhow!("{}", unknown.cause)),
        None => Ok(Ok("no release is stuck".into())),
    }
}
