//! driftgate's own writes. Each becomes a patch only against the object as it is by then.

use std::sync::Arc;

use crate::{
    field::{Doc, FieldManager, Path},
    marks::{Entry, Mark},
    object::Declared,
    plan::OwnedObject,
};

pub enum Amendment {
    /// Before an upgrade: drops others' claims on these fields, so that its apply meets no conflict.
    Unclaim {
        paths: Vec<Path>,
        record: RecordUpdate,
    },
    /// After an upgrade: resets the fields that it sent no request for, if they still have these values.
    Reset {
        edited: Vec<(Path, Option<Doc>)>,
        to: Arc<Declared>,
        record: RecordUpdate,
    },
    /// Once the object has this count, and so the scale has committed: records it.
    RecordScale {
        replicas: Path,
        count: i64,
        record: RecordUpdate,
        hand_back: Option<HandBack>,
    },
    /// After a revert.
    HandBack(HandBack),
    Annotate(Mark),
}

impl Amendment {
    /// Whether it has to wait until after the answer.
    pub fn follows_commit(&self) -> bool {
        matches!(self, Self::RecordScale { .. })
    }
}

/// Changes to an object's drift record.
pub struct RecordUpdate {
    pub release: Option<String>,
    pub forget: Vec<Path>,
    pub note: Vec<Entry>,
    /// What the owner needs on the object along with it.
    pub marks: Vec<Mark>,
}

impl RecordUpdate {
    pub(super) fn new(object: &OwnedObject, forget: Vec<Path>, note: Vec<Entry>) -> Self {
        Self { release: object.release_name(), forget, note, marks: object.ownership.marks.clone() }
    }
}

/// Claims in managedFields that go from whoever has them to the owner.
pub struct HandBack {
    pub paths: Vec<Path>,
    pub to: FieldManager,
}
