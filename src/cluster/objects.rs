//! Reading and patching objects of any kind.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream};
use json_patch::PatchOperation;
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams};
use tokio::time::{Instant, timeout_at};

use super::{ApiError, Cluster, Resource, Result, found};
use crate::{
    facts::{Kinds, Parent, Reading},
    field::{Doc, Json, Path},
    object::{Declared, Live, ObjectId, Target},
};

const PAGE: u32 = 500;
const CONCURRENT_KINDS: usize = 16;
const CONCURRENT_READS_OF_A_KIND: usize = 8;

/// Who a write is credited to, and whether it is only tried.
#[derive(Clone, Copy)]
pub struct Write {
    pub manager: &'static str,
    pub dry_run: bool,
}

impl Write {
    pub const SERVER: Self = Self { manager: "driftgate", dry_run: false };
}

impl Resource {
    fn live(&self, object: Doc) -> Live {
        Live { target: Target::new(&self.api_version, &self.kind, object.json()), object }
    }
}

impl Cluster {
    pub async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Live>> {
        let request = resource.request(namespace).get(name, &GetParams::default())?;
        Ok(found(self.client.request(request).await)?.map(|object| resource.live(object)))
    }

    pub async fn get_target(&self, api_version: &str, id: &ObjectId) -> Result<Option<Live>> {
        let Some(resource) = self.resource(api_version, &id.kind).await? else { return Ok(None) };
        self.get(&resource, &id.namespace, &id.name).await
    }

    pub async fn list(&self, resource: &Resource, namespace: &str, labels: &str) -> Result<Vec<Live>> {
        self.pages(resource, namespace, labels, kube::core::Request::list).await
    }

    pub async fn list_metadata(&self, resource: &Resource, namespace: &str, labels: &str) -> Result<Vec<Live>> {
        self.pages(resource, namespace, labels, kube::core::Request::list_metadata).await
    }

    /// Whether there is any object of this resource, at the cost of reading one.
    pub async fn has_any(&self, resource: &Resource, namespace: &str) -> Result<bool> {
        let request = resource.request(namespace).list_metadata(&ListParams::default().limit(1))?;
        let page: Doc = self.client.request(request).await?;
        Ok(page.json().get("items").is_some_and(|items| !items.is_blank()))
    }

    async fn pages(&self, resource: &Resource, namespace: &str, labels: &str, build: BuildList) -> Result<Vec<Live>> {
        let mut params = ListParams::default().labels(labels).limit(PAGE);
        let mut objects = Vec::new();
        loop {
            let page: Doc = self.client.request(build(&resource.request(namespace), &params)?).await?;
            objects.extend(
                page.json().get("items").into_iter().flat_map(Json::items).map(|item| resource.live(item.to_doc())),
            );
            match page.json().meta("continue").filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(token),
                None => return Ok(objects),
            }
        }
    }

    pub async fn patch(&self, target: &Target, operations: Vec<PatchOperation>, write: Write) -> Result<Doc> {
        let params =
            PatchParams { field_manager: Some(write.manager.into()), dry_run: write.dry_run, ..PatchParams::default() };
        let request = self.collection(target).await?.patch(
            &target.id.name,
            &params,
            &Patch::Json::<()>(json_patch::Patch(operations)),
        )?;
        Ok(self.client.request(request).await?)
    }

    pub async fn create(&self, target: &Target, object: Json<'_>, write: Write) -> Result<Doc> {
        let params = PostParams { field_manager: Some(write.manager.into()), dry_run: write.dry_run };
        Ok(self
            .client
            .request(self.collection(target).await?.create(&params, object.to_value().to_string().into())?)
            .await?)
    }

    pub async fn apply(&self, target: &Target, object: Json<'_>, write: Write) -> Result<Doc> {
        let params = PatchParams { dry_run: write.dry_run, ..PatchParams::apply(write.manager) };
        Ok(self
            .client
            .request(self.collection(target).await?.patch(&target.id.name, &params, &Patch::Apply(object))?)
            .await?)
    }

    async fn collection(&self, target: &Target) -> Result<kube::core::Request> {
        let unserved = || {
            ApiError::new(
                ApiError::NOT_FOUND,
                format!("the cluster does not serve {} {}", target.api_version, target.id.kind),
            )
        };
        Ok(self
            .resource(&target.api_version, &target.id.kind)
            .await?
            .ok_or_else(unserved)?
            .request(&target.id.namespace))
    }

    /// The objects of these kinds that match any of the label selectors, and the `named` ones. A kind that
    /// is not served has none. One that fails, or has not answered `by` then, costs only itself.
    pub async fn read(&self, kinds: &Kinds, selectors: &[&str], named: &[Arc<Declared>], by: Instant) -> Reading {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        for (api_version, kind, namespace) in kinds {
            let lists = selectors.iter().map(|selector| (namespace.as_str(), Which::Labelled(selector)));
            by_kind.entry((api_version.as_str(), kind.as_str())).or_default().extend(lists);
        }
        for object in named {
            let ObjectId { kind, namespace, name, .. } = &object.id;
            by_kind.entry((object.api_version(), kind)).or_default().push((namespace, Which::Named(name)));
        }
        let reads: Vec<_> = (by_kind.iter())
            .map(|(&(api_version, kind), wanted)| async move {
                (kind, timeout_at(by, self.read_kind(api_version, kind, wanted)).await)
            })
            .collect();

        let mut reading = Reading::default();
        let mut results = stream::iter(reads).buffer_unordered(CONCURRENT_KINDS);
        while let Some((kind, result)) = results.next().await {
            match result.unwrap_or_else(|_| Err(ApiError::unanswered())) {
                Ok(objects) => reading.found.extend(objects.into_iter().map(|live| (live.target.id.clone(), live))),
                Err(error) => drop(reading.unknown.insert(kind.into(), error.to_string())),
            }
        }
        reading
    }

    async fn read_kind(&self, api_version: &str, kind: &str, wanted: &[(&str, Which<'_>)]) -> Result<Vec<Live>> {
        let Some(resource) = &self.resource(api_version, kind).await? else { return Ok(Vec::new()) };
        let reads: Vec<_> = (wanted.iter())
            .map(|(namespace, which)| async move {
                match which {
                    Which::Labelled(selector) => {
                        Ok(found(self.list(resource, namespace, selector).await)?.unwrap_or_default())
                    }
                    Which::Named(name) => self.get(resource, namespace, name).await.map(Vec::from_iter),
                }
            })
            .collect();
        stream::iter(reads).buffer_unordered(CONCURRENT_READS_OF_A_KIND).try_concat().await
    }

    /// The object behind a Scale, and where it keeps its count.
    pub async fn parent(&self, scale: &Target, plural: &str) -> Result<Option<Parent>> {
        let Some(resource) = self.find_resource(&scale.api_version, |resource| resource.plural == plural).await? else {
            return Ok(None);
        };
        let Some(live) = self.get(&resource, &scale.id.namespace, &scale.id.name).await? else { return Ok(None) };
        if live.target.id.is_built_in() {
            return Ok(Some(Parent { live, replicas: Path::of(&["spec", "replicas"]) }));
        }
        let id = ObjectId {
            kind: "CustomResourceDefinition".into(),
            name: format!("{plural}.{}", resource.group),
            ..ObjectId::default()
        };
        let definition = self.get_target("apiextensions.k8s.io/v1", &id).await?;
        let versions = definition
            .iter()
            .filter_map(|definition| definition.object.json().at(&["spec", "versions"]))
            .flat_map(Json::items);
        let mut served = versions.filter(|version| version.text(&["name"]) == scale.api_version.rsplit('/').next());
        let path = served.find_map(|version| version.text(&["subresources", "scale", "specReplicasPath"]));
        Ok(path.map(|path| Parent { live, replicas: Path::of(&path.split('.').skip(1).collect::<Vec<_>>()) }))
    }
}

enum Which<'a> {
    Labelled(&'a str),
    Named(&'a str),
}

type BuildList =
    fn(&kube::core::Request, &ListParams) -> std::result::Result<hyper::Request<Vec<u8>>, kube::core::request::Error>;
