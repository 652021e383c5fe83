//! The stamp for a new release record: who writes it, and where the release came from.

use super::guard;
use crate::{
    decide::{Facts, Need, Target, guard::labels},
    marks::{Mark, Origin, Stamp},
    owner::{
        helm::{History, Revision, Status},
        release::Release,
    },
    policy::{Mode, Scope},
};

pub(super) fn stamp(
    user: &str,
    facts: &Facts,
    revision: &Revision,
    history: &History,
    incoming: &Release,
) -> Result<Option<Mark>, Need> {
    Ok(match &revision.stamp {
        _ if is_off(facts, incoming)? => None,
        // A record that is restored from a backup brings its own history.
        Some(restored) if !revision.status.is_pending() => Some(restored.mark()),
        _ => Some(Stamp::new(user.into(), origin(facts, revision, history, incoming, user)?).mark()),
    })
}

fn origin(
    facts: &Facts,
    revision: &Revision,
    history: &History,
    incoming: &Release,
    user: &str,
) -> Result<Origin, Need> {
    if revision.status == Status::PendingInstall {
        return Ok(Origin { by: Some(user.into()), at: Some(facts.now), chart: Some(incoming.chart.clone()) });
    }
    if let Some(origin) = history.origin() {
        return Ok(origin.clone());
    }
    let first = history
        .revisions()
        .last()
        .filter(|first| first.id.number == 1)
        .map(|first| facts.readable(&first.id))
        .transpose()?
        .flatten();
    Ok(Origin { by: None, at: incoming.first_deployed, chart: first.map(|first| first.chart.clone()) })
}

/// Whether `mode` is `off` for the release and for everything in it.
fn is_off(facts: &Facts, release: &Release) -> Result<bool, Need> {
    let namespace = facts.namespace(&release.id.namespace)?;
    let scope = Scope {
        namespace: &release.id.namespace,
        namespace_labels: namespace.and_then(labels),
        release: Some(&release.id.name),
        object: None,
    };
    if facts.policy.resolve(scope).mode != Mode::Off {
        return Ok(false);
    }
    for declared in release.objects() {
        let target = Target { id: declared.id.clone(), ..Target::default() };
        if guard(facts, &target, &[release], declared.json())?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}
