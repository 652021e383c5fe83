//! The owner's write: kept fields hold their live values, resets complete, and the record follows.

use super::overrides;
use crate::{
    decide::{Field, Finding, Reason, Severity, Subject, Topic, Verdict},
    drift,
    field::{Claims, Doc, Edit, Json, Match, Path, PathSet, Place, compare, last_writer, rewritten, ruled_out},
    marks::{DriftKind, DriftRecord, Overrides},
    plan::{Fate, Occasion, OwnedObject, Plan, PlannedField, frozen, plan},
    policy::Frozen,
    request::Update,
};

/// The changes of the owner's write, each either let through or held at the live value.
struct Changes<'a> {
    written: Vec<Edit<'a>>,
    held: Vec<Edit<'a>>,
}

impl Changes<'_> {
    fn hold(&mut self, mut test: impl FnMut(&Edit) -> bool) {
        self.held.extend(self.written.extract_if(.., |edit| test(edit)));
    }
}

pub(super) fn carry_out_plan(update: &Update, object: &OwnedObject, record: DriftRecord) -> Verdict {
    let Update { old, new, .. } = *update;
    let manifests = object.ownership.manifests();
    let overrides = overrides::after_owner(old, new, &manifests[1..]);
    let shape = object.target.id.shape(old);
    let mut changes = Changes { written: drift::edits(&shape, old, new, &manifests), held: Vec::new() };
    let changed = paths(&changes.written);
    let plan = plan(object, &shape, &record, overrides, Occasion::OwnersWrite { changed: &changed });

    changes.hold(|edit| plan.holds(edit));
    let mut findings = audit(&plan, &paths(&changes.held), object, overrides);
    // An upgrade's frozen fields were checked before it began.
    if !object.ownership.profile().has_upgrades() {
        findings.extend(check_frozen(&mut changes, object, overrides));
    }
    if shape.is_built_in() {
        hold_dependent_fields(&mut changes, old);
    }
    // An apply replaces a map that the server treats as one value, additions and all, and a
    // client-side patch does the same to the lists of a custom resource.
    if !shape.is_built_in() || last_writer(old, new).is_some_and(|writer| writer.applies()) {
        let staying: PathSet = plan.with_fate(Fate::Stays).map(|field| &field.path).collect();
        changes.hold(|edit| edit.after.is_none() && staying.covers(&edit.path));
    }

    let written = paths(&changes.written);
    let resets = unfinished_resets(&plan, new, &written, object);
    let held = changes.held.iter().map(|edit| &edit.path).collect();
    let rewritten = rewritten(new, [(manifests[0], resets.iter().collect()), (old, held)]);
    let doc = rewritten.as_ref().map(Doc::from);
    let result = doc.as_ref().map_or(new, Doc::json);
    let marks = object.marks(record_after(record, &plan, &written, result, object), overrides, result);
    Verdict { findings, rewritten, marks, ..Verdict::because(Reason::OwnersWrite) }
}

fn paths(edits: &[Edit]) -> PathSet {
    edits.iter().map(|edit| &edit.path).collect()
}

/// What was held, and which values are lost.
fn audit(plan: &Plan, held: &PathSet, object: &OwnedObject, overrides: Overrides) -> Vec<Finding> {
    let kept = plan.with_fate(Fate::Kept).filter(|field| held.overlaps(&field.path)).map(Field::as_met).collect();
    let lost = plan.fields().filter(|field| field.fate.is_loss()).map(Field::as_met).collect();
    let topics: [(_, Vec<_>); 2] = [(Topic::Held, kept), (Topic::Plan, lost)];
    let with_fields = topics.into_iter().filter(|(_, fields)| !fields.is_empty());
    with_fields.map(|(topic, fields)| Subject::of(object, overrides).finding(Severity::Quiet, topic, fields)).collect()
}

/// Under `frozen: deny` the field is held, since a refusal would stop the rest of the owner's pass.
fn check_frozen(changes: &mut Changes, object: &OwnedObject, overrides: Overrides) -> Vec<Finding> {
    let (is_denied, is_unlocked) = (object.settings.frozen == Frozen::Deny, object.is_unlocked(overrides));
    let is_held = is_denied && !is_unlocked;
    let severity = if is_denied && is_unlocked { Severity::Overridden } else { Severity::Warn };
    let mut findings = Vec::new();
    changes.hold(|edit| {
        let Some(moved) = frozen::moves(object, edit) else { return false };
        let topic = Topic::FrozenInWrite { is_held };
        findings.push(Subject::of(object, overrides).finding(severity, topic, vec![Field::frozen(moved)]));
        is_held
    });
    findings
}

/// A Service that is kept as ClusterIP cannot take the manifest's `nodePort`, so that is held off too.
fn hold_dependent_fields(changes: &mut Changes, live: Json) {
    let held = paths(&changes.held);
    changes.hold(|edit| ruled_out(&edit.path, live).is_some_and(|out| held.covers(&out.by)));
}

/// The fields that the plan resets or drops, and that the owner's write does not bring into line by itself.
fn unfinished_resets(plan: &Plan, new: Json, written: &PathSet, object: &OwnedObject) -> Vec<Path> {
    let (claims, owner) = (Claims::of(new), object.ownership.profile().field_manager);
    let is_unfinished = |field: &&PlannedField| {
        let value = field.path.get(new);
        if compare(field.wanted, value, Place::of(&field.path)) == Match::Same {
            return false;
        }
        // A merge field by field leaves a mix, such as an env entry with both `value` and `valueFrom`.
        let is_a_mix = field.kind == DriftKind::Changed && value.is_some_and(Json::is_container);
        // A plain value that the owner wrote is left alone: another webhook may have rewritten it.
        let owner_wrote_it =
            || written.overlaps(&field.path) || (value.is_some() && owner.alone_claims(&claims, &field.path));
        is_a_mix || !owner_wrote_it()
    };
    let resets = plan.with_fate(Fate::Reset).filter(is_unfinished).map(|field| field.path.clone());
    let dropped = plan.with_fate(Fate::Dropped).filter_map(|field| Some(ruled_out(&field.path, new)?.field));
    resets.chain(dropped).collect()
}

/// What is left of the drift in `result`, measured from the manifest that was just written.
fn record_after(
    mut record: DriftRecord,
    plan: &Plan,
    written: &PathSet,
    result: Json,
    object: &OwnedObject,
) -> DriftRecord {
    let (manifest, owner) = ([object.ownership.next().json()], object.ownership.profile().field_manager);
    record.note(plan.kept_entries());
    record.fields.retain(|entry| !written.covers(&entry.path));
    record.fields = if record.partial {
        drift::entries(&object.target.id.shape(result), &manifest, &record, owner)
    } else {
        drift::remaining(&record, result, &manifest)
    };
    record.partial = false;
    record
}
