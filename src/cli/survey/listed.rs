//! Reading the objects that Helm's release records list: each kind with one list, and only what that
//! misses one by one.

use std::collections::BTreeMap;

use super::{Candidate, FoundRelease, Unknown};
use crate::{
    cli::session::{Session, in_parallel},
    object::{ObjectId, Target},
    release::MANAGED_BY,
};

/// For this many objects, a list costs more than it saves.
const FEW: usize = 2;

/// API version, kind and namespace; an empty namespace for all.
type Kind<'a> = (&'a str, &'a str, &'a str);
type Listed<'a> = (&'a ObjectId, &'a FoundRelease);

pub async fn objects<'a>(
    session: &Session,
    releases: &'a [FoundRelease],
    is_wanted: impl Fn(&ObjectId) -> bool,
    unknown: &mut Vec<Unknown>,
) -> Vec<Candidate<'a>> {
    let mut kinds = BTreeMap::<Kind, Vec<Listed>>::new();
    for release in releases {
        for declared in release.objects().filter(|declared| is_wanted(&declared.id)) {
            let id = &declared.id;
            let namespace = if session.all_namespaces { "" } else { &id.namespace };
            kinds.entry((declared.api_version(), &id.kind, namespace)).or_default().push((id, release));
        }
    }
    let lists = kinds.into_iter().map(|(kind, objects)| list(session, kind, objects));
    let listed = known(in_parallel("listing objects", lists).await, unknown);
    let reads = listed.into_iter().flatten().map(|candidate| read_if_missed(session, candidate));
    known(in_parallel("reading objects", reads).await, unknown)
}

fn known<T>(results: Vec<Result<T, Unknown>>, unknown: &mut Vec<Unknown>) -> Vec<T> {
    results.into_iter().filter_map(|result| result.map_err(|error| unknown.push(error)).ok()).collect()
}

async fn list<'a>(session: &Session, kind: Kind<'_>, objects: Vec<Listed<'a>>) -> Result<Vec<Candidate<'a>>, Unknown> {
    let (api_version, kind, namespace) = kind;
    let resource = match session.cluster.resource(api_version, kind).await {
        Ok(Some(resource)) => resource,
        Ok(None) => return Err(Unknown::new(format!("{api_version} {kind}"), "the cluster does not serve it")),
        Err(error) => return Err(Unknown::new(format!("{api_version} {kind}"), error)),
    };
    let mut found = BTreeMap::new();
    if objects.len() > FEW {
        let listed = session.cluster.list(&resource, namespace, &format!("{MANAGED_BY}=Helm")).await;
        found.extend(listed.unwrap_or_default().into_iter().map(|live| (live.target.id.clone(), live)));
    }
    let mut candidates = Vec::new();
    for (id, release) in objects {
        // A manifest gives a namespace even to a cluster-scoped object.
        let id = ObjectId {
            namespace: if resource.namespaced { id.namespace.clone() } else { String::new() },
            ..id.clone()
        };
        let (target, live) = match found.remove(&id) {
            Some(live) => (live.target, Some(live.object)),
            None => (Target { id, api_version: api_version.into(), uid: String::new() }, None),
        };
        candidates.push(Candidate { target, live, listed_by: Some(release) });
    }
    Ok(candidates)
}

async fn read_if_missed<'a>(session: &Session, mut candidate: Candidate<'a>) -> Result<Candidate<'a>, Unknown> {
    let Target { id, api_version, .. } = &candidate.target;
    if candidate.live.is_none()
        && let Some(live) =
            session.cluster.get_target(api_version, id).await.map_err(|error| Unknown::new(id, error))?
    {
        (candidate.target, candidate.live) = (live.target, Some(live.object));
    }
    Ok(candidate)
}
