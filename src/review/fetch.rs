//! Meeting a decision's need: from memory where that is allowed, else from the API server.

use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::{Instant, timeout_at};

use super::{Fault, Reviewer, halfway};
use crate::{
    cluster::{ApiError, ReleaseError},
    facts::{Facts, Kinds, Lookup, Need, Reading},
    release::ReleaseId,
    request::Change,
};

/// An access review ends this long before the deadline, so that its failure refuses the override
/// rather than becoming a fault that would let it through.
const ACCESS_MARGIN: Duration = Duration::from_millis(1000);

impl Reviewer {
    /// Adds what nearly every decision needs, if it is in memory. That saves deciding again for each.
    pub(super) fn anticipate(&self, change: &Change, facts: &mut Facts) {
        let Some(release) = change.old.and_then(ReleaseId::annotated) else { return };
        self.recall(&Lookup::Namespace(release.namespace.clone()), facts);
        self.recall(&Lookup::History(release), facts);
        if let Some(deployed) = facts.histories.last().and_then(|(_, history)| history.deployed()) {
            self.recall(&Lookup::Release(deployed.id.clone()), facts);
        }
    }

    /// Whether the lookup could be met from memory.
    pub(super) fn recall(&self, lookup: &Lookup, facts: &mut Facts) -> bool {
        match lookup {
            Lookup::History(storage)
                if !facts.fresh
                    && let Some(history) = self.watches.history(storage) =>
            {
                facts.histories.push((storage.clone(), history))
            }
            Lookup::Namespace(name)
                if !facts.fresh
                    && let Some(namespace) = self.watches.namespace(name) =>
            {
                facts.namespaces.push((name.clone(), Some(namespace)))
            }
            Lookup::Release(id) if let Some(decoded) = self.releases.cached(id) => {
                facts.releases.push((id.clone(), decoded))
            }
            _ => return false,
        }
        true
    }

    pub(super) async fn ask(
        &self,
        need: Need,
        change: &Change<'_>,
        facts: &mut Facts,
        deadline: Instant,
    ) -> Result<(), Fault> {
        let cluster = &self.cluster;
        match need {
            Need::Lookup(lookup) => cluster.look_up(lookup, facts, &self.releases).await?,
            Need::Incoming(id) => {
                let decoded = self.releases.decode(&id, change.new.ok_or(Fault::Panic)?.to_doc()).await;
                facts.incoming = Some(decoded.map_err(|error| ReleaseError::Unreadable(id.name(), error))?);
            }
            Need::Busy(near) => {
                let mut busy =
                    try_join_all(near.iter().map(|namespace| cluster.busy_revisions(namespace))).await?.concat();
                // After the lists, which gives the watches time to catch up.
                let watched = self.watches.busy_revisions().into_iter();
                busy.extend(watched.filter(|revision| !near.contains(&revision.id.storage.namespace)));
                facts.busy = Some(busy);
            }
            Need::Parent => {
                facts.parent = Some(cluster.parent(&change.target, change.scale_of.unwrap_or_default()).await?)
            }
            Need::Marked { kinds, labels, also } => {
                facts.marked = Some(self.reported(cluster.read(&kinds, labels, &also, halfway(deadline)).await))
            }
            Need::Refused(objects) => {
                facts.refused = Some(self.reported(cluster.read(&Kinds::new(), &[], &objects, halfway(deadline)).await))
            }
            Need::Access(access) => {
                let review = timeout_at(deadline - ACCESS_MARGIN, cluster.may(&change.user, &access)).await;
                let allowed = review
                    .map_or(Err(Fault::Timeout), |answer| Ok(answer?))
                    .inspect_err(|fault| self.report(fault, "access review"));
                facts.rights.push((access, allowed.unwrap_or(false)));
            }
        }
        Ok(())
    }

    fn reported(&self, reading: Reading) -> Reading {
        for (kind, cause) in &reading.unknown {
            self.report(&ApiError::new(0, cause).into(), kind);
        }
        reading
    }
}
