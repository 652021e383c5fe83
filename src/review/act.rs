//! driftgate's own writes: before the answer, or after the request has committed. One that fails costs
//! only its object.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use tokio::time::{Instant, timeout_at};

use super::{Fault, Reviewer, halfway};
use crate::{
    cluster::{self, Write},
    decide::{Amendment, Change, Verdict},
    render::{
        self,
        audit::{AuditRecord, Outcome},
    },
};

const CONCURRENT_WRITES: usize = 8;
const MAX_FOLLOW_UPS: usize = 1024;
const FOLLOW_UP_WITHIN: Duration = Duration::from_secs(15);
/// Writes end this long before the deadline, so that one that hangs does not cost the whole answer.
const WRITE_MARGIN: Duration = Duration::from_millis(200);

impl Reviewer {
    /// Stores the values that are about to be lost. Returns the UIDs for which that failed, with the cause.
    pub(super) async fn save(&self, records: &[AuditRecord], by: Instant) -> BTreeMap<String, String> {
        let store = async |record: &AuditRecord| {
            let fault = finish_by(by, self.audit.store_now(record)).await.err()?;
            self.report(&fault, "the audit");
            Some((record.object.uid.clone(), fault.to_string()))
        };
        let resets = records.iter().filter(|record| record.verdict == Outcome::Reset);
        join_all(resets.map(store)).await.into_iter().flatten().collect()
    }

    /// Makes the verdict's writes. Returns a warning if one of them failed.
    pub(super) async fn act(
        self: &Arc<Self>,
        change: &Change<'_>,
        verdict: Verdict,
        deadline: Instant,
    ) -> Option<String> {
        if verdict.shows_addon_manager {
            let note = self.cluster.note_addon_manager(&self.home, change.user.username);
            if let Err(fault) = finish_by(halfway(deadline), note).await {
                self.report(&fault, "the policy");
            }
        }
        let start = |amendment: Amendment| async move {
            let object = amendment.target.id.to_string();
            let result = if amendment.follows_commit {
                self.follow_up(amendment)
            } else {
                finish_by(deadline - WRITE_MARGIN, self.cluster.amend(&amendment, Write::SERVER)).await
            };
            let fault = result.err()?;
            self.report(&fault, &object);
            Some(render::unwritten(&object, &fault.to_string()))
        };
        let warnings: Vec<_> =
            stream::iter(verdict.amendments).map(start).buffer_unordered(CONCURRENT_WRITES).collect().await;
        warnings.into_iter().flatten().next()
    }

    fn follow_up(self: &Arc<Self>, amendment: Amendment) -> Result<(), Fault> {
        if self.follow_ups.len() >= MAX_FOLLOW_UPS {
            return Err(Fault::Overload);
        }
        let reviewer = self.clone();
        self.follow_ups.spawn(async move {
            let write = reviewer.cluster.amend(&amendment, Write::SERVER);
            if let Err(fault) = finish_by(Instant::now() + FOLLOW_UP_WITHIN, write).await {
                reviewer.report(&fault, &amendment.target.id.to_string());
            }
        });
        Ok(())
    }
}

async fn finish_by(time: Instant, write: impl Future<Output = cluster::Result<()>>) -> Result<(), Fault> {
    Ok(timeout_at(time, write).await.map_err(|_| Fault::Timeout)??)
}
