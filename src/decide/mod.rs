//! From one request and the facts at hand to a verdict. When a fact is missing, the answer is that
//! need, and the caller asks again with the fact added.

mod change;
pub mod drift;
mod edit;
mod facts;
mod fate;
mod frozen;
mod guard;
mod hold;
mod install;
mod meeting;
mod overrides;
mod ownership;
mod restorer;
mod revision;
mod scale;
mod verdict;
mod writer;

pub use change::{Change, Operation, Target, User};
pub use facts::{Access, Facts, Kinds, Live, Need, Parent, Reading};
pub use fate::Fate;
pub use frozen::Cause;
pub use guard::Guard;
pub use ownership::Ownership;
pub use verdict::{Amendment, Field, Finding, Subject, Topic, Verdict, Voice};

use self::change::Update;
use crate::{
    field::Json,
    marks::{self, Record},
    owner::{
        Owner, addon,
        helm::{Driver, ReleaseId, Revision},
    },
    policy::{self, Mode, Policy},
};

pub type Decision = Result<Verdict, Need>;

pub fn decide(change: &Change, facts: &Facts) -> Decision {
    if change.is_stale() {
        return Ok(Verdict::default());
    }
    let mut verdict = route(change, facts)?;
    verdict.shows_addon_manager = !facts.policy.knows_addon_manager()
        && facts.policy.is_addon_manager(change.user.username)
        && change.new.or(change.old).is_some_and(addon::is_labelled);
    if change.is_preview() {
        verdict.findings.clear();
    }
    // A watch may lag behind Helm, or behind an unlock that was set a moment ago.
    if verdict.refuses() && facts.rests_on_watches() {
        return Err(Need::Fresh);
    }
    Ok(verdict)
}

fn route(change: &Change, facts: &Facts) -> Decision {
    let id = &change.target.id;
    let driver = Driver::ALL.into_iter().find(|driver| id.is(driver.kind()));
    match (change.old, change.new) {
        (_, Some(new)) if id.is("ConfigMap") && id.name == policy::CONFIG_MAP && id.namespace == facts.home => {
            Ok(check_policy(change, new))
        }
        (old, Some(new)) if let Some(revision) = driver.and_then(|driver| Revision::read(driver, new)) => {
            revision::decide(change, facts, &revision, old, new)
        }
        (Some(old), Some(new)) if change.scale_of.is_some() => scale::decide(change, facts, old, new),
        (Some(old), Some(new)) => update(&Update { change, target: &change.target, old, new }, facts),
        (Some(old), None) => delete(change, facts, old),
        (None, Some(new)) => create(change, facts, new),
        (None, None) => Ok(Verdict::default()),
    }
}

fn check_policy(change: &Change, config_map: Json) -> Verdict {
    let error = Policy::from_config_map(config_map).err();
    error.map(|error| Finding::plain(&change.target, Voice::Refuse, Topic::BadPolicy(error))).into_iter().collect()
}

fn update(update: &Update, facts: &Facts) -> Decision {
    if update.is_bookkeeping() || update.old.meta("deletionTimestamp").is_some() {
        return Ok(Verdict::default());
    }
    let is_marked = marks::is_marked(update.old) || marks::is_marked(update.new);
    let may_be_helm = update.change.names_a_tool();
    if may_be_helm && is_marked && !facts.fresh {
        return Err(Need::Fresh);
    }
    let in_flight = writer::helm_update(update, facts)?;
    // Whoever can start a release can take any object out from under its guard, so that is audited.
    let adoption =
        in_flight.clone().filter(|release| ReleaseId::annotated(update.old).is_some_and(|former| former != *release));
    let adoption = adoption.map(|release| Finding::plain(update.target, Voice::Quiet, Topic::Adopted(release)));
    if in_flight.is_some() && !is_marked {
        return Ok(adoption.into_iter().collect());
    }

    let record = Record::of(update.old);
    let ownership = match in_flight
        .map(|release| Ownership::of_release(release, &update.target.id, update.old, facts))
        .transpose()?
        .flatten()
    {
        Some(ownership) => Some((ownership, true)),
        None => Ownership::of(&update.target.id, update.old, &record, facts)?.map(|ownership| (ownership, false)),
    };
    let Some((ownership, by_helm)) = ownership else {
        return overrides::unguarded(update.change, facts, Some(update.old), update.new);
    };
    let by_addon_manager = writer::addon_update(update, &ownership, facts);
    let by_owner = by_helm || by_addon_manager.is_some();
    let guard = Guard::in_cluster(update.target, by_addon_manager.unwrap_or(ownership), update.old, facts)?;

    let mut verdict = match guard {
        Some(guard) if by_owner && guard.settings.mode != Mode::Off => hold::decide(update, &guard, record),
        _ if by_owner => Verdict::default(),
        Some(guard) if guard.settings.mode != Mode::Off => by_someone_else(update, &guard, record, facts)?,
        _ => overrides::unguarded(update.change, facts, Some(update.old), update.new)?,
    };
    verdict.findings.extend(adoption);
    // Helm stores its record just before it writes, so the watch may not have shown it yet.
    if may_be_helm && !facts.fresh && !verdict.findings.is_empty() {
        return Err(Need::Fresh);
    }
    Ok(verdict)
}

fn by_someone_else(update: &Update, guard: &Guard, record: Record, facts: &Facts) -> Decision {
    let verdict = if install::is_its_apply(update) {
        install::decide(update, guard, record, facts)?
    } else {
        edit::decide(update, guard, record, facts)?.verdict
    };
    if !(verdict.refuses() && writer::writes_as_helm(update)) {
        return Ok(verdict);
    }
    Ok(verdict.excused_by(writer::other_release(update.change, &guard.ownership.owner, facts)?))
}

fn delete(change: &Change, facts: &Facts, old: Json) -> Decision {
    if old.meta("deletionTimestamp").is_some() {
        return Ok(Verdict::default());
    }
    let ownership = Ownership::of(&change.target.id, old, &Record::of(old), facts)?;
    let Some(ownership) = ownership.filter(|ownership| !writer::is_owners_delete(change, old, ownership, facts)) else {
        return Ok(Verdict::default());
    };
    let Some(guard) = Guard::in_cluster(&change.target, ownership, old, facts)? else { return Ok(Verdict::default()) };
    let verdict: Verdict = edit::delete(change, &guard).into_iter().collect();
    if !verdict.findings.is_empty() && !facts.fresh {
        return Err(Need::Fresh);
    }
    if !verdict.refuses() {
        return Ok(verdict);
    }
    Ok(verdict.excused_by(writer::other_release(change, &guard.ownership.owner, facts)?))
}

/// A new object is nobody's drift, but the addon manager prunes one that has its label.
fn create(change: &Change, facts: &Facts, new: Json) -> Decision {
    let mut verdict = overrides::unguarded(change, facts, None, new)?;
    let by_a_stranger = !facts.policy.is_addon_manager(change.user.username);
    if let Some(ownership) = Ownership::addon(&change.target.id, new, Some(facts.policy))
        && ownership.owner == (Owner::Addon { is_known: true })
        && by_a_stranger
        && let Some(guard) = Guard::in_cluster(&change.target, ownership, new, facts)?
        && matches!(guard.settings.mode, Mode::Warn | Mode::Deny)
    {
        verdict.findings.push(Finding::plain(&change.target, Voice::Warn, Topic::Prunable));
    }
    Ok(verdict)
}

#[cfg(test)]
mod tests;
