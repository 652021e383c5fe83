//! The stamp for a new release record: who writes it, and where the release came from.

use super::objects::guarded;
use crate::{
    decide::Context,
    facts::{Facts, Lookup},
    marks::Mark,
    object::Target,
    owner::Owner,
    plan::labels,
    policy::{Mode, Scope},
    release::{History, Origin, Release, Revision, Stamp, Status},
};

/// None where driftgate is switched off.
pub(super) fn stamp(
    user: &str,
    revision: &Revision,
    history: &History,
    incoming: &Release,
    context: Context,
) -> Result<Option<Mark>, Lookup> {
    if is_off(incoming, context)? {
        return Ok(None);
    }
    // A record that is restored from a backup brings its own history.
    if let Some(restored) = revision.stamp.as_ref().filter(|_| !revision.status.is_pending()) {
        return Ok(Some(restored.mark()));
    }
    let origin = if revision.status == Status::PendingInstall {
        Origin { by: Some(user.into()), at: Some(context.facts.now), chart: Some(incoming.chart.clone()) }
    } else {
        earlier_origin(history, incoming, context.facts)?
    };
    Ok(Some(Stamp::new(user.into(), origin).mark()))
}

/// From an earlier stamp, or for a release that is older than driftgate, from what its records still show.
fn earlier_origin(history: &History, incoming: &Release, facts: &Facts) -> Result<Origin, Lookup> {
    if let Some(origin) = history.origin() {
        return Ok(origin.clone());
    }
    let first = match history.revisions().last() {
        Some(oldest) if oldest.id.number == 1 => facts.readable(&oldest.id)?,
        _ => None,
    };
    Ok(Origin { by: None, at: incoming.first_deployed, chart: first.map(|first| first.chart.clone()) })
}

/// Whether `mode` is `off` for the release and for everything in it.
fn is_off(release: &Release, context: Context) -> Result<bool, Lookup> {
    let scope = Scope {
        namespace: &release.id.namespace,
        namespace_labels: context.facts.namespace(&release.id.namespace)?.and_then(labels),
        owner: context.policy.owners.helm.profile().name,
        release: Some(&release.id.name),
        object: None,
    };
    if context.policy.resolve(scope).mode != Mode::Off {
        return Ok(false);
    }
    for declared in release.objects() {
        if guarded(&Target::declared(declared), declared.json(), &[release], context)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
