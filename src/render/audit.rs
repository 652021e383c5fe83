//! The audit record: one JSON line, and the body of one DriftEvent.

use std::{collections::BTreeMap, fmt::Write};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{redact, statement::statement};
use crate::{
    decide::{Field, Finding, Severity, Topic},
    field::Doc,
    marks::DriftKind,
    plan::Fate,
    request::{Change, Operation},
};

const VERSION: u32 = 1;
const MAX_FIELDS: usize = 400;
const MAX_TEXT: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Denied,
    Warned,
    #[default]
    Recorded,
    Held,
    Reset,
    Frozen,
    Overridden,
    /// Stands for records that were lost because the queue was full.
    Dropped,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::Warned => "warned",
            Self::Recorded => "recorded",
            Self::Held => "held",
            Self::Reset => "reset",
            Self::Frozen => "frozen",
            Self::Overridden => "overridden",
            Self::Dropped => "dropped",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditRecord {
    pub version: u32,
    pub time: Timestamp,
    pub verdict: Outcome,
    pub user: String,
    pub groups: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    pub object: AuditedObject,
    /// The owner's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub fields: Vec<AuditedField>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub message: String,
    #[serde(rename = "requestUID")]
    pub request_uid: String,

    /// The values that a reset loses, by path. They go into the DriftEvent only.
    #[serde(skip)]
    pub lost: BTreeMap<String, Value>,
    /// The DriftEvent's name. Records that share it are repeats of one another.
    #[serde(skip)]
    pub name: String,
    /// Whether repeats are left out rather than counted, as an owner's retries are.
    #[serde(skip)]
    pub once: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AuditedObject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AuditedField {
    pub path: String,
    pub kind: DriftKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The author of the edit that is held or reset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl AuditRecord {
    pub(super) fn new(change: &Change, finding: &Finding, now: Timestamp) -> Option<Self> {
        let verdict = outcome(finding)?;
        let is_reset = verdict == Outcome::Reset;
        let fields: Vec<_> =
            finding.fields.iter().filter(|field| !is_reset || field.fate.is_some_and(Fate::is_loss)).collect();
        if is_reset && fields.is_empty() {
            return None;
        }
        let (subject, id) = (&finding.subject, &finding.subject.target.id);
        let shown = |field: &Field, value: &Option<Doc>| redact::public(id, &field.path, value.as_ref()?.json());
        let audited = |field: &&Field| AuditedField {
            path: field.path.to_string(),
            kind: field.kind,
            from: shown(field, &field.before),
            to: shown(field, &field.after),
            by: field.entry.as_ref().map(|entry| text(&entry.by)),
        };
        let lost = |field: &&Field| Some((field.path.to_string(), redact::private(id, field.before.as_ref()?.json())?));
        let mut record = Self {
            version: VERSION,
            time: now,
            verdict,
            user: text(change.user.username),
            groups: change.user.groups.iter().map(|group| text(group)).collect(),
            client: change.client().map(text),
            operation: Some(change.operation),
            object: AuditedObject {
                api_version: text(&subject.target.api_version),
                kind: text(&id.kind),
                namespace: text(&id.namespace),
                name: text(&id.name),
                uid: text(&subject.target.uid),
            },
            owner: subject.owner.as_ref().map(|owner| owner.profile.name.into()),
            release: subject.release().map(|release| text(&release.to_string())),
            fields: fields.iter().take(MAX_FIELDS).map(audited).collect(),
            rule: subject.rule.as_deref().map(text),
            reason: subject.reason.as_deref().map(text),
            message: text(&statement(finding, fields.first().copied())),
            request_uid: text(change.request_uid),
            lost: fields.iter().filter(|_| is_reset).filter_map(lost).collect(),
            name: String::new(),
            once: is_reset || verdict == Outcome::Held || matches!(finding.topic, Topic::FrozenInWrite { .. }),
        };
        record.name = record.identity(&fields);
        Some(record)
    }

    pub fn dropped(now: Timestamp) -> Self {
        let message = "The audit queue was full. These records are in driftgate's standard output only.".into();
        let record = Self { version: VERSION, time: now, verdict: Outcome::Dropped, message, ..Self::default() };
        Self { name: record.identity(&[]), ..record }
    }

    /// The same on every replica. It is made of what the DriftEvent shows, so never of a Secret's value.
    fn identity(&self, fields: &[&Field]) -> String {
        let edits: Vec<_> =
            fields.iter().filter_map(|field| field.entry.as_ref()).map(|entry| (entry.at, entry.moved)).collect();
        let repeats = (!self.once)
            .then(|| (self.time.as_second() / 86_400, &self.user, &self.client, &self.reason, &self.message));
        let essence =
            serde_json::to_vec(&(&self.object, &self.fields, &self.lost, edits, repeats)).expect("a record is JSON");
        let digest = ring::digest::digest(&ring::digest::SHA256, &essence);
        digest.as_ref()[..10].iter().fold(format!("{}-", self.verdict.name()), |mut name, byte| {
            let _ = write!(name, "{byte:02x}");
            name
        })
    }
}

fn outcome(finding: &Finding) -> Option<Outcome> {
    Some(match (&finding.topic, finding.severity) {
        (
            Topic::Unkept
            | Topic::IdleKeep { .. }
            | Topic::UnknownMark { .. }
            | Topic::NewObject { .. }
            | Topic::Unchecked { .. },
            _,
        ) => return None,
        (_, Severity::Refuse) => Outcome::Denied,
        (Topic::Plan, _) => Outcome::Reset,
        (Topic::Override { .. }, _) | (_, Severity::Overridden) => Outcome::Overridden,
        (Topic::Held, _) => Outcome::Held,
        (Topic::FrozenInUpgrade { .. } | Topic::FrozenInWrite { .. }, _) => Outcome::Frozen,
        (_, Severity::Warn) => Outcome::Warned,
        (_, Severity::Quiet) => Outcome::Recorded,
    })
}

fn text(raw: &str) -> String {
    redact::printable(&raw[..raw.floor_char_boundary(MAX_TEXT)]).into_owned()
}
