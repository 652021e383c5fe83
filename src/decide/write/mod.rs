//! A write to an object: whose it is, and so which rules judge it.

mod accident;
mod by_owner;
mod delete;
mod edit;
pub mod overrides;
mod restorer;
mod scale;

pub(super) use delete::judge_delete;
pub(super) use scale::judge_scale;

use super::{Context, Decision, Finding, Reason, Severity, Topic, Verdict};
use crate::{
    facts::{Lookup, Need},
    field::Json,
    marks::DriftRecord,
    object::is_terminating,
    owner::{OwnersUpdate, Ownership, Stored, Writer},
    plan::OwnedObject,
    policy::Mode,
    request::{Change, Update},
};

pub(super) fn judge_update(update: &Update, context: Context) -> Decision {
    if update.is_bookkeeping() {
        return Ok(Verdict::because(Reason::Bookkeeping));
    }
    if is_terminating(update.old) {
        return Ok(Verdict::because(Reason::Terminating));
    }
    // An upgrade stores its record just before it writes, so the watch may not have shown it yet.
    let may_be_an_unseen_upgrade = update.change.names_a_tool() && !context.facts.fresh;
    if may_be_an_unseen_upgrade && update.is_marked() {
        return Err(Lookup::Fresh.into());
    }
    let record = DriftRecord::of(update.old);
    let verdict = match context.policy.owners.writer_of(update, &record, context.facts)? {
        Writer::Owner(its_update) => by_the_owner(update, its_update, record, context)?,
        Writer::SomeoneElse(ownership) => by_someone_else(update, ownership, record, context)?,
        Writer::Anyone => unguarded(update, Reason::Unowned, context)?,
    };
    if may_be_an_unseen_upgrade && !verdict.findings.is_empty() {
        return Err(Lookup::Fresh.into());
    }
    Ok(verdict)
}

fn by_the_owner(update: &Update, its_update: OwnersUpdate, record: DriftRecord, context: Context) -> Decision {
    let mut verdict = Verdict::because(Reason::OwnersWrite);
    if let Some(ownership) = its_update.ownership
        && let Some(object) = context.owned(update.target, ownership, update.old)?
        && !object.is_off()
    {
        verdict = by_owner::carry_out_plan(update, &object, record);
    }
    // Whoever can start a release can take any object out from under its guard, so that is audited.
    if let Some(heir) = its_update.taken_over_by {
        verdict.findings.push(Finding::plain(update.target, Severity::Quiet, Topic::TakenOver(heir)));
    }
    Ok(verdict)
}

fn by_someone_else(update: &Update, ownership: Ownership, record: DriftRecord, context: Context) -> Decision {
    let Some(object) = context.owned(update.target, ownership, update.old)? else {
        return Ok(Verdict::because(Reason::Terminating));
    };
    if object.is_off() {
        return unguarded(update, Reason::ModeOff, context);
    }
    let mut verdict = match context.policy.owners.iter().find_map(|owner| owner.stumbles_into(update.change)) {
        Some(accident) => accident::judge_accident(update, accident, &object, record, context)?,
        None => edit::judge_edit(update, &object, record, context)?.verdict,
    };
    excuse(&mut verdict, update.change, &object, context)?;
    Ok(verdict)
}

fn unguarded(update: &Update, reason: Reason, context: Context) -> Decision {
    let findings = overrides::check_namespace(update.change, update.new, context)?;
    Ok(Verdict { findings, ..Verdict::because(reason) })
}

/// Turns the refusal of an edit into a warning, if some owner has to make that edit.
fn excuse(verdict: &mut Verdict, change: &Change, object: &OwnedObject, context: Context) -> Result<(), Need> {
    let is_refused_edit = |finding: &&mut Finding| {
        finding.severity == Severity::Refuse && matches!(finding.topic, Topic::Edit | Topic::AccidentalEdit { .. })
    };
    let Some(refusal) = verdict.findings.iter_mut().find(is_refused_edit) else { return Ok(()) };
    // The object's own owner first, as the others may have to read releases to tell.
    let own = object.ownership.owner;
    let others = context.policy.owners.iter().filter(|other| other.profile().name != own.profile().name);
    for owner in std::iter::once(own).chain(others) {
        if let Some(excuse) = owner.excuse(change, &object.ownership, context.facts)? {
            (refusal.severity, refusal.topic) = (Severity::Warn, Topic::ExcusedEdit { excuse });
            break;
        }
    }
    Ok(())
}

/// A new object is nobody's drift, but an owner may take it for its own.
pub(super) fn judge_create(change: &Change, new: Json, context: Context) -> Decision {
    let mut findings = overrides::check_namespace(change, new, context)?;
    for owner in context.policy.owners.iter() {
        let created = Stored { id: &change.target.id, object: new, record: &DriftRecord::default() };
        if let Some(warning) = owner.warning_for_create(change, new)
            && let Some(ownership) = owner.owns(&created, context.facts)?
            && let Some(object) = context.owned(&change.target, ownership, new)?
            && matches!(object.settings.mode, Mode::Warn | Mode::Deny)
        {
            findings.push(Finding::plain(&change.target, Severity::Warn, Topic::NewObject { warning }));
        }
    }
    Ok(Verdict { findings, ..Verdict::because(Reason::NewObject) })
}
