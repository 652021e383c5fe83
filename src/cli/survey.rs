//! Finding the objects of releases and addons, to look each over for drift. It needs no driftgate in the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{bail, ensure};
use futures::future::try_join_all;

use super::{
    Exit,
    drifted::{Candidate, Drifted},
    installation::Installation,
    output,
    releases::{self, Unknown},
    session::{Session, in_parallel},
};
use crate::{
    cluster::Resource,
    decide::{Live, Target},
    field::Doc,
    marks::Record,
    owner::{
        ObjectId, Owner, addon,
        helm::{FLUX_NAMESPACE, MANAGED_BY, ReleaseId},
        release::Release,
    },
    policy::Policy,
};

#[derive(Default)]
pub struct Survey {
    pub drifted: Vec<Drifted>,
    pub unknown: Vec<Unknown>,
    pub checked: usize,
}

/// The revisions of one release that count, newest first.
type Revisions = Vec<Arc<Release>>;

/// An object of a release, with that release.
type Listed<'a> = (&'a ObjectId, &'a [Arc<Release>]);

impl Survey {
    /// `target` is a release or `KIND/NAME`; without one, everything in the session's scope.
    pub async fn take(session: &Session, target: Option<&str>) -> anyhow::Result<Self> {
        let (mut survey, installation) = (Self::default(), Installation::find(session).await?);
        let policy = &installation.policy;
        let object = match target.filter(|target| target.contains('/')) {
            Some(reference) => Some(session.resolve(reference).await?),
            None => None,
        };
        let name = target.filter(|_| object.is_none());

        // Addons have no list of their own, and Flux's objects say where their release is stored.
        let mut labelled = match &object {
            Some((resource, name)) => Vec::from_iter(session.cluster.get(resource, &session.namespace, name).await?),
            None if name.is_some() => Vec::new(),
            None => survey.scan(session).await?,
        };
        let exists = !labelled.is_empty();
        let mut releases = survey.releases(session, name, &labelled, policy.as_ref()).await?;
        if name.is_some() && releases.is_empty() && !session.all_namespaces {
            releases =
                Self::default().releases(session, name, &Self::default().scan(session).await?, policy.as_ref()).await?;
        }

        let wanted = |id: &ObjectId| {
            object.as_ref().is_none_or(|(resource, name)| {
                id.kind == resource.kind && id.group == resource.group() && id.name == *name
            })
        };
        let mut candidates = survey.helm_objects(session, &releases, wanted).await?;
        let is_here = |candidate: &Candidate| candidate.target.id.namespace == session.namespace;
        if object.is_some() && candidates.iter().any(is_here) {
            candidates.retain(is_here);
        }
        let in_releases: BTreeSet<_> = candidates.iter().map(|candidate| candidate.target.id.clone()).collect();
        labelled.retain(|live| {
            !in_releases.contains(&live.target.id) && addon::declared(&live.target.id, live.object.json()).is_some()
        });
        candidates.extend(labelled.into_iter().map(|live| Candidate {
            target: live.target,
            revisions: &[],
            live: Some(live.object),
        }));
        // A slip in a name must not pass for a clean result.
        if candidates.is_empty() && survey.unknown.is_empty() {
            let namespace = &session.namespace;
            match (target, &object) {
                (Some(target), Some((resource, _))) if !exists => bail!(session.not_found(resource, target)),
                (Some(target), Some(_)) => {
                    bail!("neither a Helm release in namespace {namespace} nor the addon manager owns {target}")
                }
                (Some(target), None) => {
                    ensure!(!releases.is_empty(), "there is no Helm release {target} in namespace {namespace}")
                }
                (None, _) if !session.all_namespaces => {
                    let found = session.cluster.get(&Resource::core("Namespace"), "", namespace).await;
                    ensure!(!matches!(found, Ok(None)), "there is no namespace {namespace}");
                }
                (None, _) => {}
            }
        }

        let namespaces = namespaces(session, policy.is_some()).await;
        survey.checked = candidates.len();
        let drifted = candidates.into_iter().filter_map(|candidate| candidate.inspect(&namespaces, &installation));
        survey.drifted = in_parallel("checking", drifted.map(|drifted| drifted.without_pruned(session)))
            .await
            .into_iter()
            .flatten()
            .collect();
        survey.drifted.sort_by(|a, b| (&a.owner, &a.target.id).cmp(&(&b.owner, &b.target.id)));
        Ok(survey)
    }

    /// Reports what could not be checked, and gives the exit code.
    pub fn conclude(&self) -> Exit {
        for Unknown { what, cause } in &self.unknown {
            output::note(&format!("unknown: {what}: {cause}"));
        }
        match (self.drifted.is_empty(), self.unknown.is_empty()) {
            (false, _) => Exit::Found,
            (true, false) => Exit::Unknown,
            (true, true) => Exit::Clean,
        }
    }

    /// Objects of any kind that have an addon's labels or Flux's.
    async fn scan(&mut self, session: &Session) -> anyhow::Result<Vec<Live>> {
        let mut resources = session.cluster.all_resources().await?;
        resources.retain(|resource| {
            (resource.namespaced || session.all_namespaces)
                && !matches!(resource.kind.as_str(), "Event" | "DriftEvent" | "ComponentStatus")
        });
        let selectors = [addon::MODE, addon::CLUSTER_SERVICE, FLUX_NAMESPACE];
        let selectors = &selectors[..if session.all_namespaces { 2 } else { 3 }];
        // Most kinds have no object at all, which takes one request to tell instead of one for each label.
        let list = async |resource| {
            if !session.cluster.has_any(resource, session.scope()).await? {
                return Ok(Vec::new());
            }
            try_join_all(selectors.iter().map(|labels| session.cluster.list(resource, session.scope(), labels))).await
        };
        let (mut found, mut unread) = (BTreeMap::new(), BTreeSet::new());
        for (resource, lists) in
            resources.iter().zip(in_parallel("looking for addons", resources.iter().map(list)).await)
        {
            match lists {
                Ok(lists) => found.extend(lists.into_iter().flatten().map(|live| (live.target.id.clone(), live))),
                Err(_) => drop(unread.insert(resource.plural.as_str())),
            }
        }
        if !unread.is_empty() {
            let unknown = Unknown::new("addons", format!("cannot list {}", Vec::from_iter(unread).join(", ")));
            // Few tenants may list every kind, and their namespaces seldom hold addons.
            if matches!(session.scope(), "" | "kube-system") {
                self.unknown.push(unknown)
            } else {
                output::note(&format!("note: not searched for addons: {}", unknown.cause))
            }
        }
        Ok(found.into_values().collect())
    }

    async fn releases(
        &mut self,
        session: &Session,
        name: Option<&str>,
        hints: &[Live],
        policy: Option<&Policy>,
    ) -> anyhow::Result<Vec<Revisions>> {
        let mut stored = releases::find(session, session.scope(), name, &mut self.unknown).await?;
        let mut wanted = BTreeSet::from([session.namespace.clone()]);
        if !session.all_namespaces {
            let mut elsewhere: BTreeSet<String> =
                policy.iter().flat_map(|policy| policy.storage_namespaces()).cloned().collect();
            for hint in hints.iter().map(|live| live.object.json()) {
                let release = ReleaseId::claimed(hint, &Record::of(hint));
                elsewhere.extend(
                    release
                        .iter()
                        .flat_map(|release| release.storages(hint, &Policy::default()))
                        .map(|storage| storage.namespace),
                );
                wanted.extend(release.map(|release| release.namespace));
            }
            for namespace in elsewhere.iter().filter(|namespace| **namespace != session.namespace) {
                stored.append(&mut releases::find(session, namespace, name, &mut self.unknown).await?);
            }
        }
        let decode = async |(storage, stored): (ReleaseId, releases::Stored)| {
            (stored.declaring(session, &storage).await, storage)
        };
        let mut releases = Vec::new();
        for (revisions, storage) in in_parallel("reading releases", stored.into_iter().map(decode)).await {
            let in_scope = |newest: &Arc<Release>| {
                session.all_namespaces
                    || storage.namespace == session.namespace
                    || wanted.contains(&newest.id.namespace)
            };
            match revisions {
                Ok(revisions) if revisions.first().is_some_and(in_scope) => {
                    let unreadable = revisions.last().and_then(|oldest| oldest.unreadable.as_ref());
                    self.unknown.extend(unreadable.map(|error| Unknown::new(Owner::Helm(storage), error)));
                    releases.push(revisions);
                }
                Ok(_) => {}
                Err(error) => self.unknown.push(Unknown::new(Owner::Helm(storage), error)),
            }
        }
        Ok(releases)
    }

    /// Reads each kind with one list, and only what that misses one by one.
    async fn helm_objects<'a>(
        &mut self,
        session: &Session,
        releases: &'a [Revisions],
        wanted: impl Fn(&ObjectId) -> bool,
    ) -> anyhow::Result<Vec<Candidate<'a>>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for revisions in releases {
            let objects: BTreeMap<_, _> = revisions
                .iter()
                .rev()
                .flat_map(|release| release.objects())
                .map(|declared| (&declared.id, declared))
                .collect();
            for (id, declared) in objects.into_iter().filter(|(id, _)| wanted(id)) {
                let namespace = if session.all_namespaces { "" } else { &id.namespace };
                groups
                    .entry((declared.api_version(), &id.kind, namespace))
                    .or_default()
                    .push((id, revisions.as_slice()));
            }
        }
        let list = async |((api_version, kind, namespace), objects): ((&str, &String, &str), Vec<Listed<'a>>)| {
            let resource = match session.cluster.resource(api_version, kind).await {
                Ok(Some(resource)) => resource,
                Ok(None) => return Err(Unknown::new(format!("{api_version} {kind}"), "the cluster does not serve it")),
                Err(error) => return Err(Unknown::new(format!("{api_version} {kind}"), error)),
            };
            let listed = if objects.len() > 2 {
                session.cluster.list(&resource, namespace, &format!("{MANAGED_BY}=Helm")).await.unwrap_or_default()
            } else {
                Vec::new()
            };
            let mut listed: BTreeMap<_, _> = listed.into_iter().map(|live| (live.target.id.clone(), live)).collect();
            let locate = |(id, revisions): (&ObjectId, _)| {
                let id = ObjectId {
                    namespace: if resource.namespaced { id.namespace.clone() } else { String::new() },
                    ..id.clone()
                };
                (listed.remove(&id), Target { id, api_version: api_version.into(), uid: String::new() }, revisions)
            };
            Ok(objects.into_iter().map(locate).collect::<Vec<_>>())
        };
        let mut located = Vec::new();
        for group in in_parallel("listing objects", groups.into_iter().map(list)).await {
            group.map_or_else(|unknown| self.unknown.push(unknown), |objects| located.extend(objects));
        }
        let complete = async |(listed, target, revisions): (Option<Live>, Target, _)| {
            let live = if listed.is_some() {
                listed
            } else {
                session
                    .cluster
                    .get_target(&target.api_version, &target.id)
                    .await
                    .map_err(|error| Unknown::new(&target.id, error))?
            };
            Ok(live.map_or(Candidate { target, revisions, live: None }, |live| Candidate {
                target: live.target,
                revisions,
                live: Some(live.object),
            }))
        };
        let read = in_parallel("reading objects", located.into_iter().map(complete)).await;
        Ok(read
            .into_iter()
            .filter_map(|candidate| candidate.map_err(|unknown| self.unknown.push(unknown)).ok())
            .collect())
    }
}

/// The namespaces whose labels rules may match. A tenant may be able to read only their own.
async fn namespaces(session: &Session, needed: bool) -> BTreeMap<String, Doc> {
    let resource = Resource::core("Namespace");
    let namespaces = match needed {
        false => Vec::new(),
        true if let Ok(all) = session.cluster.list_metadata(&resource, "", "").await => all,
        true => Vec::from_iter(session.cluster.get(&resource, "", &session.namespace).await.unwrap_or_default()),
    };
    namespaces.into_iter().map(|live| (live.target.id.name, live.object)).collect()
}
