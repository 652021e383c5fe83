//! Setting keeps and unlocks, and the other way around a refusal: changing labels.

use super::{
    Access, Change, Decision, Facts, Finding, Guard, Need, Subject, Topic, Verdict, Voice, change::Update,
    guard::labels,
};
use crate::{
    field::{Json, Path, Step},
    marks::{self, Keep, OverrideError, Overrides, Record},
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
pub(super) fn after_owner<'a>(stored: Json<'a>, written: Json<'a>, previous: &[Json]) -> Overrides<'a> {
    Overrides::from_keys(|key| {
        let users = stored
            .annotation(key)
            .filter(|value| !previous.iter().any(|manifest| manifest.annotation(key) == Some(value)));
        users.or(written.annotation(key))
    })
}

/// What an owned object's new overrides and labels call for.
pub(super) fn guarded(update: &Update, guard: &Guard, after: Overrides, facts: &Facts) -> Result<Vec<Finding>, Need> {
    let Update { old, new, .. } = *update;
    let before = Overrides::of(old);
    let relabelled = labels(old) != labels(new) && facts.policy.object_escapes(guard.scope(old), guard.scope(new));
    let request = Request::new(update.change, facts, Some(old), new, after);
    // What the manifest itself declares needs no right.
    let is_declared = !after.extends(Overrides::of(guard.ownership.declared[0].json()));
    let request = Request {
        namespace: guard.scope(old).namespace,
        refuses: (request.refuses || guard.settings.refuses()) && !is_declared,
        escapes: request.escapes || relabelled,
        ..request
    };

    let mut topics = Vec::from_iter(request.judge(facts)?);
    if let Some(keep) = after.keep.filter(|keep| Some(*keep) != before.keep) {
        match check_keep(keep, guard, new) {
            Err(error) => topics = vec![(Voice::Refuse, Topic::BadOverride(error))],
            Ok(idle) => topics.extend(
                idle.into_iter()
                    .take(MAX_IDLE)
                    .map(|path| (Voice::Warn, Topic::IdleKeep { nearest: nearest_drift(&path, old), path })),
            ),
        }
    }
    let unknown = marks::present(new)
        .filter(|&(section, key)| !marks::is_known(section, key) && old.at(&["metadata", section, key]).is_none());
    topics.extend(
        unknown.map(|(section, key)| (Voice::Warn, Topic::UnknownMark { section: section.into(), key: key.into() })),
    );
    Ok(topics.into_iter().map(|(voice, topic)| guard.finding(after, voice, topic, Vec::new())).collect())
}

/// Of an object that nobody guards, only a namespace's unlock and labels matter.
pub(super) fn unguarded(change: &Change, facts: &Facts, old: Option<Json>, new: Json) -> Decision {
    if !change.target.id.is("Namespace") {
        return Ok(Verdict::default());
    }
    let after = Overrides { keep: None, ..Overrides::of(new) };
    let subject = Subject { target: change.target.clone(), reason: after.reason.map(Into::into), ..Subject::default() };
    let judged = Request::new(change, facts, old, new, after).judge(facts)?;
    Ok(judged.map(|(voice, topic)| Finding { subject, voice, topic, fields: Vec::new() }).into_iter().collect())
}

struct Request<'a> {
    namespace: &'a str,
    before: Overrides<'a>,
    after: Overrides<'a>,
    /// Whether an override here could lift a refusal, and whether the new labels do.
    refuses: bool,
    escapes: bool,
}

impl<'a> Request<'a> {
    /// Weighs what a namespace covers; for any other object the caller adds its settings.
    fn new(change: &'a Change, facts: &Facts, old: Option<Json<'a>>, new: Json<'a>, after: Overrides<'a>) -> Self {
        let (name, is_namespace) = (&change.target.id.name, change.target.id.is("Namespace"));
        Self {
            namespace: name,
            before: old.map(Overrides::of).unwrap_or_default(),
            after,
            refuses: is_namespace
                && old.into_iter().chain([new]).any(|version| facts.policy.may_refuse_in(name, labels(version))),
            escapes: is_namespace
                && old.is_some_and(|old| facts.policy.namespace_escapes(name, labels(old), labels(new))),
        }
    }

    fn judge(&self, facts: &Facts) -> Result<Option<(Voice, Topic)>, Need> {
        if let Err(error) = self.after.check_times(self.before, facts.now) {
            return Ok(Some((Voice::Refuse, Topic::BadOverride(error))));
        }
        let extends = self.after.extends(self.before);
        if (self.escapes || (extends && self.refuses))
            && !facts.may(&Access::Override { namespace: self.namespace.into() })?
        {
            return Ok(Some((Voice::Refuse, Topic::NotPermitted { relabel: !extends })));
        }
        let [keep, keep_until, unlock_until] =
            [self.after.keep, self.after.keep_until, self.after.unlock_until].map(|text| text.map(Into::into));
        Ok((extends || self.escapes).then_some((Voice::Quiet, Topic::Override { keep, keep_until, unlock_until })))
    }
}

/// The paths of a valid keep that match nothing yet.
fn check_keep(text: &str, guard: &Guard, object: Json) -> Result<Vec<Path>, OverrideError> {
    let Keep::Paths(paths) = Keep::parse(text)? else { return Ok(Vec::new()) };
    let shape = guard.target.id.shape(object);
    let exists = |path: &Path| {
        guard.ownership.manifests().into_iter().chain([object]).any(|version| path.get(version).is_some())
    };
    for path in &paths {
        if object.get("spec").is_some() && !exists(&Path(path.0[..1].to_vec())) {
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
    Record::of(stored)
        .fields
        .into_iter()
        .map(|entry| entry.path)
        .max_by_key(likeness)
        .filter(|path| likeness(path) > 50)
}
