//! What driftgate and its users write on objects: the drift record, keeps and unlocks.

mod overrides;
mod record;

pub use overrides::{Keep, OverrideError, Overrides};
pub use record::{DriftKind, DriftRecord, Entry, Source};

use crate::field::Json;

pub const PREFIX: &str = "driftgate.io/";

pub const DRIFT: &str = "driftgate.io/drift";
pub const KEEP: &str = "driftgate.io/keep";
pub const KEEP_UNTIL: &str = "driftgate.io/keep-until";
pub const UNLOCK_UNTIL: &str = "driftgate.io/unlock-until";
pub const REASON: &str = "driftgate.io/reason";
pub const STAMP: &str = "driftgate.io/stamp";

pub const DRIFTED: &str = "driftgate.io/drifted";
pub const KEPT: &str = "driftgate.io/kept";
pub const UNFREEZE: &str = "driftgate.io/unfreeze";

/// The label of a dry run that only asks whether driftgate is called, and the annotation that answers it.
pub const PROBE: &str = "driftgate.io/probe";
/// The warning that answers it where no patch can.
pub const PROBE_ANSWER: &str = "driftgate is called";

/// A label or annotation that an object should have, or should not.
#[derive(Clone, Debug)]
pub struct Mark {
    /// `labels` or `annotations`.
    pub section: &'static str,
    pub key: &'static str,
    pub value: Option<String>,
}

impl Mark {
    pub fn annotation(key: &'static str, value: Option<impl Into<String>>) -> Self {
        Self { section: "annotations", key, value: value.map(Into::into) }
    }

    pub fn flag(key: &'static str, set: bool) -> Self {
        Self { section: "labels", key, value: set.then(|| "true".into()) }
    }

    pub fn is_on(&self, object: Json) -> bool {
        object.text(&["metadata", self.section, self.key]) == self.value.as_deref()
    }
}

/// The section and key of each label and annotation of driftgate's that the object carries.
pub fn present(object: Json<'_>) -> impl Iterator<Item = (&str, &str)> {
    let keys = move |section| {
        object.at(&["metadata", section]).into_iter().flat_map(Json::entries).map(move |(key, _)| (section, key))
    };
    ["labels", "annotations"].into_iter().flat_map(keys).filter(|(_, key)| key.starts_with(PREFIX))
}

/// Whether this label or annotation means anything on an owned object.
pub fn is_known(section: &str, key: &str) -> bool {
    if section == "labels" { [DRIFTED, KEPT].contains(&key) } else { key == DRIFT || Overrides::KEYS.contains(&key) }
}

pub fn is_marked(object: Json) -> bool {
    present(object).next().is_some()
}
