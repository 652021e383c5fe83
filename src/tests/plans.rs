//! The warning, `status` and the upgrade tell of the same fate.

use super::world::*;
use crate::{
    owner::{Owner, OwnerRef},
    plan::{
        Fate::{self, *},
        FateReason as Why,
    },
    render::fate_phrase,
};

const WIDGET: &str = "kubectl scale widget/web --replicas=3";
const SECRET: &str = r#"kubectl patch secret/web -p '{"stringData":{"note":"by hand"}}'"#;
const NODE_PORT: &str = r#"kubectl patch service/web -p '{"spec":{"type":"NodePort"}}'"#;
const SELECTOR: &str = r#"kubectl patch service/web -p '{"spec":{"selector":{"track":"a"}}}'"#;
const REMOVE_KEY: &str = r#"kubectl patch configmap/web -p '{"data":{"size":null}}'"#;
const BY_A_PROGRAM: &str = "kubectl set image deployment/web app=web:3 --field-manager=updater";

/// The policy and the edit; its fate on Helm 3 and on Helm 4, and the reason on Helm 4.
const CASES: &[(&str, &str, [Fate; 2], Why)] = &[
    ("", SET_IMAGE, [Reset, Reset], Why::OnUpgrade),
    ("", SCALE, [Reset, Reset], Why::OnUpgrade),
    ("", REMOVE_KEY, [Reset, Reset], Why::OnUpgrade),
    ("", ADD_ENV, [Stays, Stays], Why::NotDeclared),
    ("", SELECTOR, [Stays, Stays], Why::NotDeclared),
    ("", WIDGET, [Ignored, Conflicts], Why::MayCostData),
    ("", SECRET, [Overwritten, Overwritten], Why::Secret),
    ("", NODE_PORT, [Overwritten, Conflicts], Why::Frozen),
    ("frozen: off", NODE_PORT, [Reset, Reset], Why::OnUpgrade),
    ("frozen: deny", NODE_PORT, [RefusesUpgrade, RefusesUpgrade], Why::Frozen),
    ("onUpgrade: reset-all", WIDGET, [Reset, Reset], Why::OnUpgrade),
    ("onUpgrade: leave", SCALE, [Overwritten, Conflicts], Why::OnUpgrade),
    ("onUpgrade: leave", REMOVE_KEY, [Overwritten, Overwritten], Why::OnUpgrade),
    ("onUpgrade: leave", ADD_ENV, [Stays, Stays], Why::NotDeclared),
    ("onUpgrade: leave", SELECTOR, [Stays, Conflicts], Why::OnUpgrade),
    ("onUpgrade: refuse", SET_IMAGE, [RefusesUpgrade, RefusesUpgrade], Why::OnUpgrade),
    ("onUpgrade: refuse", ADD_ENV, [RefusesUpgrade, RefusesUpgrade], Why::OnUpgrade),
];

fn object_of(command: &str) -> &str {
    command.split(' ').find(|word| word.contains('/')).unwrap()
}

/// Checks `status` and the upgrade against the fate of the one edit that was made. Returns the reason.
#[track_caller]
fn agrees(world: &mut World, edit: &str, fate: Fate) -> Why {
    let status = world.status(object_of(edit));
    assert_eq!(status.iter().map(|field| field.fate).collect::<Vec<_>>(), [fate], "{edit}");
    let upgrade = world.begin_upgrade().says(&status[0].entry.path.to_string());
    match fate {
        RefusesUpgrade => upgrade.refuses("driftgate: "),
        Kept => upgrade.warns("is kept"),
        Reset => upgrade.warns(", is reset."),
        Stays => upgrade.warns("is not in the chart, and stays"),
        Overwritten => upgrade.warns("is reset by Helm"),
        Conflicts => upgrade.warns("makes Helm fail on a conflict"),
        _ => upgrade.warns("is not reset by driftgate"),
    };
    status[0].reason
}

#[test]
fn the_warning_status_and_the_upgrade_agree() {
    for &(policy, edit, fates, reason) in CASES {
        for (helm, fate) in [HELM_3, HELM_4].into_iter().zip(fates) {
            let mut world = World::new(helm, policy);
            let owner = OwnerRef { profile: world.policy.owners.helm.profile(), release: None };
            world.run(edit).warns(&fate_phrase(fate, &owner));
            let found = agrees(&mut world, edit, fate);
            assert!(helm == HELM_3 || found == reason, "{policy}, {edit}: {found:?}");
        }
    }
}

#[test]
fn a_keep_outranks_every_setting() {
    for &(policy, edit, ..) in CASES {
        for helm in [HELM_3, HELM_4] {
            let mut world = World::new(helm, policy);
            world.annotate(object_of(edit), "keep=edits");
            world.run(edit).warns("it is kept");
            assert_eq!(agrees(&mut world, edit, Kept), Why::Keep);
        }
    }
}

#[test]
fn only_what_a_person_was_seen_to_do_is_reset() {
    for (helm, fate) in [(HELM_3, Overwritten), (HELM_4, Conflicts)] {
        let mut world = World::new(helm, "");
        world.user = "system:serviceaccount:shop:updater";
        world.run(BY_A_PROGRAM);
        assert_eq!(agrees(&mut world, BY_A_PROGRAM, fate), Why::ByController);

        world.run_unseen(SET_IMAGE);
        let found = world.status(WEB).remove(0);
        assert_eq!((found.entry.by.as_str(), found.fate, found.reason), ("kubectl-set", fate, Why::Unseen));
    }
}

#[test]
fn where_driftgate_is_off_a_keep_holds_nothing() {
    let mut world = World::new(HELM_4, "mode: off");
    world.annotate(WEB, "keep=all");
    world.run(SET_IMAGE);
    let found = world.status(WEB).remove(0);
    assert_eq!((found.fate, found.reason), (Conflicts, Why::Unguarded));
}

#[test]
fn a_custom_resource_is_reset_only_for_a_user_who_may_patch_it() {
    for (helm, outcome) in [(HELM_3, "is not reset by driftgate"), (HELM_4, "makes Helm fail on a conflict")] {
        let mut world = World::new(helm, "onUpgrade: reset-all");
        world.run(WIDGET);
        world.has_rights = false;
        world.begin_upgrade().warns(outcome).audits(&[]);
    }
}

#[test]
fn only_a_server_side_upgrade_takes_the_editors_claim_away() {
    for (helm, claim_stays) in [(HELM_3, true), (HELM_4, false)] {
        let mut world = World::new(helm, "");
        world.run(SET_IMAGE);
        world.begin_upgrade().audits(&["reset"]);
        assert_eq!(world.objects[WEB]["metadata"]["managedFields"].to_string().contains("kubectl-set"), claim_stays);
    }
}

#[test]
fn an_addon_is_reverted_whatever_on_upgrade_says() {
    for policy in ["", "onUpgrade: leave", "onUpgrade: refuse"] {
        for (edit, fate, phrase) in [(SET_IMAGE, Reverted, "its next pass reverts it"), (ADD_ENV, Stays, "it stays.")] {
            let mut world = World::new(ADDON, policy);
            world.run(edit).warns(phrase);
            assert_eq!(world.status(WEB)[0].fate, fate);
        }
    }
}
