//! The part of a plan that `status`, `diff` and `revert` show.

use super::{Fate, FateReason, Occasion, OwnedObject, plan};
use crate::{
    field::{Doc, Json},
    marks::{DriftRecord, Entry, Overrides},
    object::is_terminating,
    release::ReleaseId,
};

pub struct DriftedField {
    pub entry: Entry,
    pub fate: Fate,
    pub reason: FateReason,
    /// In the last good manifest.
    pub declared: Option<Doc>,
    pub live: Option<Doc>,
}

/// The drift of an object as it is stored, or of one that `is_missing`.
pub fn status(object: &OwnedObject, is_missing: bool) -> Vec<DriftedField> {
    let (stored, record) = (object.stored, DriftRecord::of(object.stored));
    let is_as_it_should_be = if is_missing { may_be_missing(object) } else { is_leaving(object, &record) };
    if is_as_it_should_be {
        return Vec::new();
    }
    let shape = object.target.id.shape(stored);
    let occasion = if is_missing { Occasion::Delete } else { Occasion::Forecast };
    let last_good = object.ownership.last_good().json();
    let mut fields = Vec::new();
    for field in plan(object, &shape, &record, Overrides::of(stored), occasion).drift {
        let Some(entry) = field.entry.filter(|_| field.allowed.is_none()) else { continue };
        fields.push(DriftedField {
            entry,
            fate: field.fate,
            reason: field.reason,
            declared: field.path.get(last_good).filter(|_| !is_missing).map(Json::to_doc),
            live: field.live.map(Json::to_doc),
        });
    }
    fields
}

/// The owner has yet to create it or has deleted it, or Kubernetes cleans it up.
fn may_be_missing(object: &OwnedObject) -> bool {
    let is_cleaned_up = object.ownership.last_good().json().at(&["spec", "ttlSecondsAfterFinished"]).is_some();
    object.ownership.is_coming_or_going() || is_cleaned_up
}

/// It is terminating, or another release has taken it over.
fn is_leaving(object: &OwnedObject, record: &DriftRecord) -> bool {
    let releases = ReleaseId::claimed(object.stored, record).zip(object.ownership.release());
    is_terminating(object.stored) || releases.is_some_and(|(claimed, listing)| claimed != *listing)
}
