//! Finding releases, and decoding the revisions of each that count.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::session::Session;
use crate::{
    cluster::{ApiError, ReleaseError, Resource},
    field::Doc,
    owner::{
        helm::{Driver, History, RecordId, ReleaseId, Revision, Status},
        release::Release,
    },
};

/// Something that could not be checked, and so is neither drifted nor clean.
#[derive(Serialize)]
pub struct Unknown {
    pub what: String,
    pub cause: String,
}

impl Unknown {
    pub fn new(what: impl ToString, cause: impl ToString) -> Self {
        Self { what: what.to_string(), cause: cause.to_string() }
    }
}

/// The records of one release that are not superseded.
#[derive(Default)]
pub struct Stored {
    pub history: History,
    records: Vec<(RecordId, Doc)>,
}

/// The releases stored in `namespace`, or with an empty one anywhere; only `name` if that is given.
pub async fn find(
    session: &Session,
    namespace: &str,
    name: Option<&str>,
    unknown: &mut Vec<Unknown>,
) -> Result<BTreeMap<ReleaseId, Stored>, ApiError> {
    let selector =
        format!("owner=helm,status!=superseded{}", name.map(|name| format!(",name={name}")).unwrap_or_default());
    let mut releases = BTreeMap::<_, Stored>::new();
    for driver in Driver::ALL {
        let records = match session.cluster.list(&Resource::core(driver.kind()), namespace, &selector).await {
            Err(error) if error.code == ApiError::FORBIDDEN => {
                unknown.push(Unknown::new(format!("Helm releases stored in {}s", driver.kind()), error));
                continue;
            }
            records => records?,
        };
        for (revision, record) in records
            .into_iter()
            .filter_map(|record| Some((Revision::read(driver, record.object.json())?, record.object)))
        {
            let stored = releases.entry(revision.id.storage.clone()).or_default();
            stored.records.push((revision.id.clone(), record));
            stored.history.extend([revision]);
        }
    }
    Ok(releases)
}

impl Stored {
    /// The revisions that count, newest first, without failed ones that cannot be read.
    pub async fn declaring(
        mut self,
        session: &Session,
        storage: &ReleaseId,
    ) -> Result<Vec<Arc<Release>>, ReleaseError> {
        if self.history.deployed().is_none() {
            self.history = session.cluster.history(storage).await?;
        }
        let mut releases = Vec::new();
        for revision in self.history.declaring() {
            let listed =
                self.records.iter().position(|(id, _)| *id == revision.id).map(|at| self.records.swap_remove(at).1);
            match decode(session, &revision.id, listed, releases.clone()).await {
                Err(ReleaseError::Unreadable(..)) if revision.status == Status::Failed => {}
                release => releases.push(release?),
            }
        }
        Ok(releases)
    }
}

/// Decodes a record on another thread, fetching it first unless it is given.
pub async fn decode(
    session: &Session,
    id: &RecordId,
    record: Option<Doc>,
    related: Vec<Arc<Release>>,
) -> Result<Arc<Release>, ReleaseError> {
    let record = match record {
        Some(record) => record,
        None => session.cluster.record(id).await?,
    };
    let driver = id.driver;
    let decoded = tokio::task::spawn_blocking(move || Release::decode(driver, record.json(), &related))
        .await
        .expect("decoding does not panic");
    decoded.map(Arc::new).map_err(|error| ReleaseError::Unreadable(id.name(), error))
}
