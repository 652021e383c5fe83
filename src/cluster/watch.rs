//! Compact copies of release histories and namespaces, kept current by watches of their metadata.

use std::{
    collections::HashMap,
    fmt::Debug,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{
    Api, Resource,
    api::PartialObjectMeta,
    runtime::watcher::{Config, Error, Event, watcher},
};
use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::Notify;

use super::Cluster;
use crate::{
    field::{Doc, Json},
    marks,
    release::{CURRENT_RECORDS, Driver, History, ReleaseId, Revision},
};

const RETRY: Duration = Duration::from_secs(1);

/// Runs a watch for ever. After an error it reports `Init` at once and lists again, since a watch
/// that resumes gives no sign of having caught up.
pub(super) async fn follow<K>(api: Api<K>, config: Config, mut on_event: impl FnMut(Event<K>))
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    loop {
        let mut events = pin!(watcher(api.clone(), config.clone()));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => on_event(event),
                Err(error) => {
                    let cause = match error {
                        Error::InitialListFailed(error) | Error::WatchStartFailed(error) => {
                            super::ApiError::from(error).to_string()
                        }
                        _ => "the stream broke".into(),
                    };
                    tracing::warn!(resource = %K::plural(&()), cause, "watch interrupted");
                    break;
                }
            }
        }
        on_event(Event::Init);
        tokio::time::sleep(RETRY).await;
    }
}

/// Wakes `changed` whenever the object of this name may have changed.
pub async fn on_change<K>(api: Api<K>, name: &str, changed: &Notify)
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    follow(api, Config::default().fields(&format!("metadata.name={name}")), |_| changed.notify_one()).await
}

/// An index of one resource, which is absent while its watch is out of step.
struct Index<K, V> {
    index: RwLock<Option<HashMap<K, V>>>,
    has_synced: AtomicBool,
}

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self { index: RwLock::default(), has_synced: AtomicBool::default() }
    }
}

impl<K, V> Index<K, V> {
    /// `update` is given an object's metadata, and whether the object exists.
    async fn run<R>(&self, cluster: &Cluster, config: Config, update: impl Fn(&mut HashMap<K, V>, Json, bool))
    where
        R: Resource<DynamicType = ()> + Clone + Debug + Send + 'static,
    {
        let apply = |index: Option<&mut HashMap<K, V>>, mut object: PartialObjectMeta<R>, exists| {
            object.metadata.managed_fields.iter_mut().flatten().for_each(|manager| manager.fields_v1 = None);
            object
                .metadata
                .annotations
                .iter_mut()
                .for_each(|annotations| annotations.retain(|key, _| key.starts_with(marks::PREFIX)));
            if let Some(index) = index {
                update(index, Doc::from(&json!({"metadata": object.metadata})).json(), exists);
            }
        };
        let mut listed = HashMap::new();
        follow(Api::all(cluster.client.clone()), config, |event| match event {
            Event::Init => (*self.index.write(), listed) = (None, HashMap::new()),
            Event::InitApply(object) => apply(Some(&mut listed), object, true),
            Event::InitDone => {
                *self.index.write() = Some(std::mem::take(&mut listed));
                self.has_synced.store(true, Ordering::Relaxed);
            }
            Event::Apply(object) => apply(self.index.write().as_mut(), object, true),
            Event::Delete(object) => apply(self.index.write().as_mut(), object, false),
        })
        .await
    }
}

type Histories = HashMap<ReleaseId, Arc<History>>;

#[derive(Default)]
pub struct Watches {
    secrets: Index<ReleaseId, Arc<History>>,
    config_maps: Index<ReleaseId, Arc<History>>,
    namespaces: Index<String, Arc<Doc>>,
}

impl Watches {
    pub async fn run(&self, cluster: &Cluster) {
        let records = Config::default().labels(CURRENT_RECORDS);
        tokio::join!(
            self.secrets.run::<Secret>(cluster, records.clone(), |index, record, exists| update_history(
                index,
                Driver::Secret,
                record,
                exists
            )),
            self.config_maps.run::<ConfigMap>(cluster, records, |index, record, exists| update_history(
                index,
                Driver::ConfigMap,
                record,
                exists
            )),
            self.namespaces.run::<Namespace>(cluster, Config::default(), |index, namespace, exists| {
                let name = namespace.meta("name").unwrap_or_default();
                if exists {
                    index.insert(name.into(), Arc::new(namespace.to_doc()))
                } else {
                    index.remove(name)
                };
            }),
        );
    }

    pub fn have_synced(&self) -> bool {
        [&self.secrets.has_synced, &self.config_maps.has_synced, &self.namespaces.has_synced]
            .iter()
            .all(|synced| synced.load(Ordering::Relaxed))
    }

    /// None while a watch is out of step.
    pub fn history(&self, storage: &ReleaseId) -> Option<Arc<History>> {
        for watch in [&self.secrets, &self.config_maps] {
            if let Some(history) = watch.index.read().as_ref()?.get(storage) {
                return Some(history.clone());
            }
        }
        Some(Arc::default())
    }

    /// The revisions that are under way, as far as the watches show.
    pub fn busy_revisions(&self) -> Vec<Revision> {
        let mut busy = Vec::new();
        for watch in [&self.secrets, &self.config_maps] {
            let index = watch.index.read();
            let newest = index.iter().flat_map(HashMap::values).filter_map(|history| history.newest());
            busy.extend(newest.filter(|revision| revision.status.is_busy()).cloned());
        }
        busy
    }

    pub fn namespace(&self, name: &str) -> Option<Arc<Doc>> {
        self.namespaces.index.read().as_ref()?.get(name).cloned()
    }
}

fn update_history(index: &mut Histories, driver: Driver, record: Json, exists: bool) {
    let Some(revision) = Revision::read(driver, record) else { return };
    let storage = revision.id.storage.clone();
    let history = Arc::make_mut(index.entry(storage.clone()).or_default());
    if exists {
        history.extend([revision])
    } else {
        history.remove(&revision.id)
    }
    if history.newest().is_none() {
        index.remove(&storage);
    }
}
