//! Finding owned objects, and the plan for each. It needs no driftgate in the cluster.
//!
//! Release records list their objects, missing ones included. Other owners' objects are found by label.

mod candidate;
mod drifted;
mod labelled;
mod listed;
pub mod releases;

pub use drifted::Drifted;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use serde::Serialize;

use self::{candidate::Candidate, releases::FoundRelease};
use super::{
    Exit,
    installation::Installation,
    output,
    session::{Session, in_parallel},
};
use crate::{
    cluster::Resource,
    field::Doc,
    object::{Live, ObjectId},
    owner::Owners,
};

#[derive(Default)]
pub struct Survey {
    pub drifted: Vec<Drifted>,
    pub unknown: Vec<Unknown>,
    /// How many owned objects were looked at.
    pub checked: usize,
}

/// Something that could not be checked, and so is neither drifted nor clean.
#[derive(Serialize)]
pub struct Unknown {
    pub what: String,
    pub cause: String,
}

impl Unknown {
    fn new(what: impl ToString, cause: impl ToString) -> Self {
        Self { what: what.to_string(), cause: cause.to_string() }
    }
}

impl Survey {
    /// `target` is a release or `KIND/NAME`; without one, everything in the session's scope.
    pub async fn take(session: &Session, target: Option<&str>) -> anyhow::Result<Self> {
        let installation = Installation::find(session).await?;
        let mut survey = match target {
            Some(reference) if reference.contains('/') => Self::of_object(session, reference, &installation).await?,
            Some(name) => Self::of_release(session, name, &installation).await?,
            None => Self::of_everything(session, &installation).await?,
        };
        // Releases first.
        survey.drifted.sort_by_cached_key(|object| {
            (object.owner.release.is_none(), object.owner.release.clone(), object.target.id.clone())
        });
        Ok(survey)
    }

    async fn of_object(session: &Session, reference: &str, installation: &Installation) -> anyhow::Result<Self> {
        let (mut survey, owners) = (Self::default(), &installation.policy.owners);
        let (resource, name) = session.resolve(reference).await?;
        let live = Vec::from_iter(session.cluster.get(&resource, &session.namespace, name).await?);
        let exists = !live.is_empty();

        let releases = releases::in_scope(session, None, &live, owners, &mut survey.unknown).await?;
        let is_it = |id: &ObjectId| id.kind == resource.kind && id.group == resource.group && id.name == name;
        let mut listed = listed::objects(session, &releases, is_it, &mut survey.unknown).await;
        // A release may have namesakes of the object in other namespaces.
        let is_here = |candidate: &Candidate| candidate.target.id.namespace == session.namespace;
        if listed.iter().any(is_here) {
            listed.retain(is_here);
        }
        survey.inspect(session, listed, live, installation).await;

        if survey.found_nothing() && exists {
            bail!("{} owns {reference} in namespace {}", owners.none_of_them(), session.namespace);
        }
        ensure!(!survey.found_nothing(), session.not_found(&resource, reference));
        Ok(survey)
    }

    async fn of_release(session: &Session, name: &str, installation: &Installation) -> anyhow::Result<Self> {
        let mut survey = Self::default();
        let releases = survey.named_releases(session, name, &installation.policy.owners).await?;
        ensure!(!releases.is_empty() || !survey.unknown.is_empty(), releases::not_found(name, &session.namespace));
        let listed = listed::objects(session, &releases, |_| true, &mut survey.unknown).await;
        survey.inspect(session, listed, Vec::new(), installation).await;
        Ok(survey)
    }

    async fn named_releases(
        &mut self,
        session: &Session,
        name: &str,
        owners: &Owners,
    ) -> anyhow::Result<Vec<FoundRelease>> {
        let found = releases::in_scope(session, Some(name), &[], owners, &mut self.unknown).await?;
        if !found.is_empty() || session.all_namespaces {
            return Ok(found);
        }
        // Flux may store it in another namespace, which only the labels of its objects name.
        let hints = labelled::objects(session, owners, &mut Vec::new()).await?;
        releases::in_scope(session, Some(name), &hints, owners, &mut Vec::new()).await
    }

    async fn of_everything(session: &Session, installation: &Installation) -> anyhow::Result<Self> {
        let (mut survey, owners) = (Self::default(), &installation.policy.owners);
        let mut labelled = labelled::objects(session, owners, &mut survey.unknown).await?;
        let releases = releases::in_scope(session, None, &labelled, owners, &mut survey.unknown).await?;
        let listed = listed::objects(session, &releases, |_| true, &mut survey.unknown).await;
        // The rest were only hints at where releases are stored.
        labelled.retain(|live| labelled::profiles(owners).any(|owner| owner.has_marker_on(live.object.json())));
        survey.inspect(session, listed, labelled, installation).await;

        if survey.found_nothing() && !session.all_namespaces {
            let namespace = session.cluster.get(&Resource::core("Namespace"), "", &session.namespace).await;
            ensure!(!matches!(namespace, Ok(None)), "there is no namespace {}", session.namespace);
        }
        Ok(survey)
    }

    /// A slip in a name leads here, and must not pass for a clean result.
    fn found_nothing(&self) -> bool {
        self.checked == 0 && self.unknown.is_empty()
    }

    /// Plans for the objects that releases list, and for those of the `others` that are not among them.
    async fn inspect(
        &mut self,
        session: &Session,
        listed: Vec<Candidate<'_>>,
        others: Vec<Live>,
        installation: &Installation,
    ) {
        let in_releases: BTreeSet<_> = listed.iter().map(|candidate| candidate.target.id.clone()).collect();
        let others = others.into_iter().filter(|live| !in_releases.contains(&live.target.id)).map(Candidate::unlisted);
        let namespaces = if installation.is_active { namespaces(session).await } else { BTreeMap::new() };
        let inspections =
            listed.into_iter().chain(others).map(|candidate| candidate.inspect(session, installation, &namespaces));
        for inspected in in_parallel("checking", inspections).await {
            match inspected {
                Ok(Some(object)) => {
                    self.checked += 1;
                    self.drifted.extend((!object.fields.is_empty()).then_some(object));
                }
                Ok(None) => {}
                Err(unknown) => self.unknown.push(unknown),
            }
        }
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
}

/// The namespaces whose labels rules may match. A tenant may be able to read only their own.
async fn namespaces(session: &Session) -> BTreeMap<String, Doc> {
    let resource = Resource::core("Namespace");
    let namespaces = match session.cluster.list_metadata(&resource, "", "").await {
        Ok(all) => all,
        Err(_) => Vec::from_iter(session.cluster.get(&resource, "", &session.namespace).await.unwrap_or_default()),
    };
    namespaces.into_iter().map(|live| (live.target.id.name, live.object)).collect()
}
