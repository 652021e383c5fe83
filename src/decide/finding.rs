//! One thing that a verdict has to say or to audit.

use super::Cause;
use crate::{
    field::{Doc, Json, Path},
    marks::{DriftKind, Entry, Keep, OverrideError, Overrides},
    object::Target,
    owner::OwnerRef,
    plan::{Fate, OwnedObject, PlannedField, frozen::Moved},
    policy::PolicyError,
    release::ReleaseId,
};

pub struct Finding {
    pub subject: Subject,
    pub severity: Severity,
    pub topic: Topic,
    pub fields: Vec<Field>,
}

impl Finding {
    /// A finding that involves no owner and no field.
    pub(super) fn plain(target: &Target, severity: Severity, topic: Topic) -> Self {
        Self { subject: Subject { target: target.clone(), ..Subject::default() }, severity, topic, fields: Vec::new() }
    }
}

/// The object that a finding is about, and what messages say of its circumstances.
#[derive(Clone, Default)]
pub struct Subject {
    pub target: Target,
    pub owner: Option<OwnerRef>,
    /// The name and the hint of the policy's rule.
    pub rule: Option<String>,
    pub hint: Option<String>,
    /// As given with the keep or the unlock.
    pub reason: Option<String>,
    /// The keep in force, and whether one has expired instead.
    pub keep: Option<Keep>,
    pub keep_expired: bool,
    /// Why the audit could not store the edited values.
    pub unsaved: Option<String>,
}

impl Subject {
    pub(super) fn of(object: &OwnedObject, overrides: Overrides) -> Self {
        let unlocked_namespace = object.namespace.map(Overrides::of).filter(|found| found.is_unlocked(object.now));
        Self {
            target: object.target.clone(),
            owner: Some(object.ownership.to_ref()),
            rule: object.settings.rule.map(Into::into),
            hint: object.settings.hint.map(Into::into),
            reason: unlocked_namespace.and_then(|namespace| namespace.reason).or(overrides.reason).map(Into::into),
            keep: overrides.keep(object.now),
            keep_expired: overrides.has_expired(object.now),
            unsaved: object.unsaved.cloned(),
        }
    }

    pub fn release(&self) -> Option<&ReleaseId> {
        self.owner.as_ref()?.release.as_ref()
    }

    pub(super) fn finding(self, severity: Severity, topic: Topic, fields: Vec<Field>) -> Finding {
        Finding { subject: self, severity, topic, fields }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    /// Audited only.
    Quiet,
    Warn,
    /// A refusal that an override turned into a warning.
    Overridden,
    Refuse,
}

impl Severity {
    pub(super) fn refusal(is_overridden: bool) -> Self {
        if is_overridden { Self::Overridden } else { Self::Refuse }
    }
}

#[derive(Debug)]
pub enum Topic {
    /// Someone other than the owner edits or deletes.
    Edit,
    /// The same, by a program that did not mean to, with what to do about that.
    AccidentalEdit {
        advice: String,
    },
    /// The same, with the reason why `deny` lets it through.
    ExcusedEdit {
        excuse: String,
    },
    /// An owner's warning about a new object.
    NewObject {
        warning: String,
    },
    /// What the owner's upgrade or write does to drift.
    Plan,
    /// Drift stands in the way of an upgrade under `onUpgrade: refuse`.
    BlocksUpgrade,
    /// A write was kept from changing kept fields.
    Held,
    /// The upgrade to this revision moves a frozen field.
    FrozenInUpgrade {
        cause: Cause,
        revision: u32,
    },
    /// The write of an owner without upgrades moves a frozen field, or would have.
    FrozenInWrite {
        is_held: bool,
    },
    /// A part of an upgrade could not be checked.
    Unchecked {
        what: String,
        cause: String,
    },
    /// Another owner takes the object over.
    TakenOver(OwnerRef),
    /// A keep or an unlock was set.
    Override {
        keep: Option<String>,
        keep_until: Option<String>,
        unlock_until: Option<String>,
    },
    /// A new keep leaves out drift that the former one held.
    Unkept,
    /// A keep names a path that matches nothing yet; `nearest` is the drifted path most like it.
    IdleKeep {
        path: Path,
        nearest: Option<Path>,
    },
    /// A label or an annotation under driftgate's prefix that driftgate does not read.
    UnknownMark {
        section: String,
        key: String,
    },
    BadOverride(OverrideError),
    /// Setting an override, or else changing labels, needs the override right.
    NotPermitted {
        relabel: bool,
    },
    BadPolicy(PolicyError),
}

/// One field, or with an empty path the whole object, going from `before` to `after`.
#[derive(Clone)]
pub struct Field {
    pub path: Path,
    pub kind: DriftKind,
    pub before: Option<Doc>,
    pub after: Option<Doc>,
    /// From the plan, for a field that is in it.
    pub fate: Option<Fate>,
    /// The earlier edit that this is about.
    pub entry: Option<Entry>,
}

impl Field {
    pub(super) fn new(path: &Path, kind: DriftKind, before: Option<Json>, after: Option<Json>) -> Self {
        let [before, after] = [before, after].map(|value| value.map(Json::to_doc));
        Self { path: path.clone(), kind, before, after, fate: None, entry: None }
    }

    /// As its editor sees it: from the value that the edit replaces to the edited one.
    pub(super) fn as_edited(field: &PlannedField) -> Self {
        Self { fate: Some(field.fate), ..Self::new(&field.path, field.kind, field.replaced, field.live) }
    }

    /// As the owner meets it: from the live value to the one that the owner wants.
    pub(super) fn as_met(field: &PlannedField) -> Self {
        let met = Self::new(&field.path, field.kind, field.live, field.wanted);
        Self { fate: Some(field.fate), entry: field.entry.clone(), ..met }
    }

    pub(super) fn frozen(moved: Moved) -> Self {
        Self {
            path: moved.path,
            kind: DriftKind::Changed,
            before: moved.before,
            after: moved.after,
            fate: None,
            entry: None,
        }
    }
}
