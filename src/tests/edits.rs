//! What happens to an edit, in each mode and by each kind of editor.

use super::world::*;
use crate::{decide::Reason, plan::Allowance};

const OWNER: &str = "Helm release shop/web";
const STRICT: &str = "rules: [{name: strict, mode: deny, hint: Change it in the deploy repository.}]";

/// An edit, its undoing, its object, and the path and kind of its drift.
const EDITS: [[&str; 5]; 10] = [
    [SCALE, "kubectl scale deployment/web --replicas=1", WEB, "spec.replicas", "changed"],
    [SET_IMAGE, "kubectl set image deployment/web app=web:1", WEB, IMAGE, "changed"],
    [
        ADD_ENV,
        "kubectl set env deployment/web DEBUG-",
        WEB,
        "spec.template.spec.containers[name=app].env[name=DEBUG]",
        "added",
    ],
    [
        r#"kubectl patch configmap/web -p '{"data":{"size":null}}'"#,
        r#"kubectl patch configmap/web -p '{"data":{"size":"small"}}'"#,
        "configmap/web",
        "data.size",
        "removed",
    ],
    [
        r#"kubectl patch widget/web --type=json -p '[{"op":"replace","path":"/spec/parts/1/weight","value":3}]'"#,
        r#"kubectl patch widget/web --type=json -p '[{"op":"replace","path":"/spec/parts/1/weight","value":2}]'"#,
        "widget/web",
        "spec.parts[id=b].weight",
        "changed",
    ],
    [
        "kubectl scale widget/web --replicas=3",
        "kubectl scale widget/web --replicas=1",
        "widget/web",
        "spec.size",
        "changed",
    ],
    [
        "kubectl annotate service/web meta.helm.sh/release-name-",
        "kubectl annotate service/web meta.helm.sh/release-name=web",
        "service/web",
        r#"metadata.annotations["meta.helm.sh/release-name"]"#,
        "removed",
    ],
    [
        "kubectl label service/web app.kubernetes.io/managed-by-",
        "kubectl label service/web app.kubernetes.io/managed-by=Helm",
        "service/web",
        r#"metadata.labels["app.kubernetes.io/managed-by"]"#,
        "removed",
    ],
    [
        r#"kubectl patch configmap/web --field-manager=helm -p '{"data":{"color":"red"}}'"#,
        r#"kubectl patch configmap/web -p '{"data":{"color":"blue"}}'"#,
        "configmap/web",
        "data.color",
        "changed",
    ],
    [
        r#"kubectl patch deployment/web -p '{"spec":{"revisionHistoryLimit":2}}'"#,
        r#"kubectl patch deployment/web -p '{"spec":{"revisionHistoryLimit":10}}'"#,
        WEB,
        "spec.revisionHistoryLimit",
        "added",
    ],
];

/// Each edit, on a new install by each Helm.
fn each_edit(policy: &str) -> impl Iterator<Item = (World, [&'static str; 5])> {
    [HELM_3, HELM_4].into_iter().flat_map(move |helm| EDITS.map(|edit| (World::new(helm, policy), edit)))
}

#[test]
fn in_warn_each_edit_is_warned_about_and_recorded_until_it_is_undone() {
    for (mut world, [edit, undo, object, path, kind]) in each_edit("") {
        world.run(edit).warns(&format!("driftgate: {path}")).says(OWNER).audits(&["warned"]);
        assert_eq!(world.record(object), [format!("{path} {kind} alice")]);
        world.run(undo).passes_as(Reason::NoDrift).audits(&[]);
        assert_eq!(world.record(object), [""; 0]);
    }
}

#[test]
fn in_annotate_each_edit_is_recorded_in_silence() {
    for (mut world, [edit, undo, object, path, kind]) in each_edit("mode: annotate") {
        world.user = "bob";
        world.run(edit).passes_as(Reason::Drift).audits(&["recorded"]);
        assert_eq!(world.record(object), [format!("{path} {kind} bob")]);
        world.run(undo).passes_as(Reason::NoDrift).audits(&[]);
        assert_eq!(world.record(object), [""; 0]);
    }
    World::new(ADDON, "mode: annotate").run(SCALE).passes_as(Reason::Drift).audits(&["recorded"]);
}

#[test]
fn in_deny_each_edit_is_refused() {
    for (mut world, [edit, _, object, path, _]) in each_edit(STRICT) {
        let refusal = world.run(edit).refuses(&format!("driftgate: {path}")).audits(&["denied"]);
        refusal.says("policy rule strict denies this edit").says("Change it in the deploy repository.");
        assert_eq!(world.record(object), [""; 0]);
    }
}

#[test]
fn in_deny_each_edit_may_be_undone() {
    for (mut world, [edit, undo, object, ..]) in each_edit("") {
        world.run(edit);
        world.policy = World::new(ADDON, STRICT).policy;
        world.run(undo).passes_as(Reason::NoDrift);
        assert_eq!(world.record(object), [""; 0]);
    }
}

#[test]
fn off_does_nothing_at_all() {
    for (mut world, [edit, _, object, ..]) in each_edit("mode: off") {
        world.run(edit).passes_as(Reason::ModeOff).audits(&[]);
        assert!(!world.objects[object].to_string().contains("driftgate.io"));
    }
}

#[test]
fn a_delete_follows_the_mode() {
    for helm in [HELM_3, HELM_4] {
        let delete = |policy| World::new(helm, policy).delete("service/web");
        let warning = format!("service/web belongs to {OWNER}; the next helm upgrade brings it back.");
        delete("").warns(&warning).audits(&["warned"]);
        delete("mode: annotate").passes_as(Reason::Drift).audits(&["recorded"]);
        delete("mode: deny").refuses("denies this delete").audits(&["denied"]);
        delete("mode: off").passes_as(Reason::ModeOff).audits(&[]);
        delete("{mode: deny, allow: [{users: alice}]}").passes_as(Reason::Allowed(Allowance::Policy));
    }
}

#[test]
fn a_write_that_passes_in_deny_has_its_reason() {
    let (stranger, own) = ("system:serviceaccount:shop:operator", "system:serviceaccount:shop:web");
    let by_a_program = "kubectl set image deployment/web app=web:3 --field-manager=updater";
    let addition = "kubectl annotate service/web example.com/seen=yes --field-manager=operator";
    let finalizer = r#"kubectl patch configmap/web -p '{"metadata":{"finalizers":["example.com/hold"]}}'"#;
    for (user, dry_run, command, reason) in [
        ("bob", false, SET_IMAGE, Reason::Allowed(Allowance::Policy)),
        (own, false, ADD_ENV, Reason::Allowed(Allowance::OwnAccount)),
        (stranger, false, addition, Reason::Allowed(Allowance::ControllersAddition)),
        ("alice", true, by_a_program, Reason::Allowed(Allowance::Preview)),
        ("alice", false, "kubectl rollout restart deployment/web", Reason::NoDrift),
        ("alice", false, finalizer, Reason::Bookkeeping),
    ] {
        let mut world = World::new(HELM_4, &format!("{{mode: deny, allow: [{{groups: dev, paths: '{IMAGE}'}}]}}"));
        (world.user, world.dry_run) = (user, dry_run);
        world.run(command).passes_as(reason).audits(&[]);
        assert!(world.objects.keys().all(|name| world.record(name).is_empty()), "{command}");
    }
}

#[test]
fn allow_exempts_only_its_users_and_paths() {
    let policy = "{mode: deny, allow: [{groups: [dev], paths: ['spec.template.spec.containers[*].image']}]}";
    let mut world = World::new(HELM_4, policy);
    world.run(SET_IMAGE).refuses("denies this edit");
    world.user = "bob";
    world.run(ADD_ENV).refuses("denies this edit");
    world.delete(WEB).refuses("denies this delete");
    world.run(SET_IMAGE).passes_as(Reason::Allowed(Allowance::Policy));
    assert_eq!(world.record(WEB), [""; 0]);
}

#[test]
fn a_rule_picks_its_owner() {
    for (owner, denies_helm) in [("helm", true), ("Addon", false)] {
        let policy = format!("rules: [{{match: {{owners: {owner}}}, mode: deny}}]");
        let refused = [HELM_4, ADDON]
            .map(|recording| World::new(recording, &policy).run(SET_IMAGE).text.contains("denies this edit"));
        assert_eq!(refused, [denies_helm, !denies_helm]);
    }
}

#[test]
fn with_no_addon_manager_known_whoever_applies_or_deletes_the_manifest_is_not_refused() {
    let apply = |field_manager| {
        let mut world = World::new(ADDON, STRICT);
        let applied = world.objects[WEB].to_string().replace("web:1", "web:2");
        world.update(WEB, Some(field_manager), serde_json::from_str(&applied).unwrap())
    };
    for field_manager in ["kubectl-client-side-apply", "argocd-controller"] {
        apply(field_manager).passes_as(Reason::OwnersWrite);
    }
    // This too rewrites the last-applied annotation, but from the live object.
    apply("kubectl-replace").refuses("denies this edit");
    World::new(ADDON, STRICT)
        .delete(WEB)
        .warns("no addon manager is known")
        .says("Change it in the deploy repository.");
}
