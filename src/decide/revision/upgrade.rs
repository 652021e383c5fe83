//! An upgrade or a rollback that is about to begin: the drift that it meets, and the frozen fields that it moves.

use std::collections::BTreeMap;

use super::{guard, marked, require_patch_right};
use crate::{
    decide::{
        Decision, Facts, Fate, Field, Guard, Live, Need, Target, Topic, Verdict, Voice, frozen, meeting::Meeting,
        overrides,
    },
    field::Json,
    marks::{DRIFTED, KEPT, Overrides, Record, UNFREEZE},
    owner::{
        Declared, ObjectId,
        helm::{History, Revision, Status},
        release::Release,
    },
    policy::{Frozen, OnUpgrade},
};

pub(super) struct Upgrade<'a> {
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
    pub fn new(
        facts: &'a Facts,
        revision: &Revision,
        record: Json,
        incoming: &'a Release,
        history: &History,
    ) -> Result<Self, Need> {
        let mut releases = vec![incoming];
        for earlier in history.declaring() {
            releases.extend(facts.readable(&earlier.id)?);
        }
        let deployed = match history.deployed() {
            Some(deployed) if revision.status == Status::PendingUpgrade => facts.readable(&deployed.id)?,
            _ => None,
        };
        Ok(Self {
            facts,
            number: revision.id.number,
            releases,
            deployed,
            unlocked: facts
                .namespace(&incoming.id.namespace)?
                .is_some_and(|namespace| Overrides::of(namespace).is_unlocked(facts.now)),
            marked: marked(facts, revision, incoming, &[DRIFTED, KEPT])?,
            // The label persists into later revisions, so it names the one that it is for.
            unfrozen: record.label(UNFREEZE) == Some(&revision.id.number.to_string()),
        })
    }

    pub fn judge(&self) -> Decision {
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
                    .and_then(|refused| refused.found.get(&declared.id).or(refused.found.get(&cluster_scoped)));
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
