//! The plan for one object: each field that differs from what is declared, with its author, its fate and
//! the reason. Warnings, `status` and `revert` print the plan, and the upgrade carries it out, so that a
//! prediction is what happens.

mod fate;
pub mod frozen;
mod owned;
mod planner;
mod status;

pub use fate::{Fate, FateReason};
pub use owned::{OwnedObject, labels};
pub use status::{DriftedField, status};

use self::planner::{Difference, Planner};
use crate::{
    field::{Edit, Json, Path, PathSet, Shape},
    marks::{DriftKind, DriftRecord, Entry, Keep, Overrides},
    owner::Profile,
    request::Change,
};

/// When the plan is made.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    /// Someone other than the owner is making these edits. A request is judged on what it changes, so
    /// the plan leaves out earlier drift.
    Edit { change: &'a Change<'a>, edits: &'a [Edit<'a>] },
    /// The object is deleted, or is about to be.
    Delete,
    /// Nothing is under way.
    Forecast,
    /// An upgrade goes ahead. `may_patch` is false if its user may not make the writes that resets take.
    Upgrade { may_patch: bool },
    /// The owner's write is being admitted, and changes these fields.
    OwnersWrite { changed: &'a PathSet },
}

pub struct Plan<'a> {
    /// Each field that someone other than the owner made differ.
    pub drift: Vec<PlannedField<'a>>,
    /// Each value that the owner would change and the keep holds, whole. It need not be drift: a keep on
    /// `spec.replicas` also holds an autoscaler's count.
    pub held: Vec<PlannedField<'a>>,
    keep: Option<Keep>,
    profile: &'static Profile,
    drifted_paths: PathSet,
    held_paths: PathSet,
}

pub struct PlannedField<'a> {
    /// Empty for the whole object.
    pub path: Path,
    pub kind: DriftKind,
    /// Who made it differ, and when. None for a held value that is no drift.
    pub entry: Option<Entry>,
    /// The value that an [`Occasion::Edit`] replaces.
    pub replaced: Option<Json<'a>>,
    pub live: Option<Json<'a>>,
    /// What the owner writes next.
    pub wanted: Option<Json<'a>>,
    pub fate: Fate,
    pub reason: FateReason,
    /// Why the difference does not count as drift. It has a fate all the same.
    pub allowed: Option<Allowance>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Allowance {
    /// An `allow` entry.
    Policy,
    /// It is made by a ServiceAccount that the owner installed along with the object.
    OwnAccount,
    /// Another tool's dry run.
    Preview,
    ControllersAddition,
}

/// `shape` is that of the version to plan for: during an edit the new one, and otherwise the stored one.
/// `record` and `overrides` are those that count for it.
pub fn plan<'s: 'a, 'a>(
    object: &'a OwnedObject<'a>,
    shape: &'a Shape<'s>,
    record: &DriftRecord,
    overrides: Overrides,
    occasion: Occasion<'a>,
) -> Plan<'a> {
    let planner = Planner::new(object, shape, overrides, occasion);
    match occasion {
        Occasion::Edit { change, edits } => planner.edited_fields(change, edits, record),
        Occasion::Delete => planner.whole_object(),
        Occasion::Forecast | Occasion::Upgrade { .. } | Occasion::OwnersWrite { .. } => planner.every_field(record),
    }
}

impl<'a> Plan<'a> {
    /// Everything that the owner's write meets. A held value stands for the drift inside it.
    pub fn fields(&self) -> impl Iterator<Item = &PlannedField<'a>> {
        self.held.iter().chain(self.drift.iter().filter(|field| !self.held_paths.covers(&field.path)))
    }

    pub fn with_fate(&self, fate: Fate) -> impl Iterator<Item = &PlannedField<'a>> {
        self.fields().filter(move |field| field.fate == fate)
    }

    /// Whether the keep stops the owner, or a program like it, from making this edit.
    pub fn holds(&self, edit: &Edit) -> bool {
        let Some(keep) = self.keep.as_ref().filter(|_| !self.profile.is_tie(&edit.path)) else { return false };
        self.held_paths.covers(&edit.path) || keep.holds(edit, || edit.changes_any(&self.drifted_paths))
    }

    pub fn has_drift_at(&self, path: &Path) -> bool {
        self.drifted_paths.covers(path)
    }

    /// These must be recorded: once a hold has made the owner a field's only claimant, managedFields no
    /// longer show it as drift.
    pub fn kept_entries(&self) -> Vec<Entry> {
        self.with_fate(Fate::Kept).filter_map(|field| field.entry.clone()).collect()
    }
}
