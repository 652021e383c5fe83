//! What was decided, before it is put into words, patches and audit records.

use std::sync::Arc;

use serde_json::Value;

use super::{Change, Fate, Target, frozen::Cause};
use crate::{
    field::{Doc, Json, Path},
    marks::{DRIFT, DriftKind, Entry, Keep, Mark, OverrideError, STAMP},
    owner::{Declared, Owner, helm::ReleaseId},
    policy::PolicyError,
};

#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    /// The object to store in place of the request's, when fields are held or reset.
    pub rewritten: Option<Value>,
    pub marks: Vec<Mark>,
    /// The fields whose claims go from the writer back to the owner.
    pub handed_back: Vec<Path>,
    pub amendments: Vec<Amendment>,
    /// Whether this request is the first sign that an addon manager runs in the cluster.
    pub shows_addon_manager: bool,
}

impl Verdict {
    /// Lets a write through with only the stored record and stamp carried over. Helm drops the stamp
    /// each time it rewrites a release record.
    pub fn preserving(change: &Change) -> Self {
        let stored =
            change.old.iter().flat_map(|old| [DRIFT, STAMP].map(|key| Mark::annotation(key, old.annotation(key))));
        Self { marks: stored.collect(), ..Self::default() }
    }

    /// Turns the refusal of an edit into a warning, if another release has to make that edit.
    pub(super) fn excused_by(mut self, other_release: Option<ReleaseId>) -> Self {
        let Some(release) = other_release else { return self };
        for finding in self.findings.iter_mut().filter(|finding| finding.topic.is_edit()) {
            (finding.voice, finding.topic) = (Voice::Warn, Topic::OtherRelease(release.clone()));
        }
        self
    }

    pub fn refuses(&self) -> bool {
        self.findings.iter().any(|finding| finding.voice == Voice::Refuse)
    }
}

impl FromIterator<Finding> for Verdict {
    fn from_iter<I: IntoIterator<Item = Finding>>(findings: I) -> Self {
        Self { findings: findings.into_iter().collect(), ..Self::default() }
    }
}

pub struct Finding {
    pub subject: Subject,
    pub voice: Voice,
    pub topic: Topic,
    pub fields: Vec<Field>,
}

impl Finding {
    /// A finding that involves no owner and no field.
    pub(super) fn plain(target: &Target, voice: Voice, topic: Topic) -> Self {
        Self { subject: Subject { target: target.clone(), ..Subject::default() }, voice, topic, fields: Vec::new() }
    }
}

#[derive(Clone, Default)]
pub struct Subject {
    pub target: Target,
    pub owner: Option<Owner>,
    pub rule: Option<String>,
    pub hint: Option<String>,
    pub reason: Option<String>,
    /// The keep in force, and whether one has expired instead.
    pub keep: Option<Keep>,
    pub keep_expired: bool,
    /// Why the audit could not store the edited values.
    pub unsaved: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Voice {
    Quiet,
    Warn,
    /// A refusal that an override turned into a warning.
    Overridden,
    Refuse,
}

impl Voice {
    pub(super) fn refusal(overridden: bool) -> Self {
        if overridden { Self::Overridden } else { Self::Refuse }
    }
}

#[derive(Debug)]
pub enum Topic {
    /// Someone other than the owner edits or deletes.
    Edit,
    /// The same, by `helm install` for the `crds/` of another chart.
    CrdsFolder,
    /// The same, by Helm for this other release, which lists the object too.
    OtherRelease(ReleaseId),
    /// A new object has the addon manager's label.
    Prunable,
    /// A part of an upgrade could not be checked.
    Unchecked {
        what: String,
        cause: String,
    },
    /// The owner is about to write, and meets drift.
    Met,
    /// Drift stands in the way of an upgrade under `onUpgrade: refuse`.
    Unsettled,
    /// A write was kept from changing kept fields.
    Held,
    /// `revision` is the Helm revision that would move the field.
    Frozen {
        cause: Cause,
        revision: Option<u32>,
    },
    /// Another release takes the object over.
    Adopted(ReleaseId),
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

impl Topic {
    pub fn is_edit(&self) -> bool {
        matches!(self, Self::Edit | Self::CrdsFolder | Self::OtherRelease(_))
    }
}

/// One field, or with an empty path the whole object, going from `before` to `after`.
#[derive(Clone)]
pub struct Field {
    pub path: Path,
    pub kind: DriftKind,
    pub before: Option<Doc>,
    pub after: Option<Doc>,
    pub fate: Option<Fate>,
    /// The earlier edit that this is about.
    pub entry: Option<Entry>,
}

impl Field {
    pub(super) fn new(path: &Path, kind: DriftKind, before: Option<Json>, after: Option<Json>) -> Self {
        Self {
            path: path.clone(),
            kind,
            before: before.map(Json::to_doc),
            after: after.map(Json::to_doc),
            fate: None,
            entry: None,
        }
    }

    pub(super) fn fated(self, fate: Fate) -> Self {
        Self { fate: Some(fate), ..self }
    }

    pub(super) fn whole_object() -> Self {
        Self::new(&Path::default(), DriftKind::Deleted, None, None)
    }
}

/// A write of driftgate's own, to another object than the one in the request.
#[derive(Clone, Default)]
pub struct Amendment {
    pub target: Target,
    /// It applies only while the object has these values.
    pub expects: Vec<(Path, Option<Doc>)>,
    /// Whether it has to wait for the request to commit.
    pub follows_commit: bool,
    /// Where to copy the `expects` fields from, for a reset.
    pub reset_to: Option<Arc<Declared>>,
    pub unclaim: Vec<Path>,
    /// Whether those claims go to the owner, as when no write of its own is about to make them.
    pub hands_back: bool,
    /// Changes to the drift record.
    pub release: Option<String>,
    pub forget: Vec<Path>,
    pub note: Vec<Entry>,
}
