//! From kinds and names to the resources that serve them, one group version at a time.

use std::{
    collections::{HashMap, HashSet},
    ops::Deref,
    sync::Arc,
};

use kube::{
    Resource as _,
    core::{ApiResource, DynamicObject, GroupVersion, Request},
};
use parking_lot::Mutex;

use super::{ApiError, Cluster, Result, found};

pub(super) type Discovered = Mutex<HashMap<String, Arc<[Resource]>>>;

/// kube's description of a resource, and what else discovery says of it.
#[derive(Clone, Debug)]
pub struct Resource {
    api: ApiResource,
    pub namespaced: bool,
    pub short_names: Vec<String>,
}

impl Deref for Resource {
    type Target = ApiResource;

    fn deref(&self) -> &ApiResource {
        &self.api
    }
}

impl Resource {
    /// A resource of the core group, which needs no discovery.
    pub fn core(kind: &str) -> Self {
        let api = ApiResource::from_gvk(&GroupVersion::gv("", "v1").with_kind(kind));
        Self { api, namespaced: kind != "Namespace", short_names: Vec::new() }
    }

    /// An empty namespace stands for all of them.
    pub(super) fn request(&self, namespace: &str) -> Request {
        let namespace = Some(namespace).filter(|namespace| self.namespaced && !namespace.is_empty());
        Request::new(DynamicObject::url_path(&self.api, namespace))
    }
}

impl Cluster {
    pub async fn resource(&self, api_version: &str, kind: &str) -> Result<Option<Resource>> {
        self.find_resource(api_version, |resource| resource.kind == kind).await
    }

    /// Asks the API server again on a miss, since the CRD may be new.
    pub async fn find_resource(&self, api_version: &str, test: impl Fn(&Resource) -> bool) -> Result<Option<Resource>> {
        let known = self
            .discovered
            .lock()
            .get(api_version)
            .and_then(|resources| resources.iter().find(|resource| test(resource)).cloned());
        match known {
            Some(resource) => Ok(Some(resource)),
            None => Ok(self.discover(api_version).await?.iter().find(|resource| test(resource)).cloned()),
        }
    }

    /// Every listable resource once, in the most preferred version that serves it, core first.
    pub async fn all_resources(&self) -> Result<Vec<Resource>> {
        let (core, named) = tokio::try_join!(
            self.client.list_core_api_versions_aggregated(),
            self.client.list_api_groups_aggregated()
        )?;
        if core.items.is_empty() {
            return Err(ApiError::new(0, "the cluster has no aggregated discovery, which came with Kubernetes 1.27"));
        }
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for group in core.items.into_iter().chain(named.items) {
            let name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
            // A stale version is one whose API server does not answer.
            for version in group.versions.into_iter().filter(|version| version.freshness.as_deref() != Some("Stale")) {
                let served = GroupVersion::gv(&name, &version.version.unwrap_or_default());
                let resources = version.resources.into_iter().filter(|resource| is_listable(&resource.verbs));
                let resources = resources.filter_map(|resource| {
                    let kind = served.clone().with_kind(&resource.response_kind?.kind?);
                    Some(Resource {
                        api: ApiResource::from_gvk_with_plural(&kind, &resource.resource?),
                        namespaced: resource.scope? == "Namespaced",
                        short_names: resource.short_names,
                    })
                });
                let resources = self.remember(&served.api_version(), resources.collect());
                all.extend(
                    resources.iter().filter(|resource| seen.insert((name.clone(), resource.plural.clone()))).cloned(),
                );
            }
        }
        Ok(all)
    }

    async fn discover(&self, api_version: &str) -> Result<Arc<[Resource]>> {
        // It comes from a manifest, which may be forged, and goes into the URL as it is.
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
        };
        let (list, served) = match api_version.split_once('/') {
            None if is_name(api_version) => {
                (found(self.client.list_core_api_resources(api_version).await)?, GroupVersion::gv("", api_version))
            }
            Some((group, version)) if is_name(group) && is_name(version) => {
                (found(self.client.list_api_group_resources(api_version).await)?, GroupVersion::gv(group, version))
            }
            _ => return Ok(Arc::default()),
        };
        let Some(list) = list else { return Ok(Arc::default()) };
        let resources = (list.resources.into_iter())
            .filter(|resource| !resource.name.contains('/') && is_listable(&resource.verbs))
            .map(|resource| Resource {
                api: ApiResource::from_gvk_with_plural(&served.clone().with_kind(&resource.kind), &resource.name),
                namespaced: resource.namespaced,
                short_names: resource.short_names.unwrap_or_default(),
            });
        Ok(self.remember(api_version, resources.collect()))
    }

    fn remember(&self, api_version: &str, resources: Arc<[Resource]>) -> Arc<[Resource]> {
        self.discovered.lock().insert(api_version.into(), resources.clone());
        resources
    }
}

fn is_listable(verbs: &[String]) -> bool {
    verbs.iter().any(|verb| verb == "list")
}
