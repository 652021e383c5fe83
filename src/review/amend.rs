//! When driftgate's own writes are made: before the answer, or after the request has committed.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use super::{Fault, Reviewer};
use crate::{cluster::Write, decide::Amendment};

const CONCURRENT_WRITES: usize = 8;
const MAX_FOLLOW_UPS: usize = 1024;
const FOLLOW_UP_WITHIN: Duration = Duration::from_secs(15);

impl Reviewer {
    pub(super) async fn amend(self: &Arc<Self>, amendments: Vec<Amendment>) -> Result<(), Fault> {
        let (later, now): (Vec<_>, Vec<_>) = amendments.into_iter().partition(|amendment| amendment.follows_commit);
        for amendment in later {
            if self.follow_ups.len() >= MAX_FOLLOW_UPS {
                return Err(Fault::Overload);
            }
            let reviewer = self.clone();
            self.follow_ups.spawn(async move {
                let written = timeout(FOLLOW_UP_WITHIN, reviewer.cluster.amend(&amendment, Write::SERVER)).await;
                if let Err(fault) = written.map_or(Err(Fault::Timeout), |result| Ok(result?)) {
                    reviewer.report(&fault, &amendment.target.id.to_string());
                }
            });
        }
        let write = |amendment| async move { self.cluster.amend(&amendment, Write::SERVER).await };
        Ok(stream::iter(now).map(write).buffer_unordered(CONCURRENT_WRITES).try_collect().await?)
    }
}
