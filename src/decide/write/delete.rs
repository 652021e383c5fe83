//! A delete.

use super::{edit::severity, excuse};
use crate::{
    decide::{Context, Decision, Field, Reason, Subject, Topic, Verdict},
    facts::Lookup,
    field::Json,
    marks::{DriftRecord, Overrides},
    object::is_terminating,
    owner::Stored,
    plan::{Allowance, Occasion, plan},
    request::Change,
};

pub fn judge_delete(change: &Change, stored: Json, context: Context) -> Decision {
    let passes = |reason| Ok(Verdict::because(reason));
    if is_terminating(stored) {
        return passes(Reason::Terminating);
    }
    let (id, record) = (&change.target.id, &DriftRecord::of(stored));
    let Some(ownership) = context.policy.owners.owner_of(&Stored { id, object: stored, record }, context.facts)? else {
        return passes(Reason::Unowned);
    };
    if ownership.owner.makes_delete(change, &ownership, context.facts) {
        return passes(Reason::OwnersWrite);
    }
    let Some(object) = context.owned(&change.target, ownership, stored)? else { return passes(Reason::Terminating) };
    if object.is_off() {
        return passes(Reason::ModeOff);
    }
    if object.settings.allows(change.user.username, &change.user.groups, None) {
        return passes(Reason::Allowed(Allowance::Policy));
    }
    // A delete names no field manager, so any may be the first of an uninstall that the watch has yet to show.
    if !context.facts.fresh {
        return Err(Lookup::Fresh.into());
    }

    let (shape, overrides) = (id.shape(stored), Overrides::of(stored));
    let fields = plan(&object, &shape, record, overrides, Occasion::Delete).fields().map(Field::as_edited).collect();
    let finding = Subject::of(&object, overrides).finding(severity(&object, overrides, false), Topic::Edit, fields);
    let mut verdict = Verdict { findings: vec![finding], ..Verdict::because(Reason::Drift) };
    excuse(&mut verdict, change, &object, context)?;
    Ok(verdict)
}
