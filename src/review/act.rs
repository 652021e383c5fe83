//! driftgate's own writes: before the answer, or after the request has committed. One that fails costs
//! only its object.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, future::join_all, stream};
use tokio::time::{Instant, timeout_at};

use super::{Fault, Reviewer};
use crate::{
    cluster::{self, Write},
    decide::Amendment,
    object::Target,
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

    /// Returns a warning if one of the writes failed.
    pub(super) async fn amend(
        self: &Arc<Self>,
        amendments: Vec<(Target, Amendment)>,
        deadline: Instant,
    ) -> Option<String> {
        let start = |(target, amendment): (Target, Amendment)| async move {
            let object = target.id.to_string();
            let result = if amendment.follows_commit() {
                self.follow_up(target, amendment)
            } else {
                finish_by(deadline - WRITE_MARGIN, self.cluster.amend(&target, &amendment, Write::SERVER)).await
            };
            let fault = result.err()?;
            self.report(&fault, &object);
            Some(render::unwritten(&object, &fault.to_string()))
        };
        let warnings: Vec<_> = stream::iter(amendments).map(start).buffer_unordered(CONCURRENT_WRITES).collect().await;
        warnings.into_iter().flatten().next()
    }

    fn follow_up(self: &Arc<Self>, target: Target, amendment: Amendment) -> Result<(), Fault> {
        if self.follow_ups.len() >= MAX_FOLLOW_UPS {
            return Err(Fault::Overload);
        }
        let reviewer = self.clone();
        self.follow_ups.spawn(async move {
            let write = reviewer.cluster.amend(&target, &amendment, Write::SERVER);
            if let Err(fault) = finish_by(Instant::now() + FOLLOW_UP_WITHIN, write).await {
                reviewer.report(&fault, &target.id.to_string());
            }
        });
        Ok(())
    }
}

async fn finish_by(time: Instant, write: impl Future<Output = cluster::Result<()>>) -> Result<(), Fault> {
    Ok(timeout_at(time, write).await.map_err(|_| Fault::Timeout)??)
}
