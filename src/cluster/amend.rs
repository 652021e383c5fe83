//! Making an amendment, under UID and resourceVersion preconditions.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{ApiError, Cluster, Result, Write};
use crate::{decide::Amendment, object::Target, render::patch};

/// A request that has not committed by then was refused further on, or overtaken by another.
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(4);

impl Cluster {
    pub async fn amend(&self, target: &Target, amendment: &Amendment, write: Write) -> Result<()> {
        let give_up = Instant::now() + GIVE_UP_AFTER;
        let mut pause = FIRST_PAUSE;
        loop {
            let live = self.get_target(&target.api_version, &target.id).await?;
            let Some(live) = live.filter(|live| target.uid.is_empty() || live.target.uid == target.uid) else {
                return Ok(());
            };
            match patch::amendment(amendment, live.object.json()) {
                None if amendment.follows_commit() && Instant::now() < give_up => {}
                Some(operations) if !operations.is_empty() => {
                    match self.patch(target, patch::conditional(operations, live.object.json()), write).await {
                        Err(error) if error.code == ApiError::CONFLICT && Instant::now() < give_up => {}
                        result => return result.map(drop),
                    }
                }
                _ => return Ok(()),
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_secs(1));
        }
    }
}
