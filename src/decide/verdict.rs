//! What was decided, before it is put into words, patches and audit records.

use serde_json::Value;

use super::{Amendment, Finding, HandBack, Severity};
use crate::{
    marks::{DRIFT, Mark, STAMP},
    object::Target,
    plan::Allowance,
    request::Change,
};

pub struct Verdict {
    pub reason: Reason,
    pub findings: Vec<Finding>,
    /// The object to store in place of the request's, when fields are held or reset.
    pub rewritten: Option<Value>,
    pub marks: Vec<Mark>,
    /// The claims that this very write gives back to the owner.
    pub hand_back: Option<HandBack>,
    /// driftgate's own writes, each to another object than the one in the request.
    pub amendments: Vec<(Target, Amendment)>,
}

/// What a request was taken for. Most of these say why it passes in silence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// Someone other than the owner causes drift. The findings say what comes of it.
    Drift,
    /// The edit changes nothing that counts, or restores what is declared.
    NoDrift,
    Allowed(Allowance),
    OwnersWrite,
    Unowned,
    ModeOff,
    /// It changes only status, finalizers and the like.
    Bookkeeping,
    /// The object or its namespace is being deleted.
    Terminating,
    /// The API server will answer with a conflict.
    Stale,
    ControllersScale,
    NewObject,
    ReleaseRecord,
    Policy,
    /// A probe, or a request on which a fault occurred.
    NotJudged,
}

impl Verdict {
    /// Lets the request through as it is.
    pub fn because(reason: Reason) -> Self {
        Self {
            reason,
            findings: Vec::new(),
            rewritten: None,
            marks: Vec::new(),
            hand_back: None,
            amendments: Vec::new(),
        }
    }

    /// The same, with the stored drift record and stamp carried over. A release record loses its stamp
    /// each time that its status is written.
    pub fn preserving(change: &Change, reason: Reason) -> Self {
        let stored =
            change.old.iter().flat_map(|old| [DRIFT, STAMP].map(|key| Mark::annotation(key, old.annotation(key))));
        Self { marks: stored.collect(), ..Self::because(reason) }
    }

    pub fn refuses(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity == Severity::Refuse)
    }
}
