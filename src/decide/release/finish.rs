//! The end of an upgrade: the resets and the drift records of objects that Helm sent no request for.

use super::objects::{guarded, marked, plan_upgrade};
use crate::{
    decide::{Amendment, Context, Field, RecordUpdate, Severity, Subject, Topic, Verdict},
    drift,
    facts::{Facts, Need},
    marks::{DRIFTED, DriftRecord, Overrides},
    plan::{Fate, OwnedObject},
    release::Revision,
};

pub(super) fn finish_upgrade(revision: &Revision, context: Context, verdict: &mut Verdict) -> Result<(), Need> {
    // Values come from the stored record, which the upgrade was judged by, and not from the request.
    let history = context.facts.history(&revision.id.storage)?;
    let Some(stored) = history.pending().filter(|pending| pending.id.number == revision.id.number) else {
        return Ok(());
    };
    let release = context.facts.release(&stored.id)?;
    for live in marked(&[DRIFTED], revision, release, context)?.into_values() {
        if let Some(object) = guarded(&live.target, live.object.json(), &[release], context)? {
            finish_object(&object, context.facts, verdict)?;
        }
    }
    Ok(())
}

fn finish_object(object: &OwnedObject, facts: &Facts, verdict: &mut Verdict) -> Result<(), Need> {
    let (record, overrides) = (DriftRecord::of(object.stored), Overrides::of(object.stored));
    let shape = object.target.id.shape(object.stored);
    let manifests = object.ownership.manifests();
    let helm = object.ownership.profile().field_manager;

    let is_gone = |entry: &&_| drift::remains(entry, object.stored, &manifests).is_none();
    let mut forget: Vec<_> = record.fields.iter().filter(is_gone).map(|entry| entry.path.clone()).collect();
    let mut resets = Vec::new();
    for field in plan_upgrade(object, &shape, &record, overrides, facts)?.with_fate(Fate::Reset) {
        if !shape.is_built_in() {
            resets.push(Field::as_met(field));
            forget.push(field.path.clone());
        } else if field.live.is_some() && helm.alone_claims(shape.claims(), &field.path) {
            // Helm has reset it, and another webhook rewrote that value, as a mirror does to an image.
            forget.push(field.path.clone());
        }
    }

    if !forget.is_empty() {
        let edited = resets.iter().map(|field| (field.path.clone(), field.before.clone())).collect();
        let record = RecordUpdate::new(object, forget, Vec::new());
        let reset = Amendment::Reset { edited, to: object.ownership.next().clone(), record };
        verdict.amendments.push((object.target.clone(), reset));
    }
    if !resets.is_empty() {
        verdict.findings.push(Subject::of(object, overrides).finding(Severity::Quiet, Topic::Plan, resets));
    }
    Ok(())
}
