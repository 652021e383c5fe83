//! The objects of a release that is being upgraded, and the plan for each.

use std::collections::BTreeMap;

use crate::{
    decide::Context,
    facts::{Access, Facts, Lookup, Need},
    field::{Json, Shape},
    marks::{DriftRecord, KEEP, Overrides},
    object::{Live, ObjectId, Target},
    plan::{Fate, Occasion, OwnedObject, Plan, plan},
    release::{Release, ReleaseId, Revision},
};

/// An object that one of `releases` lists, unless driftgate leaves it alone. The first is being written.
pub(super) fn guarded<'a>(
    target: &'a Target,
    stored: Json<'a>,
    releases: &[&'a Release],
    context: Context<'a>,
) -> Result<Option<OwnedObject<'a>>, Lookup> {
    let Some(ownership) = context.policy.owners.helm.in_revisions(releases.to_vec(), &target.id) else {
        return Ok(None);
    };
    Ok(context.owned(target, ownership.incoming(), stored)?.filter(|object| !object.is_off()))
}

/// The release's live objects that carry one of these labels, or for which it declares a keep.
pub(super) fn marked<'a>(
    labels: &'static [&'static str],
    revision: &Revision,
    release: &Release,
    context: Context<'a>,
) -> Result<BTreeMap<&'a ObjectId, &'a Live>, Need> {
    let Some(reading) = &context.facts.marked else {
        let kinds = release
            .objects()
            .map(|object| (object.api_version().into(), object.id.kind.clone(), object.id.namespace.clone()));
        // A keep that the chart declares has no label until the first write that driftgate sees.
        let also = release.objects().filter(|object| object.json().annotation(KEEP).is_some());
        return Err(Need::Marked { kinds: kinds.collect(), labels, also: also.cloned().collect() });
    };
    // The record may be a tenant's forgery that lists anything. So the stored object must name the
    // release, and records in this namespace must count for it.
    let belongs = |stored: Json| {
        let also_in = &context.policy.owners.helm.storage_namespaces;
        ReleaseId::claimed(stored, &DriftRecord::of(stored)).is_some_and(|claimed| {
            claimed == release.id && claimed.storages(stored, also_in).contains(&revision.id.storage)
        })
    };
    Ok(reading.found.iter().filter(|(id, live)| release.find(id).is_some() && belongs(live.object.json())).collect())
}

/// A client-side Helm skips a custom resource whose manifest is unchanged, so resetting it takes a
/// write by driftgate. That is planned only for a user who could make it.
pub(super) fn plan_upgrade<'s: 'a, 'a>(
    object: &'a OwnedObject<'a>,
    shape: &'a Shape<'s>,
    record: &DriftRecord,
    overrides: Overrides,
    facts: &Facts,
) -> Result<Plan<'a>, Need> {
    let plan_if = |may_patch| plan(object, shape, record, overrides, Occasion::Upgrade { may_patch });
    let with_the_right = plan_if(true);
    let needs_it = !shape.is_built_in() && with_the_right.with_fate(Fate::Reset).next().is_some();
    let right = || Access::Patch { id: object.target.id.clone(), api_version: object.target.api_version.clone() };
    Ok(if needs_it && !facts.may(&right())? { plan_if(false) } else { with_the_right })
}
