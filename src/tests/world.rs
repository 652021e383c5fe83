//! A cluster in memory, made of what `make record` saved from a real one.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    decide::{Context, Reason, decide},
    facts::{Facts, Lookup, Need, Parent, Reading},
    field::{Doc, Path},
    marks::{self, DriftRecord},
    object::{Live, Target},
    owner::Stored,
    plan::{self, DriftedField, OwnedObject},
    policy::Policy,
    release::{Driver, History, Release, Revision},
    render::{self, Answer, patch},
    request::{Change, Operation, User},
};

pub const HELM_3: &str = include_str!("recorded/helm3.jsonl");
pub const HELM_4: &str = include_str!("recorded/helm4.jsonl");
pub const ADDON: &str = include_str!("recorded/addon.jsonl");
pub const OPERATOR: &str = include_str!("recorded/operator.jsonl");

pub const WEB: &str = "deployment/web";
pub const IMAGE: &str = "spec.template.spec.containers[name=app].image";
pub const SET_IMAGE: &str = "kubectl set image deployment/web app=web:2";
pub const SCALE: &str = "kubectl scale deployment/web --replicas=5";
pub const ADD_ENV: &str = "kubectl set env deployment/web DEBUG=1";
const RECORD: &str = "secret/sh.helm.release.v1.web.v1";

#[derive(Deserialize)]
struct Snapshot {
    /// None for an object as it was installed.
    command: Option<String>,
    name: String,
    object: Value,
}

pub struct World {
    pub policy: Policy,
    pub user: &'static str,
    /// The answer to every access review.
    pub has_rights: bool,
    pub dry_run: bool,
    /// By `KIND/NAME`, all in the namespace `shop`.
    pub objects: BTreeMap<String, Value>,
    snapshots: Vec<Snapshot>,
}

/// The answer to one request.
pub struct Outcome {
    pub reason: Reason,
    pub is_refused: bool,
    /// The refusal or the warnings.
    pub text: String,
    /// The verdict of each audit record.
    pub audit: Vec<&'static str>,
}

impl World {
    pub fn new(recording: &str, policy: &str) -> Self {
        let snapshots: Vec<Snapshot> = recording.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let installed = snapshots.iter().filter(|snapshot| snapshot.command.is_none());
        Self {
            policy: Policy::parse(policy).unwrap(),
            user: "alice",
            has_rights: true,
            dry_run: false,
            objects: installed.map(|snapshot| (snapshot.name.clone(), snapshot.object.clone())).collect(),
            snapshots,
        }
    }

    /// Replays a recorded command. As in a real patch, the object keeps driftgate's marks.
    pub fn run(&mut self, command: &str) -> Outcome {
        let (name, mut new) = self.recorded(command);
        let stored = Doc::from(&self.objects[&name]);
        for (section, key) in marks::present(stored.json()) {
            new["metadata"][section][key] = self.objects[&name]["metadata"][section][key].clone();
        }
        let verb = command.split(' ').nth(1).unwrap();
        let named = command.split(' ').find_map(|word| word.strip_prefix("--field-manager="));
        match verb {
            "scale" => self.scale(&name, new),
            _ => self.update(&name, named.or(Some(&format!("kubectl-{verb}"))), new),
        }
    }

    /// The same while driftgate is not called.
    pub fn run_unseen(&mut self, command: &str) {
        let (name, new) = self.recorded(command);
        self.objects.insert(name, new);
    }

    fn recorded(&self, command: &str) -> (String, Value) {
        let snapshot = self.snapshots.iter().find(|snapshot| snapshot.command.as_deref() == Some(command));
        let snapshot = snapshot.unwrap_or_else(|| panic!("add it to tests/record.rs: {command}"));
        (snapshot.name.clone(), snapshot.object.clone())
    }

    /// Sets one of driftgate's annotations, given as `keep=all`.
    pub fn annotate(&mut self, name: &str, annotation: &str) -> Outcome {
        let (key, value) = annotation.split_once('=').unwrap();
        let mut new = self.objects[name].clone();
        new["metadata"]["annotations"][format!("{}{key}", marks::PREFIX)] = value.into();
        self.update(name, Some("kubectl-annotate"), new)
    }

    pub fn update(&mut self, name: &str, field_manager: Option<&str>, new: Value) -> Outcome {
        let (old, requested) = (Doc::from(&self.objects[name]), Doc::from(&new));
        let change = self.change(Operation::Update, &old);
        let change = Change { field_manager, new: Some(requested.json()), ..change };
        self.admit(&change, Some((name, new)))
    }

    /// `scaled` is the parent once the scale has committed.
    fn scale(&mut self, name: &str, scaled: Value) -> Outcome {
        let parent = Doc::from(&self.objects[name]);
        let scale = |object: &Value, claims: Value| {
            let count = object["spec"].get("replicas").or(object["spec"].get("size"));
            Doc::from(&json!({"metadata": {"managedFields": claims}, "spec": {"replicas": count}}))
        };
        let (old, new) = (scale(&self.objects[name], json!([])), scale(&scaled, json!([{"manager": "kubectl"}])));
        let change = self.change(Operation::Update, &parent);
        let change = Change { scale_of: Some(name), old: Some(old.json()), new: Some(new.json()), ..change };
        self.admit(&change, Some((name, scaled)))
    }

    pub fn delete(&mut self, name: &str) -> Outcome {
        let old = Doc::from(&self.objects[name]);
        self.admit(&self.change(Operation::Delete, &old), None)
    }

    /// Admits the record of an upgrade to the same chart.
    pub fn begin_upgrade(&mut self) -> Outcome {
        let mut record = self.objects[RECORD].clone();
        record["metadata"]["name"] = "sh.helm.release.v1.web.v2".into();
        record["metadata"]["labels"]["version"] = "2".into();
        record["metadata"]["labels"]["status"] = "pending-upgrade".into();
        let record = Doc::from(&record);
        let change = self.change(Operation::Create, &record);
        self.admit(&Change { old: None, new: Some(record.json()), field_manager: Some("helm"), ..change }, None)
    }

    pub fn status(&self, name: &str) -> Vec<DriftedField> {
        let (live, mut facts) = (self.live(name), self.facts());
        let (id, object) = (&live.target.id, live.object.json());
        loop {
            match self.policy.owners.owner_of(&Stored { id, object, record: &DriftRecord::of(object) }, &facts) {
                Ok(ownership) => {
                    let owned =
                        OwnedObject::new(&live.target, ownership.unwrap(), object, None, Some(&self.policy), facts.now);
                    return plan::status(&owned, false);
                }
                Err(lookup) => self.look_up(lookup, &mut facts),
            }
        }
    }

    /// The drift record as `PATH KIND AUTHOR` lines. The label must agree with it.
    pub fn record(&self, name: &str) -> Vec<String> {
        let object = Doc::from(&self.objects[name]);
        let entries = DriftRecord::of(object.json()).fields;
        assert_eq!(object.json().label(marks::DRIFTED).is_some(), !entries.is_empty());
        entries.iter().map(|entry| format!("{} {} {}", entry.path, entry.kind, entry.by)).collect()
    }

    fn live(&self, name: &str) -> Live {
        let object = Doc::from(&self.objects[name]);
        Live { target: target(&object), object }
    }

    fn change<'a>(&self, operation: Operation, old: &'a Doc) -> Change<'a> {
        Change {
            request_uid: "",
            operation,
            target: target(old),
            scale_of: None,
            user: User {
                username: self.user,
                groups: vec![if self.user == "bob" { "dev" } else { "ops" }],
                ..User::default()
            },
            field_manager: None,
            dry_run: self.dry_run,
            old: Some(old.json()),
            new: None,
        }
    }

    fn facts(&self) -> Facts {
        Facts::at("2027-01-02T00:00:00Z".parse::<Timestamp>().unwrap())
    }

    /// Decides as the webhook does. If the request passes, stores `written` and makes the amendments.
    fn admit(&mut self, change: &Change, written: Option<(&str, Value)>) -> Outcome {
        let mut facts = self.facts();
        let verdict = loop {
            match decide(change, Context { policy: &self.policy, home: "driftgate-system", facts: &facts }) {
                Ok(verdict) => break verdict,
                Err(need) => self.meet(need, change, &mut facts),
            }
        };
        let Answer { refusal, warnings, patch, audit } = render::answer(change, &verdict, facts.now);
        if refusal.is_none() && !self.dry_run {
            if let Some((name, mut object)) = written {
                json_patch::patch(&mut object, &patch).expect("every patch applies");
                self.objects.insert(name.into(), object);
            }
            for (target, amendment) in &verdict.amendments {
                let Some(object) =
                    self.objects.get_mut(&format!("{}/{}", target.id.kind.to_lowercase(), target.id.name))
                else {
                    continue;
                };
                let operations =
                    patch::amendment(amendment, Doc::from(&*object).json()).expect("the object is as expected");
                json_patch::patch(object, &operations).expect("every amendment applies");
            }
        }
        Outcome {
            reason: verdict.reason,
            is_refused: refusal.is_some(),
            text: refusal.map_or(warnings.join("\n"), |refusal| refusal.message),
            audit: audit.iter().map(|record| record.verdict.name()).collect(),
        }
    }

    fn meet(&self, need: Need, change: &Change, facts: &mut Facts) {
        let everything = || {
            let objects = self.objects.keys().map(|name| self.live(name));
            objects.map(|live| (live.target.id.clone(), live))
        };
        match need {
            Need::Lookup(lookup) => self.look_up(lookup, facts),
            Need::Busy(_) => facts.busy = Some(Vec::new()),
            Need::Incoming(_) => facts.incoming = Some(self.release()),
            Need::Access(access) => facts.rights.push((access, self.has_rights)),
            Need::Parent => {
                let live = self.live(change.scale_of.unwrap());
                let replicas = Path::of(&["spec", if live.target.id.is_built_in() { "replicas" } else { "size" }]);
                facts.parent = Some(Some(Parent { live, replicas }));
            }
            Need::Refused(_) => facts.refused = Some(Reading { found: everything().collect(), ..Reading::default() }),
            Need::Marked { labels, .. } => {
                let marked =
                    everything().filter(|(_, live)| labels.iter().any(|key| live.object.json().label(key).is_some()));
                facts.marked = Some(Reading { found: marked.collect(), ..Reading::default() });
            }
        }
    }

    fn look_up(&self, lookup: Lookup, facts: &mut Facts) {
        match lookup {
            Lookup::Fresh => facts.refresh(),
            Lookup::Namespace(name) => facts.namespaces.push((name, None)),
            Lookup::Release(id) => facts.releases.push((id, Ok(self.release()))),
            Lookup::Unreadable(_, error) => panic!("{error}"),
            Lookup::History(storage) => {
                let mut history = History::default();
                history.extend(
                    Revision::read(Driver::Secret, self.live(RECORD).object.json())
                        .filter(|found| found.id.storage == storage),
                );
                facts.histories.push((storage, Arc::new(history)));
            }
        }
    }

    fn release(&self) -> Arc<Release> {
        Arc::new(Release::decode(Driver::Secret, self.live(RECORD).object.json(), &[]).unwrap())
    }
}

fn target(object: &Doc) -> Target {
    let [api_version, kind] = ["apiVersion", "kind"].map(|key| object.json().text(&[key]).unwrap());
    Target::new(api_version, kind, object.json())
}

impl Outcome {
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text.contains(text), "expected {text:?} in: {}", self.text);
        self
    }

    #[track_caller]
    pub fn warns(self, text: &str) -> Self {
        assert!(!self.is_refused, "{}", self.text);
        self.says(text)
    }

    #[track_caller]
    pub fn refuses(self, text: &str) -> Self {
        assert!(self.is_refused, "not refused: {}", self.text);
        self.says(text)
    }

    #[track_caller]
    pub fn passes_as(self, reason: Reason) -> Self {
        assert_eq!((self.text.as_str(), self.reason), ("", reason));
        self
    }

    #[track_caller]
    pub fn audits(self, verdicts: &[&str]) -> Self {
        assert_eq!(self.audit, verdicts);
        self
    }
}
