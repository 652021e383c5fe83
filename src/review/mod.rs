//! One review from start to end: decide, fetch what is needed, act, and never fail by accident.

mod act;
mod fetch;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use crate::{
    audit::Audit,
    cluster::{ApiError, Cluster, LivePolicy, ReleaseCache, ReleaseError, Watches},
    decide::{Context, Reason, Verdict, decide},
    facts::{Facts, Need},
    marks::{Mark, PROBE},
    metrics::Metrics,
    policy::Policy,
    render::{self, Answer, audit::Outcome},
    request::Change,
};

pub struct Reviewer {
    pub cluster: Cluster,
    /// driftgate's own namespace.
    pub home: String,
    pub policy: LivePolicy,
    pub watches: Watches,
    pub audit: Audit,
    pub metrics: Arc<Metrics>,
    /// Writes that wait for their request to commit. Shutdown waits for them.
    pub follow_ups: TaskTracker,
    releases: ReleaseCache,
}

/// What a replica tells `doctor` about itself.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub policy_problem: Option<String>,
    pub certificate_expires: Timestamp,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("it took too long")]
    Timeout,
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Record(#[from] ReleaseError),
    #[error("no valid policy is loaded")]
    NoPolicy,
    #[error("too many scales are waiting to be recorded")]
    Overload,
    #[error("an internal error occurred")]
    Panic,
}

impl Fault {
    fn label(&self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Api(_) | Self::Record(ReleaseError::Api(_)) => "api",
            Self::Record(_) => "record",
            Self::NoPolicy => "policy",
            Self::Overload => "overload",
            Self::Panic => "panic",
        }
    }
}

impl Reviewer {
    pub fn new(cluster: Cluster, home: String) -> Self {
        let metrics = Arc::<Metrics>::default();
        Self {
            audit: Audit::new(&cluster, &home, metrics.clone()),
            policy: LivePolicy::default(),
            watches: Watches::default(),
            releases: ReleaseCache::new(1),
            follow_ups: TaskTracker::new(),
            cluster,
            home,
            metrics,
        }
    }

    /// `fail_closed` marks a write that may undo a keep, which a fault must not let through.
    pub async fn review(self: &Arc<Self>, change: &Change<'_>, time_allowed: Duration, fail_closed: bool) -> Answer {
        let (now, deadline) =
            (Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(), Instant::now() + time_allowed);
        if change.is_probe() {
            return render::answer(change, &self.health(), now);
        }
        let attempt =
            tokio::time::timeout_at(deadline, AssertUnwindSafe(self.answer(change, now, deadline)).catch_unwind());
        match attempt.await.unwrap_or(Ok(Err(Fault::Timeout))).unwrap_or(Err(Fault::Panic)) {
            Ok(answer) => answer,
            Err(fault) => {
                self.report(&fault, &change.target.id.to_string());
                render::fault(change, &fault.to_string(), fail_closed, now)
            }
        }
    }

    async fn answer(self: &Arc<Self>, change: &Change<'_>, now: Timestamp, deadline: Instant) -> Result<Answer, Fault> {
        let policy = self.policy.get().ok_or(Fault::NoPolicy)?;
        let mut facts = Facts::at(now);
        self.anticipate(change, &mut facts);
        let mut verdict = self.decide(change, &policy, &mut facts, deadline).await?;
        tracing::debug!(object = change.target.id.to_string(), user = change.user.username, reason = ?verdict.reason, "review");
        let mut answer = render::answer(change, &verdict, now);
        if change.dry_run {
            return Ok(answer);
        }
        // A value is in the audit before anything is done that loses it.
        if answer.audit.iter().any(|record| record.verdict == Outcome::Reset) {
            facts.unsaved = Box::pin(self.save(&answer.audit, halfway(deadline))).await;
        }
        if !facts.unsaved.is_empty() {
            verdict = Box::pin(self.decide(change, &policy, &mut facts, deadline)).await?;
            answer = render::answer(change, &verdict, now);
        }
        if answer.refusal.is_none() && !verdict.amendments.is_empty() {
            let unwritten = Box::pin(self.amend(verdict.amendments, deadline)).await;
            answer.warnings.splice(..0, unwritten);
        }
        answer.audit.iter().for_each(|record| self.audit.record(record));
        Ok(answer)
    }

    async fn decide(
        &self,
        change: &Change<'_>,
        policy: &Policy,
        facts: &mut Facts,
        deadline: Instant,
    ) -> Result<Verdict, Fault> {
        loop {
            match decide(change, Context { policy, home: &self.home, facts }) {
                Ok(verdict) => return Ok(verdict),
                Err(Need::Lookup(lookup)) if self.recall(&lookup, facts) => {}
                // Boxed, so that the usual review does not carry the state of a request that it never makes.
                Err(need) => Box::pin(self.ask(need, change, facts, deadline)).await?,
            }
        }
    }

    fn health(&self) -> Verdict {
        let certificate_expires = Timestamp::from_second(self.metrics.certificate_expiry.get()).unwrap_or_default();
        let health = serde_json::to_string(&Health { policy_problem: self.policy.problem(), certificate_expires });
        Verdict { marks: vec![Mark::annotation(PROBE, health.ok())], ..Verdict::because(Reason::NotJudged) }
    }

    fn report(&self, fault: &Fault, object: &str) {
        self.metrics.count_fault(fault.label());
        tracing::warn!(object, cause = fault.to_string(), "fault");
    }
}

/// A step that hangs leaves the rest of the time to those after it.
fn halfway(deadline: Instant) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now) / 2
}
