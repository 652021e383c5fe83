//! From kinds and names to the resources that serve them, one group version at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use kube::core::{GroupVersion, Request};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{ApiError, Cluster, Result, found};

pub(super) type Discovered = Mutex<HashMap<String, Arc<[Resource]>>>;

#[derive(Clone, Debug)]
pub struct Resource {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub namespaced: bool,
    pub short_names: Vec<String>,
}

impl Resource {
    /// A resource of the core group, which needs no discovery.
    pub fn core(kind: &str) -> Self {
        Self {
            api_version: "v1".into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_lowercase()),
            namespaced: kind != "Namespace",
            short_names: Vec::new(),
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    /// An empty namespace stands for all of them.
    pub(super) fn request(&self, namespace: &str) -> Request {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let scope = if self.namespaced && !namespace.is_empty() {
            format!("/namespaces/{}", segment(namespace))
        } else {
            String::new()
        };
        Request::new(format!("/{root}/{}{scope}/{}", self.api_version, self.plural))
    }
}

/// Namespaces and API versions come from manifests, which may be forged.
fn segment(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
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
                let api_version = GroupVersion::gv(&name, &version.version.unwrap_or_default()).api_version();
                let resources = version.resources.into_iter().filter(|resource| is_listable(&resource.verbs));
                let resources = resources.filter_map(|resource| {
                    Some(Resource {
                        api_version: api_version.clone(),
                        kind: resource.response_kind?.kind?,
                        plural: resource.resource?,
                        namespaced: resource.scope? == "Namespaced",
                        short_names: resource.short_names,
                    })
                });
                let resources = self.remember(&api_version, resources.collect());
                all.extend(
                    resources.iter().filter(|resource| seen.insert((name.clone(), resource.plural.clone()))).cloned(),
                );
            }
        }
        Ok(all)
    }

    async fn discover(&self, api_version: &str) -> Result<Arc<[Resource]>> {
        let is_name = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric()) && segment(part) == part;
        let list = match api_version.split_once('/') {
            None if is_name(api_version) => found(self.client.list_core_api_resources(api_version).await)?,
            Some((group, version)) if is_name(group) && is_name(version) => {
                found(self.client.list_api_group_resources(api_version).await)?
            }
            _ => None,
        };
        let Some(list) = list else { return Ok(Arc::default()) };
        let resources = (list.resources.into_iter())
            .filter(|resource| !resource.name.contains('/') && is_listable(&resource.verbs))
            .map(|resource| Resource {
                api_version: api_version.into(),
                kind: resource.kind,
                plural: resource.name,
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
