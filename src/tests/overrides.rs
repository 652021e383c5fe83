//! Setting keeps and unlocks.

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
