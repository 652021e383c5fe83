//! The bounded queue of DriftEvents to write, in which repeats fold into a count.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use quick_cache::unsync::Cache;

use super::DriftEventSpec;
use crate::render::audit::{AuditRecord, Outcome};

/// In bytes of JSON.
const CAPACITY: usize = 4 << 20;
/// The last quarter is left for denials.
const CAPACITY_FOR_OTHERS: usize = CAPACITY / 4 * 3;
/// How long repeats of a written event gather before its count is raised.
const GATHER: Duration = Duration::from_secs(5);
const REMEMBERED: usize = 8192;

pub(super) struct Queue {
    waiting: HashMap<String, Waiting>,
    size: usize,
    last_written: Cache<String, Instant>,
}

struct Waiting {
    event: DriftEventSpec,
    size: usize,
    failures: u32,
}

impl Default for Queue {
    fn default() -> Self {
        Self { waiting: HashMap::new(), size: 0, last_written: Cache::new(REMEMBERED) }
    }
}

impl Queue {
    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn was_written(&self, name: &str) -> bool {
        self.last_written.get(name).is_some()
    }

    pub fn has_seen(&self, name: &str) -> bool {
        self.was_written(name) || self.waiting.contains_key(name)
    }

    /// False if the record was dropped.
    pub fn push(&mut self, record: &AuditRecord, line_size: usize) -> bool {
        if let Some(Waiting { event, .. }) = self.waiting.get_mut(&record.name) {
            event.count += 1;
            event.last_time = record.time;
            return true;
        }
        let size = line_size + record.lost.values().map(|value| value.to_string().len()).sum::<usize>();
        let fits = self.size + size <= if record.verdict == Outcome::Denied { CAPACITY } else { CAPACITY_FOR_OTHERS };
        if fits {
            self.size += size;
            self.waiting
                .insert(record.name.clone(), Waiting { event: DriftEventSpec::new(record.clone()), size, failures: 0 });
        } else {
            self.count_dropped(1);
        }
        fits
    }

    pub fn count_dropped(&mut self, count: u64) {
        let record = AuditRecord::dropped(Timestamp::now());
        let time = record.time;
        let Waiting { event, .. } = self.waiting.entry(record.name.clone()).or_insert_with(|| Waiting {
            event: DriftEventSpec { count: 0, ..DriftEventSpec::new(record) },
            size: 0,
            failures: 0,
        });
        event.count += count;
        event.last_time = time;
    }

    /// The names to write now: denials first, then oldest first. One that has failed holds up no other.
    pub fn due(&self, now: Instant, draining: bool) -> Vec<String> {
        let mut due: Vec<_> = self
            .waiting
            .iter()
            .filter(|(name, _)| {
                draining || self.last_written.peek(*name).is_none_or(|written| now >= *written + GATHER)
            })
            .collect();
        due.sort_by_key(|(_, Waiting { event, failures, .. })| {
            (*failures, event.record.verdict != Outcome::Denied, event.record.time)
        });
        due.into_iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn peek(&self, name: &str) -> Option<DriftEventSpec> {
        self.waiting.get(name).map(|waiting| waiting.event.clone())
    }

    pub fn failed(&mut self, name: &str) {
        if let Some(waiting) = self.waiting.get_mut(name) {
            waiting.failures += 1;
        }
    }

    /// Takes off what a write has stored. Repeats that came in the meantime stay.
    pub fn take(&mut self, name: String, count: u64, now: Instant) {
        if let Some(Waiting { event, size, .. }) = self.waiting.get_mut(&name) {
            event.count -= count;
            if event.count == 0 {
                self.size -= *size;
                self.waiting.remove(&name);
            }
        }
        self.written(name, now);
    }

    pub fn written(&mut self, name: String, now: Instant) {
        self.last_written.insert(name, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(name: &str, verdict: Outcome) -> AuditRecord {
        AuditRecord { name: name.into(), verdict, ..AuditRecord::default() }
    }

    #[test]
    fn repeats_that_arrive_during_a_write_wait_and_are_not_lost() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        for _ in 0..5 {
            queue.push(&record("a", Outcome::Denied), 100);
        }
        queue.take("a".into(), 2, now);
        assert!(queue.due(now, false).is_empty());
        assert_eq!(queue.due(now + GATHER, false), ["a"]);
        assert_eq!(queue.peek("a").unwrap().count, 3);
    }

    #[test]
    fn a_record_that_has_failed_goes_to_the_back() {
        let mut queue = Queue::default();
        queue.push(&record("a", Outcome::Denied), 1);
        queue.push(&record("b", Outcome::Warned), 1);
        queue.failed("a");
        assert_eq!(queue.due(Instant::now(), false), ["b", "a"]);
    }

    #[test]
    fn a_full_queue_still_takes_denials_and_counts_what_it_drops() {
        let mut queue = Queue::default();
        assert!(queue.push(&record("a", Outcome::Warned), CAPACITY_FOR_OTHERS));
        assert!(!queue.push(&record("b", Outcome::Warned), 1));
        assert!(queue.push(&record("c", Outcome::Denied), 1));
        let due = queue.due(Instant::now(), false);
        assert_eq!(due[..2], ["c", "a"]);
        assert_eq!(queue.peek(&due[2]).map(|event| (event.record.verdict, event.count)), Some((Outcome::Dropped, 1)));
    }
}
