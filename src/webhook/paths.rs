//! Keeping a secret token in the path of every webhook entry. The chart leaves the paths out, as it
//! does the CA bundle. Every replica runs the same steps, and the API server's conflicts pick a winner.
//!
//! The API server prints the URL of a failed call to whoever made the write. So a token is replaced
//! whenever that may have happened, and a replica never accepts the one that it finds at its start.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Context;
use parking_lot::Mutex;
use ring::rand::{self, SystemRandom};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{Gate, Route};
use crate::{
    cluster::{ApiError, Cluster, entries},
    field::Json,
    object::Live,
};

/// Bounds a leak that no replica could notice, such as by a failed call between two probes.
const LIFETIME: Duration = Duration::from_mins(10);
/// The API server needs a moment to load a new path.
const SETTLE: Duration = Duration::from_secs(1);
const PROBE_EVERY: Duration = Duration::from_secs(10);
const PROBE_IN_AN_OUTAGE: Duration = Duration::from_secs(2);
const READ_EVERY: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
const STEP_TIMEOUT: Duration = Duration::from_secs(35);

pub struct Paths {
    /// Since when the API server has had paths that this replica accepts, or why it has none.
    published: Mutex<Result<Instant, String>>,
    tokens: Mutex<Tokens>,
    changed: Notify,
}

#[derive(Default)]
struct Tokens {
    /// Those in the configurations when this replica started.
    inherited: Option<BTreeSet<String>>,
    /// The one in use, and since when.
    current: Option<(String, Instant)>,
    /// One that is to be replaced, unless another replica gets there first.
    spent: Option<String>,
}

impl Default for Paths {
    fn default() -> Self {
        Self { published: Mutex::new(Err("not set yet".into())), tokens: Mutex::default(), changed: Notify::new() }
    }
}

impl Paths {
    /// Why the API server's calls would not get through the gate.
    pub fn problem(&self) -> Option<String> {
        match &*self.published.lock() {
            Ok(since) => (since.elapsed() < SETTLE).then(|| "only just set".into()),
            Err(cause) => Some(cause.clone()),
        }
    }

    pub async fn run(&self, gate: &Gate, cluster: &Cluster, home: &str) {
        tokio::join!(
            self.keep_published(gate, cluster),
            self.watch_for_leaks(gate, cluster, home),
            cluster.on_configuration_change(&self.changed),
        );
    }

    async fn keep_published(&self, gate: &Gate, cluster: &Cluster) {
        loop {
            let result =
                timeout(STEP_TIMEOUT, self.publish(gate, cluster)).await.map_err(anyhow::Error::from).flatten();
            let Err(error) = result else {
                let since = self.published.lock().clone().unwrap_or_else(|_| Instant::now());
                *self.published.lock() = Ok(since);
                // A watch can stall without a sign, and another replica's new token must not be missed for long.
                let _ = timeout(READ_EVERY, self.changed.notified()).await;
                continue;
            };
            if error.downcast_ref::<ApiError>().is_none_or(|error| error.code != ApiError::CONFLICT) {
                tracing::warn!(cause = format!("{error:#}"), "the webhook's paths are not set");
            }
            // Paths that were set go on working while the API server is away.
            if let Err(cause) = &mut *self.published.lock() {
                *cause = format!("{error:#}");
            }
            let _ = timeout(RETRY, self.changed.notified()).await;
        }
    }

    async fn publish(&self, gate: &Gate, cluster: &Cluster) -> anyhow::Result<()> {
        let configurations = cluster.configurations().await?;
        let paths = configurations.iter().flat_map(entries).filter_map(path);
        // A path without a token is another version's, which could not serve this one's.
        let found: Option<Vec<_>> = paths.map(token).collect();
        let found = found.context("the chart sets its own paths, so it is older than this image")?;

        let (token, accepted) = self.tokens.lock().choose(&found)?;
        gate.accept(accepted.iter().map(String::as_str));
        for configuration in &configurations {
            let wanted = |entry: Json| format!("/{}/{token}", route(configuration, entry).name());
            let outdated = |entry: Json| Some(wanted(entry)).filter(|wanted| path(entry) != Some(wanted));
            cluster.set_in_entries(configuration, "service/path", outdated).await?;
        }
        Ok(())
    }

    /// A replica does not see the calls that fail to reach it, so it has the API server try one.
    async fn watch_for_leaks(&self, gate: &Gate, cluster: &Cluster, home: &str) {
        loop {
            let is_called = timeout(STEP_TIMEOUT, cluster.calls_webhook(home)).await;
            // A new token would be printed as well, for as long as the outage lasts.
            if matches!(is_called, Ok(Ok(false)) | Err(_)) {
                gate.expose();
                sleep(PROBE_IN_AN_OUTAGE).await;
                continue;
            }
            if self.tokens.lock().spend_if(gate.was_exposed()) {
                self.changed.notify_one();
            }
            sleep(PROBE_EVERY).await;
        }
    }
}

impl Tokens {
    /// The token that every entry should have, and all those to accept meanwhile.
    fn choose(&mut self, found: &[&str]) -> anyhow::Result<(String, BTreeSet<String>)> {
        let inherited = self.inherited.get_or_insert_with(|| found.iter().map(ToString::to_string).collect());
        let trusted: Vec<_> = found.iter().copied().filter(|token| !inherited.contains(*token)).collect();
        let chosen = match trusted.first() {
            Some(&token) if self.spent.as_deref() != Some(token) => token.into(),
            _ => random_token()?,
        };
        self.current.take_if(|(current, _)| *current != chosen);
        self.current.get_or_insert_with(|| (chosen.clone(), Instant::now()));
        let accepted = trusted.into_iter().map(String::from).chain([chosen.clone()]).collect();
        Ok((chosen, accepted))
    }

    /// Marks the token in use for replacement if it `is_exposed`, or old.
    fn spend_if(&mut self, is_exposed: bool) -> bool {
        let due = self.current.take_if(|(_, since)| is_exposed || since.elapsed() > LIFETIME);
        let is_due = due.is_some();
        self.spent = due.map(|(token, _)| token).or(self.spent.take());
        is_due
    }
}

fn random_token() -> anyhow::Result<String> {
    let bytes = rand::generate(&SystemRandom::new()).ok().context("the system gives no random numbers")?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes.expose())))
}

fn path(entry: Json<'_>) -> Option<&str> {
    entry.text(&["clientConfig", "service", "path"])
}

/// The end of `/mutate/TOKEN`.
fn token(path: &str) -> Option<&str> {
    path.splitn(3, '/').nth(2).filter(|token| token.len() == 32)
}

/// Whether every entry has a path that a replica has set.
pub fn has_paths(configuration: &Live) -> bool {
    entries(configuration).all(|entry| path(entry).and_then(token).is_some())
}

fn route(configuration: &Live, entry: Json) -> Route {
    if configuration.target.id.kind == "ValidatingWebhookConfiguration" {
        Route::Validate
    } else if entry.text(&["name"]).is_some_and(|name| name.ends_with("kept.driftgate.io")) {
        Route::MutateKept
    } else {
        Route::Mutate
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_from_before_the_start_is_never_accepted_and_another_replicas_is() {
        let mut tokens = Tokens::default();
        let (first, accepted) = tokens.choose(&["printed"]).unwrap();
        assert_eq!(Vec::from_iter(accepted), [first]);
        let (second, accepted) = tokens.choose(&["theirs", "printed"]).unwrap();
        assert_eq!((second.as_str(), accepted.len()), ("theirs", 1));
    }

    #[test]
    fn an_exposed_token_is_replaced_and_works_until_then() {
        let mut tokens = Tokens::default();
        let (first, _) = tokens.choose(&[]).unwrap();
        assert!(!tokens.spend_if(false));
        assert_eq!(tokens.choose(&[&first]).unwrap().0, first);
        assert!(tokens.spend_if(true));
        let (second, accepted) = tokens.choose(&[&first]).unwrap();
        assert_eq!(accepted, BTreeSet::from([first, second]));
        assert_eq!(accepted.len(), 2);
    }
}
