//! A Helm release as the labels of its records show it: which revisions count, and who is at work.

use std::fmt;

use jiff::{SignedDuration, Timestamp};

use super::{Origin, RECORD_LABEL, ReleaseId, Stamp};
use crate::{
    field::{Json, last_written},
    marks::STAMP,
};

/// For this long, a pending revision alone explains its starter's writes.
const RECENT: SignedDuration = SignedDuration::from_hours(1);
/// Helm cleans up right after it has marked a revision as failed.
const CLEANS_UP_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// How many revisions after the last good one count as declared.
const MAX_ATTEMPTS: usize = 4;

/// Secrets sort first, and where a release has both, only they count: fewer people can write them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Driver {
    Secret,
    ConfigMap,
}

impl Driver {
    pub const ALL: [Self; 2] = [Self::Secret, Self::ConfigMap];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Deployed,
    Superseded,
    Failed,
    Uninstalling,
    Uninstalled,
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        serde::Serialize::serialize(self, out)
    }
}

impl Status {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }

    /// Whether Helm is at work, or was cut off.
    pub fn is_busy(self) -> bool {
        self.is_pending() || self == Self::Uninstalling
    }
}

/// Everything needed to fetch one release record, and to tell whether a cached copy is current.
#[derive(Clone, Debug, PartialEq)]
pub struct RevisionId {
    /// The release's name, and the namespace of its records.
    pub storage: ReleaseId,
    pub driver: Driver,
    pub number: u32,
    pub resource_version: String,
}

impl RevisionId {
    pub fn name(&self) -> String {
        format!("sh.helm.release.v1.{}.v{}", self.storage.name, self.number)
    }
}

/// The metadata of one release record.
#[derive(Clone, Debug)]
pub struct Revision {
    pub id: RevisionId,
    pub status: Status,
    pub created: Option<Timestamp>,
    /// The last change of the record. Helm's label `modifiedAt` does not tell: it keeps its first value.
    pub written: Option<Timestamp>,
    pub stamp: Option<Stamp>,
}

impl Revision {
    pub fn read(driver: Driver, record: Json) -> Option<Self> {
        let id = RevisionId {
            storage: ReleaseId::new(record.meta("namespace")?, record.label("name")?),
            driver,
            number: record.label("version")?.parse().ok()?,
            resource_version: record.meta("resourceVersion").unwrap_or_default().into(),
        };
        let status = serde_json::from_value(record.label("status")?.into()).ok()?;
        let is_record = record.label(RECORD_LABEL.0) == Some(RECORD_LABEL.1) && record.meta("name") == Some(&id.name());
        is_record.then(|| Self {
            id,
            status,
            created: created(record),
            written: last_written(record),
            stamp: record.annotation(STAMP).and_then(Stamp::parse),
        })
    }

    /// When the revision began, or its uninstall did.
    pub fn since(&self) -> Option<Timestamp> {
        if self.status == Status::Uninstalling { self.written } else { self.created }
    }

    /// Whether Helm has been at work on it for longer than `limit`.
    pub fn is_stuck(&self, now: Timestamp, limit: SignedDuration) -> bool {
        self.status.is_busy() && !is_within(limit, self.since(), now)
    }

    pub fn is_recent(&self, now: Timestamp) -> bool {
        is_within(RECENT, self.created, now)
    }

    pub fn was_written_recently(&self, now: Timestamp) -> bool {
        is_within(RECENT, self.written, now)
    }

    /// Whether `user` began this install, upgrade or rollback. Nothing shows who began an uninstall.
    pub fn was_started_by(&self, user: &str) -> bool {
        self.status.is_pending() && self.stamp.as_ref().is_some_and(|stamp| stamp.by == user)
    }

    /// Whether the revision has only just ended, and `object` came into being while it ran.
    pub fn has_just_created(&self, object: Json, now: Timestamp) -> bool {
        is_within(CLEANS_UP_WITHIN, self.written, now) && self.created <= created(object)
    }
}

fn created(object: Json) -> Option<Timestamp> {
    object.meta("creationTimestamp")?.parse().ok()
}

/// A time that is not known counts in Helm's favour.
fn is_within(limit: SignedDuration, time: Option<Timestamp>, now: Timestamp) -> bool {
    time.is_none_or(|time| now.duration_since(time) <= limit)
}

/// The revisions of one release, newest first.
#[derive(Clone, Debug, Default)]
pub struct History(Vec<Revision>);

/// A revision that is there already is replaced.
impl Extend<Revision> for History {
    fn extend<I: IntoIterator<Item = Revision>>(&mut self, revisions: I) {
        let order = |revision: &Revision| (revision.id.driver, std::cmp::Reverse(revision.id.number));
        self.0.splice(..0, revisions);
        self.0.sort_by_key(order);
        self.0.dedup_by_key(|revision| order(revision));
        self.0.shrink_to_fit();
    }
}

impl History {
    pub fn remove(&mut self, id: &RevisionId) {
        self.0.retain(|revision| (revision.id.driver, revision.id.number) != (id.driver, id.number));
    }

    pub fn revisions(&self) -> &[Revision] {
        &self.0[..self.0.partition_point(|revision| revision.id.driver == self.0[0].id.driver)]
    }

    pub fn newest(&self) -> Option<&Revision> {
        self.0.first()
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.revisions().iter().find_map(|revision| Some(&revision.stamp.as_ref()?.origin))
    }

    pub fn deployed(&self) -> Option<&Revision> {
        self.revisions().iter().find(|revision| revision.status == Status::Deployed)
    }

    /// The revisions whose manifests count, newest first: the last good one and the attempts since.
    pub fn declaring(&self) -> impl Iterator<Item = &Revision> {
        let revisions = self.revisions();
        let installed = &revisions
            [..revisions.iter().position(|revision| revision.status == Status::Uninstalled).unwrap_or(revisions.len())];
        let with = |status| installed.iter().position(|revision| revision.status == status);
        // A failed rollback leaves no deployed revision.
        let good = with(Status::Deployed)
            .or(with(Status::Uninstalling))
            .or(with(Status::Superseded))
            .unwrap_or(installed.len());
        installed[..good.min(MAX_ATTEMPTS)].iter().chain(installed.get(good))
    }

    /// The install, upgrade or rollback that is under way, or was cut off.
    pub fn pending(&self) -> Option<&Revision> {
        self.newest().filter(|newest| newest.status.is_pending())
    }
}

#[cfg(test)]
mod tests {
    use super::{Status::*, *};

    fn history(statuses: &[Status]) -> History {
        let mut history = History::default();
        for (number, status) in (1..).zip(statuses) {
            let id = RevisionId {
                storage: ReleaseId::new("shop", "web"),
                driver: Driver::Secret,
                number,
                resource_version: String::new(),
            };
            history.extend([Revision {
                id,
                status: *status,
                created: Some(Timestamp::UNIX_EPOCH),
                written: Some(Timestamp::UNIX_EPOCH),
                stamp: Some(Stamp::new("alice".into(), Origin::default())),
            }]);
        }
        history
    }

    fn declaring(history: &History) -> Vec<u32> {
        history.declaring().map(|revision| revision.id.number).collect()
    }

    #[test]
    fn the_last_good_revision_and_the_attempts_since_count() {
        assert_eq!(declaring(&history(&[PendingUpgrade, Superseded, Deployed])), [3]);
        assert_eq!(declaring(&history(&[Deployed, Failed, PendingUpgrade])), [3, 2, 1]);
        assert_eq!(declaring(&history(&[Superseded, Superseded, Failed])), [3, 2]);
        assert_eq!(declaring(&history(&[Failed])), [1]);
        assert!(declaring(&history(&[Superseded, Uninstalled])).is_empty());
    }

    #[test]
    fn a_revision_is_recent_for_an_hour_and_knows_its_starter() {
        let history = history(&[Deployed, PendingUpgrade]);
        let (pending, after) =
            (history.pending().unwrap(), |minutes| Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes));
        assert!(pending.is_recent(after(59)) && !pending.is_recent(after(61)));
        assert!(pending.was_started_by("alice") && !pending.was_started_by("bob"));
    }

    #[test]
    fn a_config_map_cannot_outrank_secrets() {
        let mut history = history(&[Deployed]);
        let real = history.newest().unwrap().clone();
        history.extend([Revision {
            id: RevisionId { driver: Driver::ConfigMap, number: 9, ..real.id },
            status: PendingUpgrade,
            ..real
        }]);
        assert_eq!(declaring(&history), [1]);
    }
}
