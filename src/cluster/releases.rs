//! Release records: their histories, and their content decoded on demand into a cache of bounded size.

use std::sync::Arc;

use futures::future::try_join_all;
use parking_lot::Mutex;
use quick_cache::{Weighter, unsync::Cache};
use tokio::sync::Semaphore;

use super::{ApiError, Cluster, Resource, Result};
use crate::{
    field::Doc,
    release::{DecodeError, Decoded, Driver, History, Release, ReleaseId, Revision, RevisionId},
};

const CACHE_BYTES: u64 = 16 << 20;
/// Enough for every revision that can count at once, and one that is being admitted.
const REVISIONS_PER_RELEASE: usize = 6;
const CONCURRENT_FETCHES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ReleaseError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("the release record {0} is gone")]
    Gone(String),
    #[error("the release record {0} cannot be read: {1}")]
    Unreadable(String, DecodeError),
}

impl Cluster {
    pub async fn history(&self, storage: &ReleaseId) -> Result<History> {
        let mut history = History::default();
        for driver in Driver::ALL {
            history.extend(self.revisions(driver, &storage.namespace, &format!("name={}", storage.name)).await?);
            if history.newest().is_some() {
                break;
            }
        }
        Ok(history)
    }

    /// The revisions in `namespace` that Helm is at work on.
    pub async fn busy_revisions(&self, namespace: &str) -> Result<Vec<Revision>> {
        let busy = "status in (pending-install,pending-upgrade,pending-rollback,uninstalling)";
        Ok(try_join_all(Driver::ALL.map(|driver| self.revisions(driver, namespace, busy))).await?.concat())
    }

    async fn revisions(&self, driver: Driver, namespace: &str, selector: &str) -> Result<Vec<Revision>> {
        let records =
            self.list_metadata(&Resource::core(driver.kind()), namespace, &format!("owner=helm,{selector}")).await?;
        Ok(records.iter().filter_map(|record| Revision::read(driver, record.object.json())).collect())
    }

    async fn record(&self, id: &RevisionId) -> std::result::Result<Doc, ReleaseError> {
        let record = self.get(&Resource::core(id.driver.kind()), &id.storage.namespace, &id.name()).await?;
        record.map(|record| record.object).ok_or_else(|| ReleaseError::Gone(id.name()))
    }
}

/// The cached revisions of one release, oldest first, and their weight. Failures are kept too, so that
/// a corrupt record costs its decoding once.
#[derive(Clone, Default)]
struct Revisions(Vec<(RevisionId, Decoded)>, u64);

#[derive(Clone)]
struct ByBytes;

impl Weighter<ReleaseId, Revisions> for ByBytes {
    fn weight(&self, _: &ReleaseId, revisions: &Revisions) -> u64 {
        revisions.1
    }
}

pub struct ReleaseCache {
    cache: Arc<Mutex<Cache<ReleaseId, Revisions, ByBytes>>>,
    fetching: Semaphore,
    /// Decoding is the one step that takes memory in proportion to a whole release.
    decoding: Arc<Semaphore>,
}

impl ReleaseCache {
    /// `decoders` is how many records may be decoded at once.
    pub fn new(decoders: usize) -> Self {
        Self {
            cache: Arc::new(Mutex::new(Cache::with_weighter(CACHE_BYTES, ByBytes))),
            fetching: Semaphore::new(CONCURRENT_FETCHES),
            decoding: Arc::new(Semaphore::new(decoders)),
        }
    }

    pub async fn get(&self, cluster: &Cluster, id: &RevisionId) -> std::result::Result<Decoded, ReleaseError> {
        let _turn = self.fetching.acquire().await;
        match self.cached(id) {
            Some(decoded) => Ok(decoded),
            None => Ok(self.decode(id, cluster.record(id).await?).await),
        }
    }

    /// Decodes a record off the request threads. The result is cached even if the caller stops waiting.
    pub async fn decode(&self, id: &RevisionId, record: Doc) -> Decoded {
        let turn = self.decoding.clone().acquire_owned().await;
        let (cache, key) = (self.cache.clone(), id.clone());
        let decode = move || {
            let _turn = turn;
            let Revisions(mut revisions, _) = cache.lock().get(&key.storage).cloned().unwrap_or_default();
            let related: Vec<_> = revisions.iter().filter_map(|(_, decoded)| decoded.clone().ok()).collect();
            let decoded = Release::decode(key.driver, record.json(), &related).map(Arc::new);

            revisions.retain(|(other, _)| other.number != key.number);
            revisions.push((key.clone(), decoded.clone()));
            revisions.drain(..revisions.len().saturating_sub(REVISIONS_PER_RELEASE));
            let weight =
                Release::footprint(revisions.iter().filter_map(|(_, decoded)| decoded.as_deref().ok())) as u64 + 512;
            cache.lock().insert(key.storage, Revisions(revisions, weight));
            decoded
        };
        tokio::task::spawn_blocking(decode).await.unwrap_or(Err(DecodeError::Encoding))
    }

    pub fn cached(&self, id: &RevisionId) -> Option<Decoded> {
        self.cache.lock().get(&id.storage)?.0.iter().find(|(other, _)| other == id).map(|(_, decoded)| decoded.clone())
    }
}
