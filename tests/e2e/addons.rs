//! The addon manager as an owner.

use std::sync::{Mutex, MutexGuard};

use sandbox::{Helm, Output, eventually};
use serde_json::json;

use crate::fixture::{self, Shop};

const RECONCILE: &str = "addonmanager.kubernetes.io/mode: Reconcile";
const REVERTS: &str = "its next pass reverts it";

/// A folder of addons. A pass prunes cluster-wide kinds too, so only one test has one at a time.
struct Addons {
    shop: Shop,
    _turn: MutexGuard<'static, ()>,
}

impl Addons {
    fn new(labels: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let addons = Self {
            _turn: TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner()),
            shop: Shop::empty(Helm::V4, labels),
        };
        addons.deployment("dns:1", 1);
        addons
    }

    fn add(&self, name: &str, kind: &str, label: &str, rest: &str) {
        let (kind, api_version) = kind.split_once(' ').unwrap_or((kind, "v1"));
        let manifest = format!(
            "apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n  labels: {{{label}}}\n{rest}\n"
        );
        self.shop.write(&format!("addons/{name}.yaml"), &manifest);
    }

    fn deployment(&self, image: &str, replicas: u32) {
        self.add("web", "Deployment apps/v1", RECONCILE, &format!("spec:\n  replicas: {replicas}\n{}", pods(image)));
    }

    fn pass(&self) -> Output {
        self.shop.addon_pass("addons").ok()
    }
}

fn pods(image: &str) -> String {
    format!(
        "  selector: {{matchLabels: {{app: dns}}}}\n  template: {{metadata: {{labels: {{app: dns}}}}, spec: {{containers: [{{name: app, image: '{image}'}}]}}}}"
    )
}

/// Each edit, with the object and field that it changes.
fn every_kind(addons: &Addons) -> Vec<(String, String, &'static str)> {
    let role = format!("{}-addon", addons.shop.namespace);
    addons.add("agent", "DaemonSet apps/v1", RECONCILE, &format!("spec:\n{}", pods("agent:1").replace("dns", "agent")));
    addons.add("bare", "Pod", RECONCILE, "spec: {containers: [{name: app, image: 'bare:1'}]}");
    addons.add("legacy", "ConfigMap", "kubernetes.io/cluster-service: 'true'", "data: {a: b}");
    addons.add(
        &role,
        "ClusterRole rbac.authorization.k8s.io/v1",
        RECONCILE,
        "rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]",
    );
    eventually("pods can be created", || addons.shop.run("kubectl get serviceaccount default").code == 0);
    addons.pass().silent();
    let image = |object: &str, pointer| (format!("kubectl set image {object} app=new:2"), object.into(), pointer);
    vec![
        image("deployment/web", "/spec/template/spec/containers/0/image"),
        image("daemonset/agent", "/spec/template/spec/containers/0/image"),
        image("pod/bare", "/spec/containers/0/image"),
        ("kubectl scale deployment/web --replicas=3".into(), "deployment/web".into(), "/spec/replicas"),
        (r#"kubectl patch configmap/legacy -p '{"data":{"a":null}}'"#.into(), "configmap/legacy".into(), "/data"),
        (
            format!(
                r#"kubectl patch clusterrole/{role} --type=json -p '[{{"op":"add","path":"/rules/0/verbs/-","value":"list"}}]'"#
            ),
            format!("clusterrole/{role}"),
            "/rules",
        ),
    ]
}

#[test]
fn an_edit_to_any_kind_is_warned_about_recorded_and_reverted() {
    let addons = Addons::new("");
    let shop = &addons.shop;
    for (edit, object, pointer) in every_kind(&addons) {
        let declared = shop.field(&object, pointer);
        shop.run(&edit).ok().says("is set by the addon manager").says(REVERTS);
        eventually("the edit is recorded", || shop.record(&object).len() == 1);
        shop.run(&format!("driftgate status {object}")).exits(1).says("alice").says(REVERTS);
        addons.pass().silent();
        assert_eq!((shop.field(&object, pointer), shop.record(&object)), (declared, Vec::new()));
    }
    assert_eq!(shop.audited("reset").len(), 5);
}

#[test]
fn in_deny_edits_are_refused_and_the_addon_manager_is_not() {
    let addons = Addons::new("mode=deny");
    let shop = &addons.shop;
    addons.add(
        "seed",
        "ConfigMap",
        "addonmanager.kubernetes.io/mode: EnsureExists, kubernetes.io/cluster-service: 'true'",
        "data: {a: b}",
    );
    for (edit, object, _) in every_kind(&addons).iter().filter(|(_, object, _)| !object.starts_with("clusterrole")) {
        shop.run(edit).fails_with("denies this edit");
        shop.run(&format!("kubectl delete {object}")).fails_with("belongs to the addon manager");
    }
    shop.run("kubectl set image deployment/web app=dns:2 --field-manager=kubectl-client-side-apply")
        .fails_with("denies this edit");
    let replay = "kubectl annotate deployment/web driftgate.io/keep=all --field-manager=kubectl-client-side-apply";
    shop.tenant("bob").run(replay).fails_with("needs the verb use");
    shop.run(r#"kubectl patch configmap/seed -p '{"data":{"a":"c"}}'; kubectl delete configmap/seed"#).silent();
    addons.deployment("dns:2", 2);
    shop.run("rm addons/agent.yaml").ok();
    addons.pass().silent().says("daemonset.apps/agent pruned");
    assert_eq!(shop.container("/image"), "dns:2");
}

#[test]
fn the_warnings_tell_the_truth() {
    let addons = Addons::new("");
    let shop = &addons.shop;
    addons.pass();
    shop.run("kubectl set env deployment/web DEBUG=1").ok().says("is not declared by the addon manager; it stays.");
    shop.run("kubectl label --overwrite deployment/web addonmanager.kubernetes.io/mode=EnsureExists")
        .ok()
        .says(REVERTS)
        .says("relabelling does not take an object from the addon manager");
    addons.pass();
    assert_eq!(
        [
            shop.container("/env/0/name"),
            shop.field("deployment/web", "/metadata/labels/addonmanager.kubernetes.io~1mode")
        ],
        ["DEBUG", "Reconcile"]
    );

    let warning = shop.run("kubectl delete deployment/web").ok().says("its next pass brings it back");
    addons.pass().says("deployment.apps/web created");
    shop.run(&warning.after("while it exists: ")).ok();
    addons.pass();
    assert_eq!(shop.field("deployment/web", "/spec/replicas"), 0);
}

#[test]
fn a_kept_upgrade_survives_ten_passes_however_it_was_made() {
    let by_file = "sed s/dns:1/dns:2/ addons/web.yaml";
    for way in [
        "kubectl set image deployment/web app=dns:2".into(),
        format!("{by_file} | kubectl apply -f -"),
        format!("{by_file} | kubectl replace -f -"),
    ] {
        let addons = Addons::new("");
        let shop = &addons.shop;
        addons.add("obsolete", "ConfigMap", RECONCILE, "");
        addons.pass();
        shop.run(&format!("kubectl annotate deployment/web driftgate.io/keep=edits; rm addons/obsolete.yaml; {way}"))
            .ok()
            .says("it is kept");

        let state =
            || (shop.rollouts(), shop.field("deployment/web", "/metadata/generation"), shop.container("/image"));
        let before = state();
        addons.pass().says("configmap/obsolete pruned");
        (1..10).for_each(|_| drop(addons.pass()));
        assert_eq!((state(), shop.audited("held").len()), (before, 1), "{way}");
        assert_eq!(shop.container("/image"), "dns:2");

        addons.deployment("dns:1", 3);
        addons.pass();
        assert_eq!(
            [shop.container("/image"), shop.field("deployment/web", "/spec/replicas")],
            [json!("dns:2"), json!(3)]
        );
        addons.deployment("dns:1.1", 3);
        addons.pass();
        addons.pass();
        assert_eq!(shop.audited("held").len(), 2);
        shop.run("driftgate status deploy/web").exits(1).says("the declared value moved");

        shop.run("kubectl annotate deployment/web driftgate.io/keep-").silent();
        addons.pass();
        assert_eq!(shop.container("/image"), "dns:1.1");
    }
}

#[test]
fn after_a_keep_expires_the_next_pass_reverts_the_edit() {
    let addons = Addons::new("");
    let shop = &addons.shop;
    addons.pass();
    shop.run("driftgate keep deploy/web --for 20s; kubectl set image deployment/web app=dns:2").ok().says("it is kept");
    addons.pass();
    assert_eq!(shop.container("/image"), "dns:2");
    eventually("the keep expires", || shop.run("driftgate status deploy/web").stdout.contains(REVERTS));
    addons.pass();
    assert_eq!(shop.container("/image"), "dns:1");

    // The suggested command also clears the old expiry.
    shop.run(&shop.run("kubectl set image deployment/web app=dns:3").ok().after("to keep it: ")).silent();
    addons.pass();
    assert_eq!(shop.container("/image"), "dns:3");
}

#[test]
fn a_frozen_field_is_reported_in_warn_and_held_in_deny() {
    for (labels, holds) in [("", false), ("frozen=deny", true)] {
        let addons = Addons::new(labels);
        let shop = &addons.shop;
        let config = |address: &str, size: &str| {
            addons.add("dns", "ConfigMap", RECONCILE, &format!("data: {{upstream: {address}, size: {size}}}"))
        };
        config("127.0.0.10", "small");
        addons.pass();
        config("127.0.0.20", "large");
        let output = addons.pass().says("data.upstream (127.0.0.10 -> 127.0.0.20) is frozen");
        addons.pass();
        assert_eq!(
            shop.field("configmap/dns", "/data"),
            json!({"upstream": if holds { "127.0.0.10" } else { "127.0.0.20" }, "size": "large"})
        );
        assert_eq!(shop.audited("frozen").len(), 1);
        if holds {
            shop.run(&output.after("for an hour: ")).silent();
            addons.pass();
            assert_eq!(shop.field("configmap/dns", "/data/upstream"), "127.0.0.20");
        }
    }
}

#[test]
fn a_label_is_no_addon_manager_until_one_is_seen() {
    let sandbox = fixture::start("policy: {mode: deny}");
    let shop = Shop::on(&sandbox, Helm::V4, "");
    let manifest = |name: &str, label: &str, data: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, labels: {{{label}}}}}\ndata: {{{data}}}")
    };
    let apply =
        |data: &str, flags: &str| shop.pipe(&manifest("dns", RECONCILE, data), &format!("kubectl apply -f - {flags}"));
    let as_minikube = "--as=minikube --as-group=system:masters";
    for (data, flags) in [("a: x", as_minikube), ("a: x, b: x", ""), ("a: x", ""), ("a: z", as_minikube)] {
        apply(data, flags).silent();
    }
    assert_eq!(shop.field("configmap/dns", "/data"), json!({"a": "z"}));
    let edit = r#"kubectl patch configmap/dns -p '{"data":{"a":"mine"}}'"#;
    shop.run(edit).fails_with("if an addon manager runs here, its next pass reverts it");
    shop.run(&format!("driftgate keep cm/dns data.a; {edit}")).ok();
    apply("a: z, c: x", "").silent();
    assert_eq!(shop.field("configmap/dns", "/data"), json!({"a": "mine", "c": "x"}));
    shop.run("driftgate unkeep cm/dns; driftgate status cm/dns").exits(1).says("if an addon manager runs here");
    shop.run("kubectl delete configmap/dns").ok().says("if an addon manager runs here, its next pass brings it back");

    // A pass with nothing to change still tries to create its EnsureExists objects.
    shop.write("addons/seed.yaml", &manifest("seed", "addonmanager.kubernetes.io/mode: EnsureExists", ""));
    shop.write("addons/real.yaml", &manifest("real", RECONCILE, "a: x"));
    shop.run("kubectl apply -f addons").silent();
    shop.addon_pass("addons").silent();
    sandbox.replicas()[0].kill();
    sandbox.add_replica(&[]).wait_until_ready();
    shop.run("sed 's/a: x/a: z/' addons/real.yaml | kubectl apply -f -").fails_with("is set by the addon manager");
    apply("a: x", "-n kube-system").ok().says("its next pass prunes it");
    apply("a: x", "").ok().says("its next pass may prune it");
    shop.addon_pass("addons").silent().says("configmap/dns pruned");
}
