//! From kinds and names to the resources that serve them, one group version at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::core::Request;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Cluster, Result, found};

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

    /// Every listable resource once, in the most preferred version that serves it, core first. A group that does not answer is left out.
    pub async fn all_resources(&self) -> Result<Vec<Resource>> {
        let groups = self.client.list_api_groups().await?.groups;
        let versions = ["v1".into()]
            .into_iter()
            .chain(groups.into_iter().flat_map(|group| group.versions).map(|version| version.group_version));
        let lists =
            futures::future::join_all(versions.map(async |version: String| self.discover(&version).await)).await;
        let mut seen = HashSet::new();
        let resources = lists.into_iter().flatten().flat_map(|resources| resources.to_vec());
        Ok(resources.filter(|resource| seen.insert((resource.group().to_owned(), resource.plural.clone()))).collect())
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
        let listable =
            |resource: &APIResource| !resource.name.contains('/') && resource.verbs.iter().any(|verb| verb == "list");
        let resources: Arc<[Resource]> = (list.resources.into_iter().filter(listable))
            .map(|resource| Resource {
                api_version: api_version.into(),
                kind: resource.kind,
                plural: resource.name,
                namespaced: resource.namespaced,
                short_names: resource.short_names.unwrap_or_default(),
            })
            .collect();
        self.discovered.lock().insert(api_version.into(), resources.clone());
        Ok(resources)
    }
}
