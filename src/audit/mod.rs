//! Where audit records go: standard output and metrics at once, DriftEvents and Events from a queue.

mod parts;
mod queue;
mod retention;
mod store;

pub use parts::Joiner;
pub use retention::Retention;
pub use store::{DriftEvent, DriftEventSpec, api};

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use self::{queue::Queue, store::Store};
use crate::{
    cluster::{self, Cluster},
    metrics::Metrics,
    outlet::Outlet,
    render::audit::AuditRecord,
};

const FLUSH_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const CONCURRENT_WRITES: usize = 8;

pub struct Audit {
    queue: Mutex<Queue>,
    store: Store,
    pub stdout: Arc<Outlet>,
    metrics: Arc<Metrics>,
}

impl Audit {
    pub fn new(cluster: &Cluster, namespace: &str, metrics: Arc<Metrics>) -> Self {
        let stdout = Outlet::new(std::io::stdout(), metrics.output_dropped.clone());
        Self { queue: Mutex::default(), store: Store::new(cluster, namespace), stdout, metrics }
    }

    /// Stores a record that must be durable before driftgate acts on it.
    pub async fn store_now(&self, record: &AuditRecord) -> cluster::Result<()> {
        if !self.queue.lock().was_written(&record.name) {
            let event = DriftEventSpec::new(record.clone());
            if self.store.write(&event).await? {
                self.announce(record);
            }
            self.queue.lock().written(record.name.clone(), Instant::now());
        }
        Ok(())
    }

    pub fn record(&self, record: &AuditRecord) {
        if record.once && self.queue.lock().has_seen(&record.name) {
            return;
        }
        let size = self.announce(record);
        if !self.queue.lock().push(record, size) {
            self.metrics.audit_dropped.inc();
        }
    }

    /// Prints and counts a record, and returns the size of its line.
    fn announce(&self, record: &AuditRecord) -> usize {
        self.metrics.count_verdict(record.verdict);
        let mut line = Vec::with_capacity(1024);
        serde_json::to_writer(&mut line, record).expect("a record is JSON");
        line.push(b'\n');
        self.stdout.send(&line);
        line.len()
    }

    /// Writes queued records until `stop` completes, and then until none is left.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        let mut draining = false;
        while !(draining && self.queue.lock().is_empty()) {
            let pause = if self.flush(draining).await { FLUSH_EVERY } else { RETRY_AFTER };
            tokio::select! {
                () = &mut stop, if !draining => draining = true,
                () = tokio::time::sleep(pause) => {}
            }
        }
    }

    /// Writes what is due. False if a write failed; what it could not write stays queued.
    async fn flush(&self, draining: bool) -> bool {
        let due = self.queue.lock().due(Instant::now(), draining);
        let write = |name: String| async move {
            let Some(event) = self.queue.lock().peek(&name) else { return true };
            let result = tokio::time::timeout(WRITE_TIMEOUT, self.store.write(&event)).await;
            match result.unwrap_or_else(|_| Err(cluster::ApiError::unanswered())) {
                Ok(_) => {}
                // Trying again would not help.
                Err(error) if matches!(error.code, 400 | 422) || error.is_too_large() => {
                    tracing::error!(name, cause = error.to_string(), "DriftEvent rejected");
                    self.metrics.audit_dropped.inc_by(event.count);
                    self.queue.lock().count_dropped(event.count);
                }
                Err(error) => {
                    tracing::warn!(name, cause = error.to_string(), "DriftEvent not written yet");
                    self.queue.lock().failed(&name);
                    return false;
                }
            }
            self.queue.lock().take(name, event.count, Instant::now());
            true
        };
        // Writes that have started finish, so that none is counted twice; no new one starts after a failure.
        let healthy = AtomicBool::new(true);
        let is_healthy = || healthy.load(Ordering::Relaxed);
        stream::iter(due)
            .take_while(|_| std::future::ready(is_healthy()))
            .for_each_concurrent(CONCURRENT_WRITES, |name| async {
                let written = write(name).await;
                healthy.fetch_and(written, Ordering::Relaxed);
            })
            .await;
        self.metrics.audit_queued.set(self.queue.lock().len() as i64);
        is_healthy()
    }
}
