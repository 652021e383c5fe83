//! `make bench`: driftgate beside OPA and beside a webhook that does nothing, in one run.
//! `make bench ONLY=reviews` runs one part: reviews, users or scale.

mod peers;
mod report;
mod reviews;
mod scale;
mod users;

use std::time::Instant;

use sandbox::{Sandbox, Shell};

use crate::report::Report;

/// driftgate sees only namespaces without the label `webhook`.
const VALUES: &str = "
webhook: {namespaceSelector: {matchExpressions: [{key: webhook, operator: DoesNotExist}]}}
policy: {rules: [{match: {namespaces: [strict]}, mode: deny}]}";

type Part = fn(&Sandbox, &mut Report);

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if arguments.first().is_some_and(|argument| argument == peers::DO_NOTHING) {
        return peers::do_nothing(&arguments[1]);
    }
    let mut report = Report::default();
    let parts: [(&str, Part); 3] = [("reviews", reviews::run), ("users", users::run), ("scale", scale::run)];
    for (name, part) in
        parts.into_iter().filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|wanted| wanted == name))
    {
        eprintln!("Measuring {name}...");
        part(&Sandbox::start(env!("CARGO_BIN_EXE_driftgate"), VALUES), &mut report);
    }
    report.save();
}

/// A shell in a new namespace. `webhook` is `driftgate`, `none`, or the do-nothing webhook's route.
fn namespace(sandbox: &Sandbox, name: &str, webhook: &str) -> Shell {
    let shell = sandbox.shell().in_namespace(name);
    let label = if webhook == "driftgate" { "a=b".into() } else { format!("webhook={webhook}") };
    shell.run(&format!("kubectl create namespace {name}; kubectl label namespace {name} {label}")).ok();
    shell
}

/// The median of what each contender measures. They take turns, so that noise falls on all alike.
fn medians_of<const N: usize>(rounds: usize, contenders: [impl Fn(usize) -> f64; N]) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..rounds {
        for turn in (0..N).map(|turn| (turn + round) % N) {
            samples[turn].push(contenders[turn](round));
        }
    }
    samples.map(|mut samples: Vec<f64>| {
        samples.sort_by(f64::total_cmp);
        samples[samples.len() / 2]
    })
}

/// The median seconds that each contender takes.
fn medians<const N: usize>(rounds: usize, contenders: [&dyn Fn(usize); N]) -> [f64; N] {
    let timed = contenders.map(|contender| {
        move |round| {
            let start = Instant::now();
            contender(round);
            start.elapsed().as_secs_f64()
        }
    });
    medians_of(rounds, timed)
}

/// A Deployment with `variables` environment variables, as a template with the value `image`.
fn deployment(name: &str, variables: usize) -> String {
    let env: String =
        (0..variables).map(|n| format!("        - {{name: SETTING_{n}, value: value-number-{n}}}\n")).collect();
    format!(
        "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}, labels: {{app: {name}}}}}\nspec:\n  replicas: 0\n  selector: {{matchLabels: {{app: {name}}}}}\n  template:\n    \
         metadata: {{labels: {{app: {name}}}}}\n    spec:\n      containers:\n      - name: app\n        image: {{{{ .Values.image | default \"app:1\" }}}}\n        \
         ports: [{{name: http, containerPort: 8080}}]\n        readinessProbe: {{httpGet: {{path: /ready, port: http}}}}\n        \
         resources: {{requests: {{cpu: 100m, memory: 128Mi}}, limits: {{memory: 256Mi}}}}\n        env:\n{env}"
    )
}

/// A ConfigMap with `keys` values of `size` bytes, and one more that is the value `image`.
fn config_map(name: &str, keys: usize, size: usize) -> String {
    let data: String =
        (0..keys).map(|n| format!("  key-{n}: {}\n", &format!("text {n} ").repeat(size)[..size].trim_end())).collect();
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata:\n  version: {{{{ .Values.image | default \"app:1\" }}}}\n{data}"
    )
}
