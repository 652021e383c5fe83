//! A write to one of Helm's release records. Helm stores a new revision before it touches any object, and
//! marks it deployed after the last, so these two writes frame an upgrade. See `performUpgrade` in
//! <https://github.com/helm/helm/blob/v4.2.0/pkg/action/upgrade.go>.

mod cause;
mod finish;
mod frozen;
mod objects;
mod stamp;
mod upgrade;

pub use cause::Cause;

use self::upgrade::Upgrade;
use super::{Context, Decision, Finding, Reason, Severity, Topic, Verdict};
use crate::{
    facts::{Lookup, Need},
    field::Json,
    object::ObjectId,
    release::{Driver, Revision, Status},
    request::Change,
};

/// The revision that this object stores, if it is a release record.
pub(super) fn revision_in(id: &ObjectId, object: Json) -> Option<Revision> {
    Revision::read(Driver::ALL.into_iter().find(|driver| id.is(driver.kind()))?, object)
}

pub(super) fn judge_record(change: &Change, revision: &Revision, record: Json, context: Context) -> Decision {
    let mut verdict = Verdict::preserving(change, Reason::ReleaseRecord);
    let was = change.old.and_then(|old| Revision::read(revision.id.driver, old));
    let begins = change.old.is_none();
    let finishes = revision.status == Status::Deployed && was.is_some_and(|was| is_upgrading(&was));
    if (begins || finishes) && !context.facts.fresh {
        return Err(Lookup::Fresh.into());
    }
    if begins {
        begin(change, revision, record, context, &mut verdict)?;
    } else if finishes {
        finish::finish_upgrade(revision, context, &mut verdict)?;
    }
    Ok(verdict)
}

fn is_upgrading(revision: &Revision) -> bool {
    matches!(revision.status, Status::PendingUpgrade | Status::PendingRollback)
}

fn begin(
    change: &Change,
    revision: &Revision,
    record: Json,
    context: Context,
    verdict: &mut Verdict,
) -> Result<(), Need> {
    let facts = context.facts;
    let incoming = facts.incoming.as_deref().ok_or_else(|| Need::Incoming(revision.id.clone()))?;
    let history = facts.history(&revision.id.storage)?;
    let stamp = stamp::stamp(change.user.username, revision, history, incoming, context)?;
    if is_upgrading(revision) {
        Upgrade::new(revision, record, incoming, history, context)?.judge(verdict)?;
    }

    let mut unchecked = |what: String, cause: String| {
        verdict.findings.push(Finding::plain(&change.target, Severity::Warn, Topic::Unchecked { what, cause }));
    };
    // A release without a stamp is switched off.
    if let Some(error) = incoming.unreadable.as_ref().filter(|_| stamp.is_some()) {
        unchecked(format!("a part of revision {}", revision.id.number), error.to_string());
    }
    for (kind, cause) in facts.marked.iter().flat_map(|marked| &marked.unknown) {
        unchecked(format!("drift in objects of kind {kind}"), cause.clone());
    }
    verdict.marks.extend(stamp);
    Ok(())
}
