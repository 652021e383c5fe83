//! When driftgate's own writes are made: before the answer, or after the request has committed.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use tokio::time::timeout;

use super::{Fault, Reviewer};
use crate::{cluster::Write, decide::Amendment};

const CONCURRENT_WRITES: usize = 8;
const MAX_FOLLOW_UPS: usize = 1024;
const WRITE_WITHIN: Duration = Duration::from_secs(15);

impl Reviewer {
    /// Returns the objects that could not be written, each with its fault.
    pub(super) async fn amend(self: &Arc<Self>, amendments: Vec<Amendment>) -> Vec<(String, Fault)> {
        let start = |amendment: Amendment| async move {
            let object = amendment.target.id.to_string();
            let result =
                if amendment.follows_commit { self.follow_up(amendment) } else { self.write(&amendment).await };
            result.err().map(|fault| (object, fault))
        };
        stream::iter(amendments)
            .map(start)
            .buffer_unordered(CONCURRENT_WRITES)
            .filter_map(std::future::ready)
            .collect()
            .await
    }

    fn follow_up(self: &Arc<Self>, amendment: Amendment) -> Result<(), Fault> {
        if self.follow_ups.len() >= MAX_FOLLOW_UPS {
            return Err(Fault::Overload);
        }
        let reviewer = self.clone();
        self.follow_ups.spawn(async move {
            if let Err(fault) = reviewer.write(&amendment).await {
                reviewer.report(&fault, &amendment.target.id.to_string());
            }
        });
        Ok(())
    }

    async fn write(&self, amendment: &Amendment) -> Result<(), Fault> {
        Ok(timeout(WRITE_WITHIN, self.cluster.amend(amendment, Write::SERVER)).await.map_err(|_| Fault::Timeout)??)
    }
}
