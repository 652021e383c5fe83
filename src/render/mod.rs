//! From a verdict to words, patches and audit records. Values leave driftgate only through here.

mod advice;
pub mod audit;
mod command;
mod message;
pub mod patch;
pub mod redact;
mod statement;

pub use statement::fate_phrase;

use jiff::Timestamp;
use json_patch::PatchOperation;

use self::audit::AuditRecord;
use crate::{
    decide::{Reason, Severity, Verdict},
    request::Change,
};

#[derive(Default)]
pub struct Answer {
    pub refusal: Option<Refusal>,
    pub warnings: Vec<String>,
    pub patch: Vec<PatchOperation>,
    pub audit: Vec<AuditRecord>,
}

pub struct Refusal {
    pub code: u16,
    pub message: String,
}

pub fn answer(change: &Change, verdict: &Verdict, now: Timestamp) -> Answer {
    // When a request is refused, nothing else that it would have caused happens.
    let refused = verdict.refuses();
    let findings: Vec<_> =
        verdict.findings.iter().filter(|finding| !refused || finding.severity == Severity::Refuse).collect();
    let audit = findings
        .iter()
        .filter(|_| !change.dry_run)
        .filter_map(|finding| AuditRecord::new(change, finding, now))
        .collect();
    let lines = message::lines(&findings, now);
    if refused {
        return Answer { refusal: Some(Refusal { code: 403, message: lines.join("\n") }), audit, ..Answer::default() };
    }
    let patch = change.new.map(|new| patch::admission(new, verdict)).unwrap_or_default();
    Answer { refusal: None, warnings: lines, patch, audit }
}

/// The answer when driftgate could not decide. It refuses only a write that may undo a keep.
pub fn fault(change: &Change, cause: &str, fail_closed: bool, now: Timestamp) -> Answer {
    let cause = redact::printable(cause);
    if fail_closed && !change.dry_run {
        let message = format!(
            "driftgate: this write may undo a kept edit, and could not be checked: {cause}. Try again, or remove the object's driftgate.io/keep annotation."
        );
        return Answer { refusal: Some(Refusal { code: 503, message }), ..Answer::default() };
    }
    Answer {
        warnings: vec![format!("driftgate: this write was allowed unchecked: {cause}")],
        ..answer(change, &Verdict::preserving(change, Reason::NotJudged), now)
    }
}

/// The warning for a write of driftgate's own that failed.
pub fn unwritten(what: &str, cause: &str) -> String {
    redact::printable(&format!(
        "driftgate: could not write to {what}, so what it records or resets may be incomplete: {cause}"
    ))
    .into()
}
