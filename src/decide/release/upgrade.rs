//! An upgrade or a rollback that is about to begin: the drift that it meets, and the frozen fields that it moves.

use std::collections::BTreeMap;

use super::{
    frozen,
    objects::{guarded, marked, plan_upgrade},
};
use crate::{
    decide::{Amendment, Context, Field, RecordUpdate, Severity, Subject, Topic, Verdict, write::overrides},
    facts::Need,
    field::{Json, Path, Shape},
    marks::{DRIFTED, DriftRecord, KEPT, Overrides, UNFREEZE},
    object::{Declared, Live, ObjectId, Target},
    plan::{Fate, OwnedObject, Plan},
    policy::{Frozen, OnUpgrade},
    release::{History, Release, Revision, Status},
};

pub(super) struct Upgrade<'a> {
    context: Context<'a>,
    number: u32,
    /// The incoming revision, then those that count so far.
    releases: Vec<&'a Release>,
    /// The deployed revision, if this is an upgrade from one. Nothing else is ever refused.
    deployed: Option<&'a Release>,
    marked: BTreeMap<&'a ObjectId, &'a Live>,
    /// Whether the release's namespace has an unlock.
    is_unlocked: bool,
    /// Whether the record's `unfreeze` label names this revision.
    is_unfrozen: bool,
}

impl<'a> Upgrade<'a> {
    pub fn new(
        revision: &Revision,
        record: Json,
        incoming: &'a Release,
        history: &History,
        context: Context<'a>,
    ) -> Result<Self, Need> {
        let facts = context.facts;
        let mut releases = vec![incoming];
        for earlier in history.declaring() {
            releases.extend(facts.readable(&earlier.id)?);
        }
        let deployed = match history.deployed() {
            Some(deployed) if revision.status == Status::PendingUpgrade => facts.readable(&deployed.id)?,
            _ => None,
        };
        let namespace = facts.namespace(&incoming.id.namespace)?;
        Ok(Self {
            context,
            number: revision.id.number,
            releases,
            deployed,
            marked: marked(&[DRIFTED, KEPT], revision, incoming, context)?,
            is_unlocked: namespace.is_some_and(|namespace| Overrides::of(namespace).is_unlocked(facts.now)),
            // The label persists into later revisions, so it names the one that it is for.
            is_unfrozen: record.label(UNFREEZE) == Some(&revision.id.number.to_string()),
        })
    }

    pub fn judge(&self, verdict: &mut Verdict) -> Result<(), Need> {
        for live in self.marked.values() {
            if let Some(object) = guarded(&live.target, live.object.json(), &self.releases, self.context)? {
                self.prepare_marked(&object, verdict)?;
            }
        }
        for declared in self.deployed.iter().flat_map(|deployed| deployed.objects()) {
            self.check_unmarked(declared, verdict)?;
        }
        // An unlock has no label to list by, so the objects that stand in the way are read one by one.
        if verdict.refuses() && self.context.facts.refused.is_none() {
            let refusals = verdict.findings.iter().filter(|finding| finding.severity == Severity::Refuse);
            let mut objects: Vec<_> =
                refusals.filter_map(|refusal| self.deployed?.find(&refusal.subject.target.id).cloned()).collect();
            objects.dedup_by(|a, b| a.id == b.id);
            return Err(Need::Refused(objects));
        }
        Ok(())
    }

    /// Announces the plan for an object with drift or a keep, and clears the way for it.
    fn prepare_marked(&self, object: &OwnedObject, verdict: &mut Verdict) -> Result<(), Need> {
        let manifests = object.ownership.manifests();
        let overrides = overrides::after_owner(object.stored, manifests[0], &manifests[1..]);
        let (shape, record) = (object.target.id.shape(object.stored), DriftRecord::of(object.stored));
        let plan = plan_upgrade(object, &shape, &record, overrides, self.context.facts)?;
        let mut report = |severity, topic, fields: Vec<Field>| {
            if !fields.is_empty() {
                verdict.findings.push(Subject::of(object, overrides).finding(severity, topic, fields));
            }
        };
        if self.deployed.is_some() && object.settings.on_upgrade == OnUpgrade::Refuse {
            let unkept = plan.fields().filter(|field| field.fate != Fate::Kept).map(Field::as_met).collect();
            report(Severity::refusal(self.is_unlocked || object.is_unlocked(overrides)), Topic::BlocksUpgrade, unkept);
        }
        report(Severity::Warn, Topic::Plan, plan.fields().map(Field::as_met).collect());
        self.check_frozen(object, overrides, Some(&plan), verdict);
        if object.ownership.is_server_side()
            && let Some(unclaim) = unclaim(object, &shape, &record, &plan)
        {
            verdict.amendments.push((object.target.clone(), unclaim));
        }
        Ok(())
    }

    /// An object without marks is not read, unless it would be refused. It is taken to be as it is declared.
    fn check_unmarked(&self, deployed: &Declared, verdict: &mut Verdict) -> Result<(), Need> {
        if self.releases[0].find(&deployed.id).is_some_and(|next| next.json() == deployed.json()) {
            return Ok(());
        }
        // A manifest gives a namespace even to a cluster-scoped object.
        let ids = [deployed.id.clone(), ObjectId { namespace: String::new(), ..deployed.id.clone() }];
        if ids.iter().any(|id| self.marked.contains_key(id)) {
            return Ok(());
        }
        let target = Target::declared(deployed);
        let Some(object) = guarded(&target, deployed.json(), &self.releases, self.context)? else { return Ok(()) };
        let live = ids.iter().find_map(|id| self.context.facts.refused.as_ref()?.found.get(id));
        let overrides = Overrides::of(live.map_or(object.ownership.next().json(), |live| live.object.json()));
        self.check_frozen(&object, overrides, None, verdict);
        Ok(())
    }

    fn check_frozen(&self, object: &OwnedObject, overrides: Overrides, plan: Option<&Plan>, verdict: &mut Verdict) {
        let Some(deployed) = self.deployed else { return };
        let severity = match object.settings.frozen {
            Frozen::Off => return,
            Frozen::Warn => Severity::Warn,
            Frozen::Deny => Severity::refusal(self.is_unfrozen || self.is_unlocked || object.is_unlocked(overrides)),
        };
        for (field, cause) in frozen::moved_by_upgrade(object, deployed, overrides.keep(object.now), plan) {
            let topic = Topic::FrozenInUpgrade { cause, revision: self.number };
            verdict.findings.push(Subject::of(object, overrides).finding(severity, topic, vec![field]));
        }
    }
}

/// A server-side apply fails on a conflict before admission, so others' claims must go first.
fn unclaim(object: &OwnedObject, shape: &Shape, record: &DriftRecord, plan: &Plan) -> Option<Amendment> {
    let wanted = object.ownership.next().json();
    let mut paths = Vec::new();
    for field in plan.fields() {
        let is_in_the_way = match field.fate {
            Fate::Reset | Fate::Dropped => true,
            Fate::Kept if field.wanted.is_some() => true,
            Fate::Kept | Fate::Stays => shape.claims().is_inside_atomic(&field.path),
            _ => false,
        };
        paths.extend(is_in_the_way.then(|| field.path.clone()));
    }
    // The editor's claim on a value that the chart now adopts would fail the next change of it.
    let adopted =
        record.fields.iter().filter(|entry| !plan.has_drift_at(&entry.path) && entry.path.get(wanted).is_some());
    paths.extend(adopted.map(|entry| entry.path.clone()));
    // A user who widened the chart's own keep has a claim on that annotation.
    for key in Overrides::KEYS {
        if wanted.annotation(key).is_some_and(|declared| object.stored.annotation(key) != Some(declared)) {
            paths.push(Path::of(&["metadata", "annotations", key]));
        }
    }
    // What is recorded already need not be written, and on a Role that write would be refused.
    let mut note = plan.kept_entries();
    note.retain(|entry| record.find(&entry.path).is_none());
    let record = RecordUpdate::new(object, Vec::new(), note);
    (!paths.is_empty()).then_some(Amendment::Unclaim { paths, record })
}
