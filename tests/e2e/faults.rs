//! Rollouts, certificate changes and outages, under a steady stream of requests.

use std::{
    net::TcpListener,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use sandbox::{Helm, NAMESPACE, Sandbox, eventually, project};
use serde_json::{Value, json};

use crate::fixture::{self, BINARY, Shop};

const DENY: &str = "policy: {mode: deny}";
const EDIT: &str = "kubectl set image deployment/web app=by-hand";
const QUICK: &str = "--shutdown-delay=1s";

fn guarded(sandbox: &Sandbox, helm: Helm) -> Shop {
    let shop = Shop::on(sandbox, helm, "");
    shop.run("helm install web ./web").silent();
    shop
}

/// Runs `disturb` while one thread makes edits that must be denied and two upgrade releases.
fn under_load(sandbox: &Sandbox, disturb: impl FnOnce()) {
    let [edited, helm3, helm4] = [Helm::V4, Helm::V3, Helm::V4].map(|helm| guarded(sandbox, helm));
    let done = AtomicBool::new(false);
    let repeat =
        |step: &dyn Fn(usize)| (0..).take_while(|count| *count < 3 || !done.load(Ordering::SeqCst)).for_each(step);
    thread::scope(|scope| {
        scope.spawn(|| repeat(&|_| drop(edited.run(EDIT).fails_with("denies this edit"))));
        for shop in [&helm3, &helm4] {
            scope.spawn(|| {
                repeat(&|count| drop(shop.run(&format!("helm upgrade web ./web --set config.color=c{count}")).silent()))
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(disturb));
        done.store(true, Ordering::SeqCst);
        outcome.unwrap();
    });
}

fn rolling_restart(sandbox: &Sandbox, flags: &[&str]) {
    for old in sandbox.replicas().into_iter().filter(|replica| replica.is_ready()) {
        sandbox.add_replica(flags).wait_until_ready();
        assert!(old.terminate().success(), "{}", old.log());
    }
}

#[test]
fn restarts_renewals_and_rotations_let_nothing_through_and_fail_no_upgrade() {
    let sandbox = Sandbox::empty(BINARY);
    sandbox.install(Helm::V3, &project().join("charts/driftgate"), DENY).ok();
    let flags = [QUICK, "--ca-lifetime=45s", "--leaf-lifetime=15s"];
    let replicas = thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| sandbox.add_replica(&flags))).map(|start| start.join().unwrap())
    });
    replicas.iter().for_each(|replica| replica.wait_until_ready());
    let logged =
        |text: &str| sandbox.replicas().iter().map(|replica| replica.log().matches(text).count()).sum::<usize>();
    assert_eq!(logged("made a new CA"), 1);
    replicas[2].terminate();
    sandbox.connect();

    let home = sandbox.shell().in_namespace(NAMESPACE);
    let new_ca_after = |command: &str| {
        let made = logged("made a new CA");
        home.run(command).ok();
        eventually("there is a new CA", || logged("made a new CA") > made);
        let served = logged("serving a new certificate");
        eventually("both replicas have new certificates", || logged("serving a new certificate") >= served + 2);
    };
    under_load(&sandbox, || {
        rolling_restart(&sandbox, &flags);
        new_ca_after("true");
        new_ca_after("kubectl delete secret/driftgate-ca");
        new_ca_after(r#"kubectl patch secret/driftgate-ca -p '{"stringData":{"ca.key":"junk"}}'"#);
        sandbox.install(Helm::V3, &project().join("charts/driftgate"), &format!("{DENY}\nlogLevel: debug")).ok();
        let bundle = "kubectl get mutatingwebhookconfiguration/driftgate -o jsonpath='{.webhooks[0].clientConfig.caBundle}' | base64 -d | grep -c BEGIN";
        eventually("the old CAs leave the bundle", || home.run(bundle).stdout == "1\n");
    });
    assert!(logged("it is due") >= 1 && logged("ca.key is no key") == 1);
}

#[test]
fn verdicts_are_right_again_after_a_kill_and_an_api_server_restart() {
    let sandbox = fixture::start(DENY);
    sandbox.add_replica(&[]).wait_until_ready();
    let shop = guarded(&sandbox, Helm::V4);
    let right_again = |image: &str| {
        shop.run(&format!("helm upgrade web ./web --set image={image}")).ok().lacks("denie");
        let since = Instant::now();
        eventually("the new revision is guarded", || {
            shop.run(&format!("{EDIT} --dry-run=server")).stderr.contains(&format!("({image} -> by-hand)"))
        });
        println!("right again after {:?}", since.elapsed());
        shop.run(EDIT).fails_with("denies this edit");
    };
    sandbox.replicas()[0].kill();
    right_again("web:2");

    // A restart also expires every watch, since the new API server's cache starts later than they do.
    sandbox.control_plane.stop_api_server();
    sandbox.control_plane.start_api_server("");
    right_again("web:3");
    let survivor = &sandbox.replicas()[1];
    assert!(survivor.is_ready() && survivor.log().contains("watch interrupted"));
    sandbox.set_policy("mode: warn");
    shop.run(EDIT).ok().says("(web:3 -> by-hand)");
    eventually("the audit catches up", || shop.run("driftgate audit --verdict denied").stdout.lines().count() == 3);
}

#[test]
fn with_no_replica_answering_only_a_write_that_would_undo_a_keep_fails() {
    let sandbox = fixture::start(&format!("{DENY}\nwebhook: {{timeoutSeconds: 2, releaseTimeoutSeconds: 2}}"));
    let [plain, kept3, kept4] = [Helm::V3, Helm::V3, Helm::V4].map(|helm| guarded(&sandbox, helm));
    plain.write("addons/a.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, labels: {addonmanager.kubernetes.io/mode: Reconcile}}\ndata: {a: b}");
    plain.addon_pass("addons").ok();
    plain.run(r#"driftgate keep cm/a; kubectl patch cm/a -p '{"data":{"a":"mine"}}'"#).ok();
    for shop in [&kept3, &kept4] {
        shop.run(&format!("driftgate keep deploy/web; {EDIT}; helm upgrade web ./web")).ok();
    }
    // A keep that the chart declares, and one that has ended.
    let [declared, ended] = [(); 2].map(|()| Shop::on(&sandbox, Helm::V3, ""));
    declared.run("sed -i '0,/^  name: web/s//&\\n  annotations: {driftgate.io\\/keep: spec.replicas}/' web/templates/web.yaml; helm install web ./web").silent();
    declared.run("kubectl autoscale deployment/web --min=3 --max=5").ok();
    eventually("the autoscaler scales", || declared.field("deployment/web", "/spec/replicas") == 3);
    ended.run("helm install web ./web; kubectl annotate deployment/web driftgate.io/keep=all driftgate.io/keep-until=2020-01-01T00:00:00Z").silent();
    sandbox.replicas()[0].kill();
    sandbox.disconnect();

    declared.run("helm upgrade web ./web").fails_with("kept.driftgate.io");
    assert_eq!(declared.field("deployment/web", "/spec/replicas"), 3);
    ended.run("helm upgrade web ./web --set image=web:2").unchecked();
    ended
        .run(r#"kubectl annotate cm/web driftgate.io/keep=edits; kubectl patch cm/web -p '{"data":{"color":"red"}}'"#)
        .unchecked();
    ended.run("helm upgrade web ./web").fails_with("kept.driftgate.io");

    let flux =
        "helm get manifest web | kubectl apply --server-side --force-conflicts --field-manager=helm-controller -f -";
    kept4.run(&format!("{flux} --dry-run=server")).unchecked();
    kept4.run(flux).fails_with("kept.driftgate.io");
    for shop in [&kept3, &kept4] {
        shop.run("helm upgrade web ./web").fails_with("kept.driftgate.io");
        assert_eq!(shop.container("/image"), "by-hand");
    }
    plain.run(&format!("{EDIT}; helm upgrade web ./web")).unchecked();

    // Now one accepts and never answers.
    let black_hole = TcpListener::bind(sandbox.service_address()).unwrap();
    plain.run(&format!("{EDIT}; helm upgrade web ./web")).unchecked();
    plain.addon_pass("addons").fails_with("kept.driftgate.io");
    assert_eq!(plain.field("cm/a", "/data/a"), "mine");
    kept3.run("kubectl annotate deployment/web driftgate.io/keep-; helm upgrade web ./web").unchecked();

    let failed_calls = || sandbox.control_plane.audit_log().lines().filter(|line| line.contains("failed-open")).count();
    let before = failed_calls();
    plain.run("echo 'apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {name: a}' | kubectl create -f -; kubectl label lease/a a=b").ok();
    kept4.run(&format!("kubectl delete namespace {} --timeout=60s", kept4.namespace)).ok();
    assert!(before > 0 && failed_calls() == before);

    drop(black_hole);
    let home = sandbox.shell().in_namespace(NAMESPACE);
    home.run("helm uninstall driftgate").ok();
    assert_eq!(
        home.run("kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name").ok().stdout,
        ""
    );
}

#[test]
fn own_certificate_files_reload() {
    let sandbox = Sandbox::empty(BINARY);
    let shell = sandbox.shell();
    let script = project().join("certs/own-certificate.sh");
    shell.run(&format!("for name in old new; do '{}' {NAMESPACE} $name; done; ln -s old tls", script.display())).ok();
    let bundle = shell.run("cat old/ca.crt new/ca.crt").stdout;
    let chart = project().join("charts/driftgate");
    let values = |bundle: &str| format!("{DENY}\ncertificates: {}", json!({"mode": "secret", "caBundle": bundle}));
    sandbox.install(Helm::V4, &chart, &values(&bundle)).ok();
    let [cert, key] = [("cert", "crt"), ("key", "key")]
        .map(|(flag, file)| format!("--tls-{flag}-file={}/tls/tls.{file}", shell.folder().display()));
    let replica = sandbox.add_replica(&[&cert, &key]);
    replica.wait_until_ready();
    sandbox.connect();

    shell.run("ln -sfn new tls").ok();
    eventually("the files are reloaded", || replica.log().matches("serving a new certificate").count() == 2);
    sandbox.install(Helm::V4, &chart, &values(&shell.run("cat new/ca.crt").stdout)).ok();
    guarded(&sandbox, Helm::V4).run(EDIT).fails_with("denies this edit");
    shell.run(&format!("kubectl get secret/driftgate-ca -n {NAMESPACE}")).fails_with("NotFound");
}

#[test]
fn every_denial_is_stored_through_a_rolling_restart_and_repeats_fold() {
    let sandbox = fixture::start(DENY);
    sandbox.add_replica(&[QUICK]).wait_until_ready();
    let shop = guarded(&sandbox, Helm::V4);
    let (api, sent) = (fixture::Api::new(&shop), AtomicUsize::new(0));
    let deny = |replicas: usize| {
        let patch = json!([{"op": "replace", "path": "/spec/replicas", "value": replicas}]);
        assert!(
            api.patch("apps/v1", "Deployment", &shop.namespace, "web", &patch)
                .unwrap_err()
                .contains("denies this edit")
        );
    };
    let send = |until: usize, replicas: &(dyn Fn(usize) -> usize + Sync)| {
        let worker = || {
            std::iter::repeat_with(|| sent.fetch_add(1, Ordering::SeqCst))
                .take_while(|count| *count < until)
                .for_each(|count| deny(replicas(count)))
        };
        thread::scope(|scope| drop([(); 4].map(|()| scope.spawn(worker))));
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            eventually("a part is sent", || sent.load(Ordering::SeqCst) > 100);
            rolling_restart(&sandbox, &[QUICK]);
        });
        send(1000, &|count| {
            thread::sleep(Duration::from_millis(20));
            count + 10
        });
    });
    sent.store(0, Ordering::SeqCst);
    let started = Instant::now();
    send(3000, &|_| 2);
    shop.run(&format!("kubectl delete namespace {}", shop.namespace)).ok();
    sandbox.replicas().iter().for_each(|replica| assert!(replica.terminate().success()));

    let events = shop.run("driftgate audit --verdict denied -o json").ok().json()["events"].take();
    let (repeats, distinct): (Vec<&Value>, Vec<_>) =
        events.as_array().unwrap().iter().partition(|event| event["fields"][0]["to"] == "2");
    assert_eq!(
        (distinct.len(), repeats.iter().map(|event| event["count"].as_u64().unwrap()).sum::<u64>()),
        (1000, 3000)
    );
    // Each of two replicas raises the count at most once in five seconds.
    let raises = sandbox
        .control_plane
        .audit_log()
        .lines()
        .filter(|line| {
            line.contains("/driftevents/") && line.contains(r#""verb":"patch""#) && line.contains(r#""code":200"#)
        })
        .count();
    assert!(raises as u64 <= 2 * (started.elapsed().as_secs() / 5 + 2), "{raises}");

    sandbox.add_replica(&["--audit-max=990"]);
    eventually("retention trims the audit", || shop.run("driftgate audit -A").stderr.contains("of 990 events"));
}
