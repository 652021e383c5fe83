//! The webhook port: reviews recorded from the real API server, replayed by h2load.

use std::net::SocketAddr;

use sandbox::{Process, Sandbox, Shell, project};

use crate::{
    config_map, deployment, medians, medians_of, namespace,
    peers::Peer,
    report::{Report, time},
};

const ROUNDS: usize = 5;

/// A server, and the address and path that take reviews. driftgate's path changes now and then.
type Endpoint<'a> = (&'a Process, SocketAddr, &'a dyn Fn() -> String);

struct Load {
    cpu_per_review: f64,
    p99: f64,
}

fn load(shell: &Shell, (server, address, path): Endpoint, review: &str, connections: usize) -> Load {
    let (path, before) = (path(), server.cpu_seconds());
    shell.run(&format!("rm -f log; h2load --h1 -c {connections} -D 1 -d {review} -H 'content-type: application/json' --log-file=log https://{address}{path}")).ok();
    let cpu = server.cpu_seconds() - before;
    let log = std::fs::read_to_string(shell.folder().join("log")).unwrap();
    let mut micros: Vec<f64> =
        log.lines().map(|line| line.split_once("\t200\t").expect("every answer is a 200").1.parse().unwrap()).collect();
    micros.sort_by(f64::total_cmp);
    Load { cpu_per_review: cpu / micros.len() as f64, p99: micros[micros.len() * 99 / 100] / 1e6 }
}

pub fn run(sandbox: &Sandbox, report: &mut Report) {
    let (opa, floor, replica) = (Peer::opa(sandbox), Peer::do_nothing(sandbox), sandbox.replicas().remove(0));
    let shell = namespace(sandbox, "shop", "record");
    let parts: String = (0..700).map(|n| format!("  - {{id: part-{n}, weight: 2}}\n")).collect();
    let widget =
        format!("---\napiVersion: example.com/v1\nkind: Widget\nmetadata: {{name: wide}}\nspec:\n  parts:\n{parts}");
    shell.chart("app").template("all", &[config_map("small", 1, 20), deployment("web", 12)].concat());
    shell.chart("large").template("all", &[deployment("wide", 410), widget, config_map("large", 500, 1100)].concat());
    let crds = project().join("tests/charts/web/crds");
    shell.run(&format!("cp -r '{}' app/; helm install app ./app; helm install large ./large; kubectl create rolebinding operator --clusterrole=cluster-admin --serviceaccount=shop:operator", crds.display())).ok();

    let change = |pointer: &str, value: &str| {
        format!(r#"--type=json -p '[{{"op":"replace","path":"{pointer}","value":{value}}}]'"#)
    };
    let image = change("/spec/template/spec/containers/0/image", r#""app:2""#);
    let cases = [
        ("Deployment", "deployment/web", image.clone(), true),
        ("ConfigMap", "configmap/small", change("/data/key-0", r#""x""#), false),
        ("Deployment", "deployment/wide", image, true),
        ("custom resource", "widget/wide", change("/spec/parts/350/weight", "3"), true),
        ("ConfigMap", "configmap/large", change("/data/key-250", r#""x""#), true),
    ];
    let [ours, theirs, nothing]: [Endpoint; 3] = [
        (&replica, replica.address, &|| sandbox.admission_path() + "?timeout=3s"),
        (&opa.process, opa.address, &|| "/".into()),
        (&floor.process, floor.address, &|| "/nothing".into()),
    ];
    let shell = &shell;
    for (index, (kind, object, edit, has_goal)) in cases.into_iter().enumerate() {
        let annotate = format!(
            "annotate {object} example.com/seen=yes --field-manager=operator --as=system:serviceaccount:shop:operator"
        );
        for (what, command, goal) in
            [("write let through", annotate, 1.0 / 15.0), ("drifted edit", format!("patch {object} {edit}"), 0.1)]
        {
            let size = shell
                .run(&format!(
                    "kubectl {command} > /dev/null; cp '{}/review.json' .; wc -c < review.json",
                    floor.shell.folder().display()
                ))
                .ok()
                .stdout;
            let label = format!("{what}, {kind}, {:.0} kB", size.trim().parse::<f64>().unwrap() / 1000.0);
            let warned = replica.metric(r#"driftgate_verdicts_total{verdict="warned"}"#);
            let cpu = |server| move |_| load(shell, server, "review.json", 8).cpu_per_review;
            let [driftgate, opa, nothing] = medians_of(ROUNDS, [ours, theirs, nothing].map(cpu));
            assert_eq!(
                replica.metric(r#"driftgate_verdicts_total{verdict="warned"}"#) > warned,
                what == "drifted edit"
            );
            let detail = format!("{} against {} (doing nothing: {})", time(driftgate), time(opa), time(nothing));
            report.row(&format!("CPU against OPA: {label}"), detail, driftgate / opa, "x", has_goal.then_some(goal));
            report.bars.push((label, driftgate / opa));
        }
        if index == 0 {
            shell.run("cp review.json usual.json").ok();
            report.ratio(
                "p99 against OPA at 64 connections, drifted edit",
                medians_of(ROUNDS, [ours, theirs].map(|server| move |_| load(shell, server, "usual.json", 64).p99)),
                Some(0.2),
            );
            report.row("Peak memory under that load", String::new(), replica.peak_memory_mib(), " MiB", Some(24.0));
        }
    }

    let rules: String = (0..1000)
        .map(|n| format!("- {{match: {{namespaces: ['team-{n}-*'], kinds: [Deployment]}}, mode: deny}}\n"))
        .collect();
    let cpu = [format!("rules:\n{rules}"), String::new()].map(|policy| {
        move |_| {
            sandbox.set_policy(&policy);
            load(shell, ours, "usual.json", 8).cpu_per_review
        }
    });
    report.ratio("CPU with a policy of 1,000 rules, against none", medians_of(ROUNDS, cpu), Some(1.5));
    let [seconds] = medians(ROUNDS, [&|_| sandbox.set_policy("")]);
    report.row("A policy change, from starting kubectl to being in force", String::new(), seconds, " s", Some(1.0));
    assert_eq!(replica.metric(r#"driftgate_faults_total{cause="timeout"}"#), 0.0);
}
