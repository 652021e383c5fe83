//! A write to a release record. Helm stores a new revision before it touches any object, and marks
//! it deployed after the last, so these two writes frame an upgrade.

use std::collections::BTreeMap;

use super::{
    Access, Amendment, Change, Decision, Facts, Fate, Field, Guard, Live, Need, Ownership, Target, Topic, Verdict,
    Voice, drift, frozen, guard::labels, overrides, upgrade::Meeting,
};
use crate::{
    field::Json,
    marks::{DRIFTED, KEEP, KEPT, Origin, Overrides, Record, Stamp, UNFREEZE},
    owner::{
        Declared, ObjectId,
        helm::{History, ReleaseId, Revision, Status},
        release::Release,
    },
    policy::{Frozen, Mode, OnUpgrade, Scope},
};

pub(super) fn decide(change: &Change, facts: &Facts, revision: &Revision, old: Option<Json>, new: Json) -> Decision {
    let was_pending = |old| {
        Revision::read(revision.id.driver, old)
            .is_some_and(|old| matches!(old.status, Status::PendingUpgrade | Status::PendingRollback))
    };
    match old {
        Some(old) if revision.status != Status::Deployed || !was_pending(old) => Ok(Verdict::preserving(change)),
        _ if !facts.fresh => Err(Need::Fresh),
        Some(_) => Ok(Verdict { marks: Verdict::preserving(change).marks, ..settle(change, facts, revision)? }),
        None => begin(
            change,
            facts,
            revision,
            new,
            facts.incoming.as_deref().ok_or_else(|| Need::Incoming(revision.id.clone()))?,
        ),
    }
}

fn begin(change: &Change, facts: &Facts, revision: &Revision, record: Json, incoming: &Release) -> Decision {
    let history = facts.history(&revision.id.storage)?;
    let mut verdict = match revision.status {
        Status::PendingUpgrade | Status::PendingRollback => {
            Upgrade::new(facts, revision, record, incoming, history)?.judge()?
        }
        _ => Verdict::default(),
    };
    if !is_off(facts, incoming)? {
        let user = &change.user.username;
        let stamp = match &revision.stamp {
            // A record that is restored from a backup brings its own history.
            Some(restored) if !revision.status.is_pending() => restored.clone(),
            _ => Stamp::new(user.clone(), origin(facts, revision, history, incoming, user)?),
        };
        verdict.marks.push(stamp.mark());
    }
    Ok(verdict)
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
        .map(|first| facts.release(&first.id))
        .transpose()?;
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

fn guard<'a>(
    facts: &'a Facts,
    target: &'a Target,
    releases: &[&'a Release],
    stored: Json<'a>,
) -> Result<Option<Guard<'a>>, Need> {
    let guard = Ownership::helm(releases.to_vec(), &target.id)
        .map(|ownership| Guard::in_cluster(target, ownership, stored, facts))
        .transpose()?;
    Ok(guard.flatten().filter(|guard| guard.settings.mode != Mode::Off))
}

/// The marked objects that really belong to the release. Its record may be a tenant's forgery that
/// lists anything, so the stored objects must name the release, and its records must count for them.
fn marked<'a>(
    facts: &'a Facts,
    revision: &Revision,
    release: &Release,
    marks: &'static [&'static str],
) -> Result<BTreeMap<&'a ObjectId, &'a Live>, Need> {
    let kinds = || {
        release
            .objects()
            .map(|object| (object.api_version().into(), object.id.kind.clone(), object.id.namespace.clone()))
            .collect()
    };
    let belongs = |live: &Live| {
        let stored = live.object.json();
        let claimed = ReleaseId::claimed(stored, &Record::of(stored)).filter(|claimed| *claimed == release.id);
        claimed.is_some_and(|claimed| claimed.storages(stored, facts.policy).contains(&revision.id.storage))
    };
    // A keep that the chart declares has no label until the first write that driftgate sees.
    let declaring_keeps =
        || release.objects().filter(|object| object.json().annotation(KEEP).is_some()).cloned().collect();
    let marked =
        facts.marked.as_ref().ok_or_else(|| Need::Marked { kinds: kinds(), labels: marks, also: declaring_keeps() })?;
    Ok(marked
        .iter()
        .filter(|(_, live)| belongs(live))
        .filter_map(|(id, live)| release.find(id).map(|_| (id, live)))
        .collect())
}

/// An upgrade or a rollback that is about to begin.
struct Upgrade<'a> {
    facts: &'a Facts<'a>,
    number: u32,
    /// The incoming revision, then those that count so far.
    releases: Vec<&'a Release>,
    /// The deployed revision, if this is an upgrade from one. Nothing else is ever refused.
    deployed: Option<&'a Release>,
    marked: BTreeMap<&'a ObjectId, &'a Live>,
    unlocked: bool,
    unfrozen: bool,
}

impl<'a> Upgrade<'a> {
    fn new(
        facts: &'a Facts,
        revision: &Revision,
        record: Json,
        incoming: &'a Release,
        history: &History,
    ) -> Result<Self, Need> {
        let earlier = history.declaring().map(|revision| facts.release(&revision.id));
        let deployed = history.deployed().filter(|_| revision.status == Status::PendingUpgrade);
        Ok(Self {
            facts,
            number: revision.id.number,
            releases: [Ok(incoming)].into_iter().chain(earlier).collect::<Result<_, _>>()?,
            deployed: deployed.map(|deployed| facts.release(&deployed.id)).transpose()?,
            unlocked: facts
                .namespace(&incoming.id.namespace)?
                .is_some_and(|namespace| Overrides::of(namespace).is_unlocked(facts.now)),
            marked: marked(facts, revision, incoming, &[DRIFTED, KEPT])?,
            // The label persists into later revisions, so it names the one that it is for.
            unfrozen: record.label(UNFREEZE) == Some(&revision.id.number.to_string()),
        })
    }

    fn judge(&self) -> Decision {
        let mut verdict = Verdict::default();
        for live in self.marked.values() {
            if let Some(guard) = guard(self.facts, &live.target, &self.releases, live.object.json())? {
                self.meet(&guard, &mut verdict)?;
            }
        }
        let unchanged = |declared: &Declared| {
            self.releases[0].find(&declared.id).is_some_and(|next| next.json() == declared.json())
        };
        for declared in
            self.deployed.iter().flat_map(|deployed| deployed.objects()).filter(|declared| !unchanged(declared))
        {
            let cluster_scoped = ObjectId { namespace: String::new(), ..declared.id.clone() };
            let target =
                Target { id: declared.id.clone(), api_version: declared.api_version().into(), uid: String::new() };
            let is_marked = self.marked.contains_key(&declared.id) || self.marked.contains_key(&cluster_scoped);
            if let Some(guard) = guard(self.facts, &target, &self.releases, declared.json())?.filter(|_| !is_marked) {
                let live = self
                    .facts
                    .refused
                    .as_ref()
                    .and_then(|refused| refused.get(&declared.id).or(refused.get(&cluster_scoped)));
                self.freeze(
                    &guard,
                    Overrides::of(live.map_or(guard.ownership.declared[0].json(), |live| live.object.json())),
                    &[],
                    &mut verdict,
                );
            }
        }
        // An unlock has no label to list by, so the objects that stand in the way are read one by one.
        if verdict.refuses() && self.facts.refused.is_none() {
            let refused = verdict
                .findings
                .iter()
                .filter(|finding| finding.voice == Voice::Refuse)
                .map(|finding| &finding.subject.target);
            return Err(Need::Refused(
                refused
                    .filter_map(|target| Some((&target.id, self.deployed?.find(&target.id)?.clone())))
                    .collect::<BTreeMap<_, _>>()
                    .into_values()
                    .collect(),
            ));
        }
        Ok(verdict)
    }

    fn meet(&self, guard: &Guard, verdict: &mut Verdict) -> Result<(), Need> {
        let manifests = guard.ownership.manifests();
        let overrides = overrides::after_owner(guard.stored, manifests[0], &manifests[1..]);
        let shape = guard.target.id.shape(guard.stored);
        let mut meeting = Meeting::new(guard, &shape, &Record::of(guard.stored), overrides, false);
        require_patch_right(self.facts, guard, &mut meeting)?;

        let unsettled = meeting.fields_where(|field| field.fate != Some(Fate::Kept));
        let refuses =
            self.deployed.is_some() && guard.settings.on_upgrade == OnUpgrade::Refuse && !unsettled.is_empty();
        if refuses {
            verdict.findings.push(guard.finding(
                overrides,
                Voice::refusal(self.unlocked || guard.is_unlocked(overrides)),
                Topic::Unsettled,
                unsettled,
            ));
        }
        if !meeting.fields.is_empty() {
            verdict.findings.push(guard.finding(overrides, Voice::Warn, Topic::Met, meeting.fields.clone()));
        }
        self.freeze(guard, overrides, &meeting.fields, verdict);
        verdict.amendments.extend(meeting.unclaiming(guard, &shape));
        Ok(())
    }

    fn freeze(&self, guard: &Guard, overrides: Overrides, met: &[Field], verdict: &mut Verdict) {
        let Some(deployed) = self.deployed else { return };
        let voice = match guard.settings.frozen {
            Frozen::Off => return,
            Frozen::Warn => Voice::Warn,
            Frozen::Deny => Voice::refusal(self.unfrozen || self.unlocked || guard.is_unlocked(overrides)),
        };
        for (field, cause) in frozen::in_upgrade(guard, deployed, overrides.keep(guard.now).as_ref(), met) {
            verdict.findings.push(guard.finding(
                overrides,
                voice,
                Topic::Frozen { cause, revision: Some(self.number) },
                vec![field],
            ));
        }
    }
}

/// A client-side Helm skips a custom resource whose manifest is unchanged, so resetting it takes a
/// write by driftgate. That is made only for a user who could make it.
fn require_patch_right(facts: &Facts, guard: &Guard, meeting: &mut Meeting) -> Result<(), Need> {
    let target = guard.target;
    for field in meeting.fields.iter_mut().filter(|field| field.fate == Some(Fate::Reset) && !target.id.is_built_in()) {
        if !facts.may(&Access::Patch { id: target.id.clone(), api_version: target.api_version.clone() })? {
            field.fate = Some(if guard.is_server_side() { Fate::Conflicts } else { Fate::Ignored });
        }
    }
    Ok(())
}

/// Finishes for the objects that Helm sent no request for: their resets and their records.
/// Values come from the stored record, never from the request, which nothing authenticates.
fn settle(change: &Change, facts: &Facts, revision: &Revision) -> Decision {
    let mut verdict = Verdict::default();
    let history = facts.history(&revision.id.storage)?;
    let Some(stored) = history.newest().filter(|_| history.is_in_flight_by(&change.user.username, facts.now)) else {
        return Ok(verdict);
    };
    let release = facts.release(&stored.id)?;
    for live in marked(facts, revision, release, &[DRIFTED])?.into_values() {
        let stored = live.object.json();
        let Some(guard) = guard(facts, &live.target, &[release], stored)? else { continue };
        let (record, overrides) = (Record::of(stored), Overrides::of(stored));
        let mut meeting = Meeting::new(&guard, &live.target.id.shape(stored), &record, overrides, false);
        require_patch_right(facts, &guard, &mut meeting)?;
        let resets = meeting.fields_where(|field| field.fate == Some(Fate::Reset) && !live.target.id.is_built_in());

        let gone =
            record.fields.iter().filter(|entry| drift::remains(entry, stored, &guard.ownership.manifests()).is_none());
        let forget: Vec<_> =
            gone.map(|entry| &entry.path).chain(resets.iter().map(|field| &field.path)).cloned().collect();
        if !forget.is_empty() {
            let expects = resets.iter().map(|field| (field.path.clone(), field.before.clone())).collect();
            verdict.amendments.push(Amendment {
                expects,
                reset_to: Some(guard.ownership.declared[0].clone()),
                forget,
                ..guard.amendment()
            });
        }
        if !resets.is_empty() {
            verdict.findings.push(guard.finding(overrides, Voice::Quiet, Topic::Met, resets));
        }
    }
    Ok(verdict)
}
