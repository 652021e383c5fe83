//! A write to a release record. Helm stores a new revision before it touches any object, and marks
//! it deployed after the last, so these two writes frame an upgrade.

mod settle;
mod stamp;
mod upgrade;

use std::collections::BTreeMap;

use self::{settle::settle, stamp::stamp, upgrade::Upgrade};
use super::{
    Access, Change, Decision, Facts, Fate, Finding, Guard, Live, Need, Ownership, Target, Topic, Verdict, Voice,
    meeting::Meeting,
};
use crate::{
    field::Json,
    marks::{KEEP, Record},
    owner::{
        ObjectId,
        helm::{ReleaseId, Revision, Status},
        release::Release,
    },
    policy::Mode,
};

pub(super) fn decide(change: &Change, facts: &Facts, revision: &Revision, old: Option<Json>, new: Json) -> Decision {
    let was_upgrading = |old| Revision::read(revision.id.driver, old).is_some_and(|old| is_upgrading(&old));
    match old {
        Some(old) if revision.status != Status::Deployed || !was_upgrading(old) => Ok(Verdict::preserving(change)),
        _ if !facts.fresh => Err(Need::Fresh),
        Some(_) => Ok(Verdict { marks: Verdict::preserving(change).marks, ..settle(facts, revision)? }),
        None => begin(change, facts, revision, new),
    }
}

fn is_upgrading(revision: &Revision) -> bool {
    matches!(revision.status, Status::PendingUpgrade | Status::PendingRollback)
}

fn begin(change: &Change, facts: &Facts, revision: &Revision, record: Json) -> Decision {
    let incoming = facts.incoming.as_deref().ok_or_else(|| Need::Incoming(revision.id.clone()))?;
    let history = facts.history(&revision.id.storage)?;
    let marks = Vec::from_iter(stamp(change.user.username, facts, revision, history, incoming)?);
    let mut verdict = Verdict::default();
    if is_upgrading(revision) {
        verdict = Upgrade::new(facts, revision, record, incoming, history)?.judge()?;
    }
    let unreadable = incoming
        .unreadable
        .iter()
        .map(|error| (format!("a part of revision {}", revision.id.number), error.to_string()));
    let unlisted = facts.marked.iter().flat_map(|marked| &marked.unknown);
    let unlisted = unlisted.map(|(kind, cause)| (format!("drift in objects of kind {kind}"), cause.clone()));
    for (what, cause) in unreadable.filter(|_| !marks.is_empty()).chain(unlisted) {
        verdict.findings.push(Finding::plain(&change.target, Voice::Warn, Topic::Unchecked { what, cause }));
    }
    Ok(Verdict { marks, ..verdict })
}

fn guard<'a>(
    facts: &'a Facts,
    target: &'a Target,
    releases: &[&'a Release],
    stored: Json<'a>,
) -> Result<Option<Guard<'a>>, Need> {
    let guard = Ownership::helm(releases.to_vec(), &target.id)
        .map(|ownership| Guard::in_cluster(target, ownership, stored, facts))
        .transpose()?;
    Ok(guard.flatten().filter(|guard| guard.settings.mode != Mode::Off))
}

/// The marked objects that really belong to the release. Its record may be a tenant's forgery that
/// lists anything, so the stored objects must name the release, and its records must count for them.
fn marked<'a>(
    facts: &'a Facts,
    revision: &Revision,
    release: &Release,
    marks: &'static [&'static str],
) -> Result<BTreeMap<&'a ObjectId, &'a Live>, Need> {
    let kinds = || {
        release
            .objects()
            .map(|object| (object.api_version().into(), object.id.kind.clone(), object.id.namespace.clone()))
            .collect()
    };
    let belongs = |live: &Live| {
        let stored = live.object.json();
        let claimed = ReleaseId::claimed(stored, &Record::of(stored)).filter(|claimed| *claimed == release.id);
        claimed.is_some_and(|claimed| claimed.storages(stored, facts.policy).contains(&revision.id.storage))
    };
    // A keep that the chart declares has no label until the first write that driftgate sees.
    let declaring_keeps =
        || release.objects().filter(|object| object.json().annotation(KEEP).is_some()).cloned().collect();
    let marked =
        facts.marked.as_ref().ok_or_else(|| Need::Marked { kinds: kinds(), labels: marks, also: declaring_keeps() })?;
    Ok(marked
        .found
        .iter()
        .filter(|(_, live)| belongs(live))
        .filter_map(|(id, live)| release.find(id).map(|_| (id, live)))
        .collect())
}

/// A client-side Helm skips a custom resource whose manifest is unchanged, so resetting it takes a
/// write by driftgate. That is made only for a user who could make it.
fn require_patch_right(facts: &Facts, guard: &Guard, meeting: &mut Meeting) -> Result<(), Need> {
    let target = guard.target;
    for field in meeting.fields.iter_mut().filter(|field| field.fate == Some(Fate::Reset) && !target.id.is_built_in()) {
        if !facts.may(&Access::Patch { id: target.id.clone(), api_version: target.api_version.clone() })? {
            field.fate = Some(if guard.is_server_side() { Fate::Conflicts } else { Fate::Ignored });
        }
    }
    Ok(())
}
