//! Setting keeps and unlocks, and whom a keep holds against.

use serde_json::json;

use super::world::*;
use crate::decide::Reason;

#[test]
fn a_keep_that_cannot_work_is_refused_with_the_reason() {
    let mut world = World::new(HELM_4, "");
    for (annotation, reason) in [
        ("keep=", "takes edits, all, or"),
        ("keep=replicas", "does not start at a top-level field"),
        ("keep=spec.ports[0]", "name a list item by key"),
        ("keep=spec.ports[name=http].targetPort", "the items of spec.ports are named by port and protocol"),
        ("keep-until=tomorrow", "must be an RFC 3339 time"),
        ("unlock-until=2999-01-01T00:00:00Z", "at most 24 hours"),
    ] {
        world.annotate("service/web", annotation).refuses(reason);
    }
    world.annotate("service/web", "keep=spec.typo").warns("spec.typo matches nothing");
}

#[test]
fn an_override_needs_the_right_only_where_the_policy_refuses_something() {
    for override_ in ["keep=all", "unlock-until=2027-01-02T01:00:00Z"] {
        let without_the_right = |policy| {
            let mut world = World::new(HELM_4, policy);
            world.has_rights = false;
            world.annotate(WEB, override_)
        };
        without_the_right("").passes_as(Reason::NoDrift).audits(&["overridden"]);
        for policy in ["mode: deny", "onUpgrade: refuse", "frozen: deny"] {
            without_the_right(policy).refuses("needs the verb use on overrides.driftgate.io");
        }
    }
}

#[test]
fn in_deny_a_keep_opens_only_its_paths_and_an_unlock_everything() {
    let mut world = World::new(HELM_4, "mode: deny");
    world.annotate(WEB, "keep=spec.replicas");
    world.run(SET_IMAGE).refuses(&format!("driftgate.io/keep='spec.replicas,{IMAGE}'"));
    world.run(SCALE).warns("it is kept.");

    let mut world = World::new(HELM_4, "mode: deny");
    world.annotate(WEB, "unlock-until=2027-01-02T01:00:00Z");
    world.run(SET_IMAGE).warns("only an unlock lets this edit through").audits(&["overridden"]);
    world.annotate(WEB, "unlock-until=2027-01-01T23:00:00Z");
    world.delete(WEB).refuses("denies this delete");
}

/// A write that puts the installed spec back. With no field manager given, only managedFields name the client.
fn restore(world: &mut World, recording: &str, client: &str, is_named: bool) -> Outcome {
    let mut new = world.objects[WEB].clone();
    new["spec"] = World::new(recording, "").objects[WEB]["spec"].clone();
    let claim = json!({"manager": client, "operation": "Update", "time": "2027-01-02T00:00:00Z", "fieldsV1": {}});
    new["metadata"]["managedFields"].as_array_mut().unwrap().push(claim);
    world.update(WEB, is_named.then_some(client), new)
}

#[test]
fn a_keep_holds_against_a_program_that_sends_no_field_manager_and_not_against_kubectl() {
    let mut world = World::new(HELM_4, "");
    world.annotate(WEB, "keep=edits");
    world.run(SET_IMAGE);
    restore(&mut world, HELM_4, "OpenAPI-Generator", false).warns("is kept at web:2");
    restore(&mut world, HELM_4, "kubectl", false).passes_as(Reason::NoDrift);
}

#[test]
fn a_keep_holds_against_helm_when_an_earlier_webhook_has_rewritten_its_value() {
    let mut world = World::new(HELM_4, "mode: deny");
    world.annotate(WEB, "keep=edits");
    world.run(SET_IMAGE);
    let mut mirrored = world.objects[WEB].clone();
    mirrored["spec"]["template"]["spec"]["containers"][0]["image"] = "mirror.example.com/web:1".into();
    world.update(WEB, Some("helm-controller"), mirrored).warns("is kept at web:2");
}

#[test]
fn an_allowed_program_may_undo_its_own_edit_after_an_upgrade_has_held_it() {
    let mut world = World::new(HELM_4, "allow: [{users: alice}]");
    world.annotate(WEB, "keep=edits");
    world.run("kubectl set image deployment/web app=web:3 --field-manager=updater").audits(&[]);
    world.begin_upgrade().warns("is kept at web:3");
    restore(&mut world, HELM_4, "another", true).warns("is kept at web:3");
    restore(&mut world, HELM_4, "updater", true).passes_as(Reason::NoDrift);
}

#[test]
fn a_keep_on_an_addon_holds_against_the_tool_that_applied_it_even_for_a_field_that_the_tool_claims() {
    let recording = &ADDON.replace("kubectl-client-side-apply", "argocd-controller");
    let mut world = World::new(recording, "");
    world.annotate(WEB, "keep=spec.replicas");
    // As after an earlier hold.
    world.objects.get_mut(WEB).unwrap()["spec"]["replicas"] = 5.into();
    restore(&mut world, recording, "argocd-controller", true).warns("is kept at 5");
}
