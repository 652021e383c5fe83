//! An owner that no other file knows of gets warnings, `deny`, keeps and `status`. It leaves no manifest,
//! only the claims of a server-side apply.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::world::*;
use crate::{
    decide::Reason,
    facts::{Facts, Lookup},
    field::{FieldManager, Json},
    marks::Mark,
    object::Declared,
    owner::{Marker, Owner, OwnersUpdate, Ownership, Profile, Schedule, Stored, Words},
    plan::Fate,
    request::{Change, Update},
};

const NAME: &str = "my-operator";
/// An edit takes a field out of the claims, and a hold puts the wrong value into them, so they are saved.
const SAVED: &str = "driftgate.io/declared";

const PROFILE: Profile = Profile {
    name: NAME,
    markers: &[Marker { label: "example.com/managed", annotation: None }],
    ties: &[],
    field_manager: FieldManager { usual_name: NAME, annotation: None },
    schedule: Schedule::Loop,
    words: Words {
        program: NAME,
        title: NAME,
        objects: "its objects",
        next_write: "its next reconcile",
        undoes: "it is reverted within ten minutes",
        leaves: "it stays",
        brings_back: "it is back within ten minutes",
        relabelling: None,
    },
};

#[derive(Debug)]
struct MyOperator;

impl Owner for MyOperator {
    fn profile(&self) -> &'static Profile {
        &PROFILE
    }

    fn owns<'a>(&'a self, stored: &Stored, _: &'a Facts) -> Result<Option<Ownership<'a>>, Lookup> {
        Ok(PROFILE.has_marker_on(stored.object).then(|| self.declaring(vec![declared_so_far(stored.object)])))
    }

    fn makes_update<'a>(&'a self, update: &Update, _: &'a Facts) -> Result<Option<OwnersUpdate<'a>>, Lookup> {
        if !PROFILE.has_marker_on(update.old) || update.change.field_manager != Some(NAME) {
            return Ok(None);
        }
        let ownership = self.declaring(vec![claimed(update.new), declared_so_far(update.old)]).incoming();
        Ok(Some(OwnersUpdate { ownership: Some(ownership), taken_over_by: None }))
    }

    fn makes_delete(&self, change: &Change, _: &Ownership, _: &Facts) -> bool {
        change.user.username == NAME
    }
}

impl MyOperator {
    fn declaring(&self, manifests: Vec<Value>) -> Ownership<'_> {
        let saved = Mark::annotation(SAVED, Some(manifests[0].to_string()));
        let declared = manifests.into_iter().map(|manifest| Arc::new(Declared::new(manifest, "shop").unwrap()));
        Ownership::new(self, declared.collect()).unwrap().with_mark(saved)
    }
}

fn declared_so_far(object: Json) -> Value {
    object.annotation(SAVED).map_or_else(|| claimed(object), |saved| serde_json::from_str(saved).unwrap())
}

/// The object, cut down to the fields that the operator claims.
fn claimed(object: Json) -> Value {
    let object = object.to_value();
    let managers = object["metadata"]["managedFields"].as_array().unwrap();
    let mut manifest = cut(&object, &managers.iter().find(|entry| entry["manager"] == NAME).unwrap()["fieldsV1"]);
    let name = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": object["metadata"]["name"]}});
    json_patch::merge(&mut manifest, &name);
    manifest
}

fn cut(value: &Value, claims: &Value) -> Value {
    match value {
        _ if *claims == json!({}) => value.clone(),
        Value::Array(items) => {
            let claimed = |item: &Value| Some(cut(item, claims.get(format!("k:{}", json!({"name": item["name"]})))?));
            items.iter().filter_map(claimed).collect()
        }
        Value::Object(map) => {
            let claimed = |(key, child): (&String, _)| Some((key.clone(), cut(child, claims.get(format!("f:{key}"))?)));
            map.iter().filter_map(claimed).collect::<Map<_, _>>().into()
        }
        scalar => scalar.clone(),
    }
}

fn world(policy: &str) -> World {
    let mut world = World::new(OPERATOR, policy);
    world.policy.owners.add(MyOperator);
    world
}

/// A forced apply of the operator's manifest, with this count.
fn reconcile(world: &mut World, replicas: u32) -> Outcome {
    let mut applied = World::new(OPERATOR, "").objects.remove(WEB).unwrap();
    applied["spec"]["replicas"] = replicas.into();
    world.update(WEB, Some(NAME), applied).passes_as(Reason::OwnersWrite)
}

fn image(world: &World) -> &Value {
    &world.objects[WEB]["spec"]["template"]["spec"]["containers"][0]["image"]
}

#[test]
fn without_it_nobody_owns_the_object() {
    World::new(OPERATOR, "mode: deny").run(SET_IMAGE).passes_as(Reason::Unowned);
}

#[test]
fn an_edit_is_warned_about_shown_by_status_and_audited_when_it_is_lost() {
    for (edit, path) in [(SET_IMAGE, IMAGE), (SCALE, "spec.replicas")] {
        let mut world = world("");
        world.run(edit).warns(path).says("is set by my-operator; it is reverted within ten minutes.");
        let status = world.status(WEB).remove(0);
        assert_eq!(
            (status.entry.path.to_string().as_str(), status.entry.by.as_str(), status.fate),
            (path, "alice", Fate::Reverted)
        );
        assert!(status.declared.is_some() && status.declared != status.live);

        reconcile(&mut world, 1).audits(&["reset"]);
        assert!(world.status(WEB).is_empty() && world.record(WEB).is_empty());
    }
    world("").run(ADD_ENV).warns("is not declared by my-operator; it stays.");
}

#[test]
fn deny_refuses_others_and_never_the_owner() {
    let mut world = world("mode: deny");
    world.run(SET_IMAGE).refuses("(web:1 -> web:2) is set by my-operator, and the policy denies this edit");
    world.delete(WEB).refuses("belongs to my-operator");
    reconcile(&mut world, 3).audits(&[]);
    world.user = NAME;
    world.delete(WEB).passes_as(Reason::OwnersWrite);
}

#[test]
fn a_keep_holds_while_the_owners_other_changes_land() {
    let mut world = world("mode: deny");
    world.annotate(WEB, &format!("keep={IMAGE}"));
    world.run(SET_IMAGE).warns("it is kept");
    for replicas in [2, 3] {
        reconcile(&mut world, replicas).audits(&["held"]);
        assert_eq!([image(&world), &world.objects[WEB]["spec"]["replicas"]], [&json!("web:2"), &json!(replicas)]);
        assert_eq!(world.status(WEB)[0].fate, Fate::Kept);
    }
}
