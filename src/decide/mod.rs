//! From one request and the facts at hand to a verdict. When a fact is missing, the answer is that
//! need, and the caller asks again with the fact added.
//!
//! `write` judges writes to objects, and `release` those to release records, which frame an upgrade.

mod amendment;
mod finding;
mod release;
mod verdict;
mod write;

pub use amendment::{Amendment, HandBack, RecordUpdate};
pub use finding::{Field, Finding, Severity, Subject, Topic};
pub use release::Cause;
pub use verdict::{Reason, Verdict};

use crate::{
    facts::{Facts, Lookup, Need},
    field::Json,
    object::{ObjectId, Target, is_terminating},
    owner::Ownership,
    plan::OwnedObject,
    policy::{self, Policy},
    request::{Change, Update},
};

pub type Decision = Result<Verdict, Need>;

/// Everything but the request that a decision rests on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    /// driftgate's own namespace.
    pub home: &'a str,
    pub facts: &'a Facts,
}

pub fn decide(change: &Change, context: Context) -> Decision {
    if change.is_stale() {
        return Ok(Verdict::because(Reason::Stale));
    }
    let mut verdict = route(change, context)?;
    if change.is_preview() {
        verdict.findings.clear();
    }
    // A watch may lag behind an upgrade, or behind an unlock that was set a moment ago.
    if verdict.refuses() && context.facts.rests_on_watches() {
        return Err(Lookup::Fresh.into());
    }
    for note in context.policy.owners.iter().filter_map(|owner| owner.learns(change)) {
        verdict.amendments.push((context.policy_config_map(), Amendment::Annotate(note)));
    }
    Ok(verdict)
}

fn route(change: &Change, context: Context) -> Decision {
    let id = &change.target.id;
    let is_the_policy = id.is("ConfigMap") && id.name == policy::CONFIG_MAP && id.namespace == context.home;
    match (change.old, change.new) {
        (_, Some(new)) if is_the_policy => Ok(check_policy(change, new)),
        (_, Some(new)) if let Some(revision) = release::revision_in(id, new) => {
            release::judge_record(change, &revision, new, context)
        }
        (Some(old), Some(new)) if change.scale_of.is_some() => write::judge_scale(change, old, new, context),
        (Some(old), Some(new)) => write::judge_update(&Update { change, target: &change.target, old, new }, context),
        (Some(old), None) => write::judge_delete(change, old, context),
        (None, Some(new)) => write::judge_create(change, new, context),
        (None, None) => Ok(Verdict::because(Reason::Unowned)),
    }
}

fn check_policy(change: &Change, config_map: Json) -> Verdict {
    let mut verdict = Verdict::because(Reason::Policy);
    if let Err(error) = Policy::from_config_map(config_map) {
        verdict.findings.push(Finding::plain(&change.target, Severity::Refuse, Topic::BadPolicy(error)));
    }
    verdict
}

impl<'a> Context<'a> {
    /// The object with its settings. None while its namespace is terminating.
    fn owned(
        self,
        target: &'a Target,
        ownership: Ownership<'a>,
        stored: Json<'a>,
    ) -> Result<Option<OwnedObject<'a>>, Lookup> {
        let namespace = match OwnedObject::namespace_of(&target.id, &ownership) {
            _ if target.id.is("Namespace") => Some(stored),
            "" => None,
            name => self.facts.namespace(name)?,
        };
        let is_namespaced = !target.id.namespace.is_empty();
        if is_namespaced && namespace.is_some_and(is_terminating) {
            return Ok(None);
        }
        let mut object = OwnedObject::new(target, ownership, stored, namespace, Some(self.policy), self.facts.now);
        object.unsaved = self.facts.unsaved.get(&target.uid);
        Ok(Some(object))
    }

    fn policy_config_map(self) -> Target {
        let (kind, name, namespace) = ("ConfigMap".into(), policy::CONFIG_MAP.into(), self.home.into());
        Target {
            id: ObjectId { kind, name, namespace, group: String::new() },
            api_version: "v1".into(),
            uid: String::new(),
        }
    }
}
