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
mod meeting;
mod overrides;
mod ownership;
mod revision;
mod scale;

mod verdict;

pub use change::{Change, Operation, Target, User};
pub use facts::{Access, Facts, Kinds, Live, Need, Parent};
pub use fate::Fate;
pub use frozen::Cause;
pub use guard::Guard;
pub use ownership::Ownership;
pub use verdict::{Amendment, Field, Finding, Subject, Topic, Verdict, Voice};

use self::change::Update;
use crate::{
    field::Json,
    marks::{self, Record},
    owner::helm::{Driver, ReleaseId, Revision},
    policy::{self, Mode, Policy},
};

pub type Decision = Result<Verdict, Need>;

pub fn decide(change: &Change, facts: &Facts) -> Decision {
    let mut verdict = route(change, facts)?;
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
        (None, Some(new)) => overrides::unguarded(change, facts, None, new),
        (None, None) => Ok(Verdict::default()),
    }
}

fn check_policy(change: &Change, config_map: Json) -> Verdict {
    let error = Policy::from_config_map(config_map.text(&["data", policy::KEY])).err();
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
    let in_flight = ownership::in_flight(update, facts)?;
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
    let by_addon_manager = ownership.applied_by_addon_manager(update, facts);
    let by_owner = by_helm || by_addon_manager.is_some();
    let guard = Guard::in_cluster(update.target, by_addon_manager.unwrap_or(ownership), update.old, facts)?;

    let mut verdict = match guard {
        Some(guard) if by_owner && guard.settings.mode != Mode::Off => hold::decide(update, &guard, record),
        _ if by_owner => Verdict::default(),
        Some(guard) if guard.settings.mode != Mode::Off => edit::decide(update, &guard, record, facts)?.verdict,
        _ => overrides::unguarded(update.change, facts, Some(update.old), update.new)?,
    };
    verdict.findings.extend(adoption);
    // Helm stores its record just before it writes, so the watch may not have shown it yet.
    if may_be_helm && !facts.fresh && !verdict.findings.is_empty() {
        return Err(Need::Fresh);
    }
    Ok(verdict)
}

fn delete(change: &Change, facts: &Facts, old: Json) -> Decision {
    let ownership = match old.meta("deletionTimestamp") {
        None => Ownership::of(&change.target.id, old, &Record::of(old), facts)?,
        Some(_) => None,
    };
    let Some(ownership) = ownership.filter(|ownership| !ownership.expects_delete(&change.user, facts)) else {
        return Ok(Verdict::default());
    };
    let finding =
        Guard::in_cluster(&change.target, ownership, old, facts)?.and_then(|guard| edit::delete(change, &guard));
    if finding.is_some() && !facts.fresh {
        return Err(Need::Fresh);
    }
    Ok(finding.into_iter().collect())
}

#[cfg(test)]
mod tests;
