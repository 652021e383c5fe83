//! The drift record: which fields of an object have drifted, who did it and when. It holds no values.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DRIFT, DRIFTED, Mark};
use crate::field::{Json, Path};

const VERSION: u32 = 1;
const MAX_RECORD: usize = 32 << 10;
/// The API server's limit on all annotations of one object.
const MAX_ANNOTATIONS: usize = 256 << 10;
/// etcd's default limit on one object.
const MAX_OBJECT: usize = 1536 << 10;
/// Left for the record's own frame and for what the server adds after admission.
const MARGIN: usize = 1 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriftRecord {
    version: u32,
    uid: String,
    /// `namespace/name`, so the object stays guarded when its ownership annotations are the drift.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub fields: Vec<Entry>,
    /// Some drift did not fit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub path: Path,
    pub kind: DriftKind,
    /// A user name; for drift that was found later, a field manager, or nothing.
    pub by: String,
    /// The field manager of a person's edit, unless it is kubectl's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    pub source: Source,
    /// When the owner last changed its mind about this field while a keep held it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DriftKind {
    Changed,
    Removed,
    Added,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Person,
    Controller,
    /// driftgate did not see the edit happen.
    Found,
}

impl std::fmt::Display for DriftKind {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(out)
    }
}

impl Entry {
    /// Drift with no known author.
    pub fn found(path: Path, kind: DriftKind) -> Self {
        Self { path, kind, by: String::new(), tool: None, at: None, source: Source::Found, moved: None }
    }
}

impl DriftRecord {
    /// The record on a stored object. One that is unreadable, or copied from another object, is empty.
    pub fn of(stored: Json) -> Self {
        let Some(text) = stored.annotation(DRIFT) else {
            // The label stands alone when there was no room for a record.
            return Self { partial: stored.label(DRIFTED).is_some(), ..Self::default() };
        };
        let valid = |record: &Self| record.version == VERSION && Some(record.uid.as_str()) == stored.meta("uid");
        (text.len() <= MAX_RECORD).then(|| serde_json::from_str(text).ok()).flatten().filter(valid).unwrap_or_default()
    }

    pub fn find(&self, path: &Path) -> Option<&Entry> {
        let exact = self.fields.binary_search_by(|entry| entry.path.cmp(path)).ok().map(|at| &self.fields[at]);
        exact.or_else(|| self.fields.iter().find(|entry| entry.path.overlaps(path)))
    }

    /// Adds entries, each in place of any for the same path.
    pub fn note(&mut self, entries: Vec<Entry>) {
        self.fields.splice(..0, entries);
        self.fields.sort_by(|a, b| a.path.cmp(&b.path));
        self.fields.dedup_by(|a, b| a.path == b.path);
    }

    /// The marks that store this record on `object`, cut to what the object has room for.
    pub fn marks(mut self, uid: &str, object: Json) -> [Mark; 2] {
        let drifted = self.partial || !self.fields.is_empty();
        let room = room(object);
        (self.version, self.uid) = (VERSION, uid.into());
        let text = loop {
            let text = (!self.fields.is_empty()).then(|| serde_json::to_string(&self).expect("a record is JSON"));
            match text {
                Some(text) if text.len() > room => {
                    self.partial = true;
                    self.fields.truncate(self.fields.len() * room / text.len());
                }
                text => break text,
            }
        };
        [Mark::annotation(DRIFT, text), Mark::flag(DRIFTED, drifted)]
    }
}

fn room(object: Json) -> usize {
    let others =
        object.at(&["metadata", "annotations"]).into_iter().flat_map(Json::entries).filter(|(key, _)| *key != DRIFT);
    let annotations: usize = others.map(|(key, value)| key.len() + value.size()).sum();
    let rest = object.size() - object.annotation(DRIFT).map_or(0, str::len);
    MAX_ANNOTATIONS.saturating_sub(annotations + MARGIN).min(MAX_OBJECT.saturating_sub(rest + MARGIN)).min(MAX_RECORD)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::field::Doc;

    const VERSION_1: &str = r#"{"version":1,"uid":"u","release":"shop/web","fields":[{"path":"spec.replicas","kind":"changed","by":"alice","at":"2027-01-01T00:00:00Z","source":"person","moved":"2027-01-02T00:00:00Z"}],"partial":true}"#;

    fn object(uid: &str, key: &str, value: &str) -> Doc {
        Doc::from(&json!({"metadata": {"uid": uid, "annotations": {key: value}}}))
    }

    fn many(count: usize) -> DriftRecord {
        let entry = DriftRecord::of(object("u", DRIFT, VERSION_1).json()).fields.remove(0);
        DriftRecord {
            fields: (0..count).map(|n| Entry { path: Path::of(&["data", &n.to_string()]), ..entry.clone() }).collect(),
            ..DriftRecord::default()
        }
    }

    #[test]
    fn version_1_opens_whole() {
        let object = object("u", DRIFT, VERSION_1);
        assert_eq!(DriftRecord::of(object.json()).marks("u", object.json())[0].value.as_deref(), Some(VERSION_1));
    }

    #[test]
    fn a_copied_record_does_not_count() {
        assert_eq!(DriftRecord::of(object("other", DRIFT, VERSION_1).json()), DriftRecord::default());
    }

    #[test]
    fn a_record_that_does_not_fit_is_cut_and_says_so() {
        let [annotation, _] = many(5000).marks("u", object("u", "a", "b").json());
        let stored = DriftRecord::of(object("u", DRIFT, &annotation.value.unwrap()).json());
        assert!(stored.partial && stored.fields.len() > 200, "{}", stored.fields.len());
    }

    #[test]
    fn a_full_object_gets_only_the_label() {
        let marks = many(1).marks("u", object("u", "big", &"x".repeat(MAX_ANNOTATIONS - 10)).json());
        assert_eq!(marks.map(|mark| mark.value), [None, Some("true".into())]);
    }
}
