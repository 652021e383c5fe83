//! Deleting old DriftEvents. Every replica picks the same ones, so none has to lead.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kube::api::{DeleteParams, ListParams};

use super::store::{VERDICT_LABEL, api};
use crate::{
    cluster::{Cluster, Result, found},
    render::audit::Outcome,
};

const SWEEP_EVERY: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, clap::Args)]
pub struct Retention {
    /// Days to retain DriftEvents
    #[arg(long = "audit-days", default_value_t = 90, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
    /// The most DriftEvents to retain; denials go last
    #[arg(long = "audit-max", default_value_t = 10_000)]
    max: usize,
}

/// Sorts in the order of deletion.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stored {
    is_denial: bool,
    created: Timestamp,
    name: String,
}

impl Retention {
    pub async fn run(self, cluster: &Cluster, namespace: &str) {
        loop {
            if let Err(error) = self.sweep(cluster, namespace).await {
                tracing::warn!(cause = error.to_string(), "old DriftEvents not deleted");
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }

    async fn sweep(self, cluster: &Cluster, namespace: &str) -> Result<()> {
        let events = api(cluster, namespace);
        let (mut stored, mut params) = (Vec::new(), ListParams::default().limit(250));
        loop {
            let page = events.list_metadata(&params).await?;
            stored.extend(page.items.into_iter().filter_map(|event| {
                let is_denial = event.metadata.labels?.get(VERDICT_LABEL)? == Outcome::Denied.name();
                Some(Stored { is_denial, created: event.metadata.creation_timestamp?.0, name: event.metadata.name? })
            }));
            let Some(token) = page.metadata.continue_.filter(|token| !token.is_empty()) else { break };
            params = params.continue_token(&token);
        }
        for event in self.expired(stored, Timestamp::now()) {
            found(events.delete(&event.name, &DeleteParams::default()).await)?;
        }
        Ok(())
    }

    fn expired(self, stored: Vec<Stored>, now: Timestamp) -> Vec<Stored> {
        let cutoff = now - SignedDuration::from_hours(24 * i64::from(self.days));
        let (mut expired, mut young): (Vec<_>, Vec<_>) = stored.into_iter().partition(|event| event.created < cutoff);
        young.sort();
        expired.extend(young.drain(..young.len().saturating_sub(self.max)));
        expired
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_go_first_and_then_the_oldest_that_are_no_denials() {
        let now = Timestamp::UNIX_EPOCH;
        let event = |name: &str, is_denial, days: i64| Stored {
            is_denial,
            created: now - SignedDuration::from_hours(24 * days),
            name: name.into(),
        };
        let stored = vec![
            event("ancient", true, 91),
            event("denial", true, 80),
            event("older", false, 2),
            event("newer", false, 1),
        ];
        let expired = Retention { days: 90, max: 2 }.expired(stored, now);
        assert_eq!(expired.iter().map(|event| &event.name).collect::<Vec<_>>(), ["ancient", "older"]);
    }
}
