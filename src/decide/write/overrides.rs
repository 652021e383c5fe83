//! Setting keeps and unlocks, and the other way around a refusal: changing labels.

use crate::{
    decide::{Context, Finding, Severity, Subject, Topic},
    facts::{Access, Facts, Need},
    field::{Json, Path, Step},
    marks::{self, DriftRecord, Keep, OverrideError, Overrides},
    plan::{OwnedObject, labels},
    policy::Policy,
    request::{Change, Update},
};

/// Warnings have room for only a few.
const MAX_IDLE: usize = 3;

/// The overrides to store after someone else's write. Only a deliberate write removes one.
pub(super) fn after_edit<'a>(update: &Update<'a>, manifest: Json, edits_fields: bool) -> Overrides<'a> {
    let Update { change, old, new, .. } = *update;
    if Overrides::of(old) == Overrides::of(new) {
        return Overrides::of(old);
    }
    // Flux's correction brings back the chart's own keep, which may be narrower than the user's.
    let declared = Overrides::of(manifest);
    if change.is_by_program() && declared.keep.is_some() && declared.keep == Overrides::of(new).keep {
        return Overrides::from_keys(|key| old.annotation(key).or(new.annotation(key)));
    }
    match change.client() {
        // `rollout undo` brings along the annotations of an old ReplicaSet.
        _ if change.field_manager.is_none() && old.at(&["spec", "template"]) != new.at(&["spec", "template"]) => {
            Overrides::of(old)
        }
        Some("kubectl-edit" | "kubectl-patch") => Overrides::of(new),
        client if edits_fields || client == Some("kubectl-replace") => {
            Overrides::from_keys(|key| new.annotation(key).or(old.annotation(key)))
        }
        _ => Overrides::of(new),
    }
}

/// The overrides to store after the owner's write: a user's stay, and the manifest's own follow it.
pub fn after_owner<'a>(stored: Json<'a>, written: Json<'a>, previous: &[Json]) -> Overrides<'a> {
    Overrides::from_keys(|key| {
        let users = stored
            .annotation(key)
            .filter(|value| !previous.iter().any(|manifest| manifest.annotation(key) == Some(value)));
        users.or(written.annotation(key))
    })
}

/// What an owned object's new overrides and labels call for.
pub(super) fn check(
    update: &Update,
    object: &OwnedObject,
    after: Overrides,
    context: Context,
) -> Result<Vec<Finding>, Need> {
    let Update { change, old, new, .. } = *update;
    let mut request = OverrideRequest::new(change, Some(old), new, after, context.policy);
    request.namespace = object.scope(old).namespace;
    // What the manifest itself declares needs no right.
    let is_declared = !after.extends(Overrides::of(object.ownership.next().json()));
    request.may_lift_a_refusal = (request.may_lift_a_refusal || object.settings.refuses()) && !is_declared;
    request.escapes_by_labels |=
        labels(old) != labels(new) && context.policy.object_escapes(object.scope(old), object.scope(new));

    let mut topics = Vec::from_iter(request.judge(context.facts)?);
    if let Some(keep) = after.keep.filter(|keep| Some(*keep) != request.before.keep) {
        match check_keep(keep, object, new) {
            Err(error) => topics = vec![(Severity::Refuse, Topic::BadOverride(error))],
            Ok(idle) => {
                for path in idle.into_iter().take(MAX_IDLE) {
                    topics.push((Severity::Warn, Topic::IdleKeep { nearest: nearest_drift(&path, old), path }));
                }
            }
        }
    }
    for (section, key) in marks::present(new) {
        if !marks::is_known(section, key) && old.at(&["metadata", section, key]).is_none() {
            topics.push((Severity::Warn, Topic::UnknownMark { section: section.into(), key: key.into() }));
        }
    }
    let finding = |(severity, topic)| Subject::of(object, after).finding(severity, topic, Vec::new());
    Ok(topics.into_iter().map(finding).collect())
}

/// Of an object that nobody guards, only a namespace's unlock and labels matter.
pub(super) fn check_namespace(change: &Change, new: Json, context: Context) -> Result<Vec<Finding>, Need> {
    if !change.target.id.is("Namespace") {
        return Ok(Vec::new());
    }
    let after = Overrides { keep: None, ..Overrides::of(new) };
    let subject = Subject { target: change.target.clone(), reason: after.reason.map(Into::into), ..Subject::default() };
    let judged = OverrideRequest::new(change, change.old, new, after, context.policy).judge(context.facts)?;
    Ok(Vec::from_iter(judged.map(|(severity, topic)| subject.finding(severity, topic, Vec::new()))))
}

struct OverrideRequest<'a> {
    /// Where the override right is needed.
    namespace: &'a str,
    before: Overrides<'a>,
    after: Overrides<'a>,
    /// Whether the policy refuses anything that an override here would let through.
    may_lift_a_refusal: bool,
    /// Whether the new labels take something out from under a refusal.
    escapes_by_labels: bool,
}

impl<'a> OverrideRequest<'a> {
    /// Weighs what a namespace covers. For an owned object, the caller adds what its own settings refuse.
    fn new(change: &'a Change, old: Option<Json<'a>>, new: Json<'a>, after: Overrides<'a>, policy: &Policy) -> Self {
        let (name, is_namespace) = (&change.target.id.name, change.target.id.is("Namespace"));
        let may_refuse = |version| policy.may_refuse_in(name, labels(version));
        Self {
            namespace: name,
            before: old.map(Overrides::of).unwrap_or_default(),
            after,
            may_lift_a_refusal: is_namespace && (old.is_some_and(may_refuse) || may_refuse(new)),
            escapes_by_labels: is_namespace
                && old.is_some_and(|old| policy.namespace_escapes(name, labels(old), labels(new))),
        }
    }

    fn judge(&self, facts: &Facts) -> Result<Option<(Severity, Topic)>, Need> {
        if let Err(error) = self.after.check_times(self.before, facts.now) {
            return Ok(Some((Severity::Refuse, Topic::BadOverride(error))));
        }
        let extends = self.after.extends(self.before);
        if !extends && !self.escapes_by_labels {
            return Ok(None);
        }
        let needs_the_right = self.escapes_by_labels || self.may_lift_a_refusal;
        if needs_the_right && !facts.may(&Access::Override { namespace: self.namespace.into() })? {
            return Ok(Some((Severity::Refuse, Topic::NotPermitted { relabel: !extends })));
        }
        let [keep, keep_until, unlock_until] =
            [self.after.keep, self.after.keep_until, self.after.unlock_until].map(|text| text.map(Into::into));
        Ok(Some((Severity::Quiet, Topic::Override { keep, keep_until, unlock_until })))
    }
}

/// The paths of a valid keep that match nothing yet.
fn check_keep(text: &str, object: &OwnedObject, new: Json) -> Result<Vec<Path>, OverrideError> {
    let Keep::Paths(paths) = Keep::parse(text)? else { return Ok(Vec::new()) };
    let shape = object.target.id.shape(new);
    let exists =
        |path: &Path| object.ownership.manifests().into_iter().chain([new]).any(|version| path.get(version).is_some());
    for path in &paths {
        if new.get("spec").is_some() && !exists(&Path(path.0[..1].to_vec())) {
            return Err(OverrideError::Unrooted(path.clone()));
        }
        // Edits are named by the list's real keys, so a keep by other fields would never hold.
        for (depth, step) in path.0.iter().enumerate() {
            let list = Path(path.0[..depth].to_vec());
            if let (Step::Item(named), Some(keys)) = (step, shape.keys(&list))
                && !named.iter().all(|(key, _)| keys.contains(&key.into()))
            {
                return Err(OverrideError::WrongKey { keys: keys.join(" and "), list });
            }
        }
    }
    Ok(paths.into_iter().filter(|path| !exists(path)).collect())
}

/// The recorded path that `typed` is most likely a slip for.
fn nearest_drift(typed: &Path, stored: Json) -> Option<Path> {
    let typed: String = typed.to_string().chars().take(200).collect();
    let likeness = |path: &Path| (strsim::sorensen_dice(&typed, &path.to_string()) * 100.0) as u8;
    DriftRecord::of(stored)
        .fields
        .into_iter()
        .map(|entry| entry.path)
        .max_by_key(likeness)
        .filter(|path| likeness(path) > 50)
}
