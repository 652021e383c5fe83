//! Searching every kind for objects that show an owner by a label.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::Unknown;
use crate::{
    cli::{
        output,
        session::{Session, in_parallel},
    },
    object::Live,
    owner::{Owner, Owners, Profile},
    release::FLUX_NAMESPACE,
};

/// The owners that keep no list of their objects.
pub fn profiles(owners: &Owners) -> impl Iterator<Item = &'static Profile> {
    owners.iter().map(Owner::profile).filter(|profile| !profile.has_upgrades())
}

/// The objects with a label of one of them. In one namespace, also those whose release is stored in another.
pub async fn objects(session: &Session, owners: &Owners, unknown: &mut Vec<Unknown>) -> anyhow::Result<Vec<Live>> {
    let mut labels: Vec<_> = profiles(owners).flat_map(|profile| profile.markers).map(|marker| marker.label).collect();
    labels.extend((!session.all_namespaces).then_some(FLUX_NAMESPACE));

    let mut resources = session.cluster.all_resources().await?;
    resources.retain(|resource| {
        (resource.namespaced || session.all_namespaces)
            && !matches!(resource.kind.as_str(), "Event" | "DriftEvent" | "ComponentStatus")
    });
    // Most kinds have no object at all, which takes one request to tell instead of one for each label.
    let list = async |resource| {
        if !session.cluster.has_any(resource, session.scope()).await? {
            return Ok(Vec::new());
        }
        try_join_all(labels.iter().map(|label| session.cluster.list(resource, session.scope(), label))).await
    };
    let (mut found, mut unread) = (BTreeMap::new(), BTreeSet::new());
    for (resource, lists) in resources.iter().zip(in_parallel("searching", resources.iter().map(list)).await) {
        match lists {
            Ok(lists) => found.extend(lists.into_iter().flatten().map(|live| (live.target.id.clone(), live))),
            Err(_) => drop(unread.insert(resource.plural.as_str())),
        }
    }

    if !unread.is_empty() {
        let what = profiles(owners).map(|profile| profile.words.objects).collect::<Vec<_>>().join(", ");
        let cause = format!("cannot list {}", Vec::from_iter(unread).join(", "));
        // Few tenants may list every kind, and their namespaces seldom hold such objects.
        if matches!(session.scope(), "" | "kube-system") {
            unknown.push(Unknown::new(what, cause));
        } else {
            output::note(&format!("note: not searched for {what}: {cause}"));
        }
    }
    Ok(found.into_values().collect())
}
