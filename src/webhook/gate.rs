//! Telling the API server from strangers. By default it shows a webhook no credential, so each path ends
//! in a random token, which only the webhook configurations hold. `paths` keeps them there.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use ring::digest::{SHA256, digest};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

/// How long a token works after it has left the configurations, while API servers load the new one.
const OVERLAP: Duration = Duration::from_secs(10);
/// The API server may learn of another replica's new token a moment before this one does.
const CATCH_UP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Gate {
    accepted: watch::Sender<Vec<Accepted>>,
    is_exposed: AtomicBool,
}

struct Accepted {
    /// Hashes are compared, so that the time that takes tells nothing about the token.
    hash: [u8; 32],
    until: Option<Instant>,
}

impl Gate {
    pub(super) async fn admits(&self, token: &str) -> bool {
        let hash = hash(token);
        let has_it = |accepted: &Vec<Accepted>| accepted.iter().any(|token| token.hash == hash && token.is_valid());
        if has_it(&self.accepted.borrow()) {
            return true;
        }
        timeout(CATCH_UP, self.accepted.subscribe().wait_for(has_it)).await.is_ok_and(|found| found.is_ok())
    }

    /// Accepts these tokens from now on, and the others for a little longer.
    pub(super) fn accept<'a>(&self, tokens: impl Iterator<Item = &'a str>) {
        let current: Vec<_> = tokens.map(|token| Accepted { hash: hash(token), until: None }).collect();
        self.accepted.send_modify(|accepted| {
            accepted.retain(|old| old.is_valid() && !current.iter().any(|token| token.hash == old.hash));
            for old in accepted.iter_mut() {
                old.until.get_or_insert(Instant::now() + OVERLAP);
            }
            accepted.extend(current);
        });
    }

    /// Notes that a call has failed. The API server prints the URL of such a call, token and all.
    pub(super) fn expose(&self) {
        self.is_exposed.store(true, Ordering::Relaxed);
    }

    /// Whether a call has failed since this was last asked.
    pub(super) fn was_exposed(&self) -> bool {
        self.is_exposed.swap(false, Ordering::Relaxed)
    }
}

impl Accepted {
    fn is_valid(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() < until)
    }
}

fn hash(token: &str) -> [u8; 32] {
    digest(&SHA256, token.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
}
