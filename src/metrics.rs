//! Prometheus metrics. Every label has a fixed set of values.

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use crate::render::audit::Outcome;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub const FAULT_CAUSES: [&str; 7] = ["timeout", "api", "record", "policy", "panic", "request", "overload"];

pub struct Metrics {
    verdicts: Counters,
    faults: Counters,
    pub review_seconds: Histogram,
    pub audit_dropped: Counter,
    pub audit_queued: Gauge,
    pub output_dropped: Counter,
    pub strangers: Counter,
    pub policy_stale: Gauge,
    pub certificate_expiry: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            verdicts: Counters::default(),
            faults: Counters::default(),
            review_seconds: Histogram::new(exponential_buckets(0.0001, 3.0, 11)),
            audit_dropped: Counter::default(),
            audit_queued: Gauge::default(),
            output_dropped: Counter::default(),
            strangers: Counter::default(),
            policy_stale: Gauge::default(),
            certificate_expiry: Gauge::default(),
        };
        // A series that starts at zero lets `increase` see its first event.
        for outcome in
            <Outcome as clap::ValueEnum>::value_variants().iter().filter(|outcome| **outcome != Outcome::Dropped)
        {
            metrics.verdicts.get_or_create(&[("verdict", outcome.name())]).get();
        }
        for cause in FAULT_CAUSES {
            metrics.faults.get_or_create(&[("cause", cause)]).get();
        }
        metrics
    }
}

impl Metrics {
    pub fn count_verdict(&self, outcome: Outcome) {
        self.verdicts.get_or_create(&[("verdict", outcome.name())]).inc();
    }

    pub fn count_fault(&self, cause: &'static str) {
        self.faults.get_or_create(&[("cause", cause)]).inc();
    }

    pub fn encode(&self) -> String {
        let mut registry = Registry::with_prefix("driftgate");
        registry.register("verdicts", "Audited changes", self.verdicts.clone());
        registry.register(
            "faults",
            "Requests that driftgate could not check, and follow-up writes that failed",
            self.faults.clone(),
        );
        registry.register(
            "review_duration_seconds",
            "Time from a request's last byte to its answer",
            self.review_seconds.clone(),
        );
        registry.register(
            "audit_dropped",
            "Audit records that reached standard output only",
            self.audit_dropped.clone(),
        );
        registry.register("audit_queued", "DriftEvents waiting to be written", self.audit_queued.clone());
        registry.register(
            "output_dropped",
            "Lines of standard output and error that nobody read in time",
            self.output_dropped.clone(),
        );
        registry.register("strangers", "Requests to the admission port without a valid path", self.strangers.clone());
        registry.register(
            "policy_stale",
            "1 while the policy ConfigMap is missing or invalid",
            self.policy_stale.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate expires",
            self.certificate_expiry.clone(),
        );
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a string cannot fail");
        text
    }
}
