//! Thousands of releases, cloned from one that Helm installed.

use std::{io::Write as _, time::Instant};

use base64::{Engine, prelude::BASE64_STANDARD};
use driftgate::{
    cluster::{Cluster, Write},
    field::Doc,
    object::Target,
};
use futures::{StreamExt, stream};
use sandbox::Sandbox;
use serde_json::{Value, json};

use crate::{config_map, deployment, medians, namespace, peers::Peer, report::Report};

const PER_NAMESPACE: usize = 100;
const RELEASES: usize = 5000;
const REVISIONS: usize = 10;

/// `text` about the release `origin` in the namespace `prototype`, as about release number `n`.
fn renamed(text: &str, n: usize) -> String {
    text.replace("origin", &format!("app{n}")).replace("prototype", &format!("team{}", n / PER_NAMESPACE))
}

fn record(release: &str, n: usize, revision: usize) -> Value {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(renamed(release, n).as_bytes()).unwrap();
    let labels = json!({"owner": "helm", "name": format!("app{n}"), "version": revision.to_string(), "status": if revision == REVISIONS { "deployed" } else { "superseded" }});
    let metadata = json!({"name": format!("sh.helm.release.v1.app{n}.v{revision}"), "namespace": renamed("prototype", n), "labels": labels});
    json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata, "stringData": {"release": BASE64_STANDARD.encode(gzip.finish().unwrap())}})
}

pub fn run(sandbox: &Sandbox, report: &mut Report) {
    let recorder = Peer::do_nothing(sandbox);
    let shell = namespace(sandbox, "prototype", "record");
    let template = [
        deployment("origin", 20).replace("replicas: 0", "replicas: 0\n  paused: true"),
        config_map("origin", 10, 100),
        config_map("origin-files", 2, 1000),
    ]
    .concat();
    shell.chart("app").template("all", &template);
    shell.run("helm install origin ./app").ok();
    let release = shell
        .run("kubectl get secret -l owner=helm -o jsonpath='{..release}' | base64 -d | base64 -d | gunzip")
        .ok()
        .stdout;
    let mut objects = shell.get("deployments,configmaps -l app.kubernetes.io/managed-by=Helm")["items"].take();
    objects.as_array_mut().unwrap().iter_mut().for_each(|object| object["metadata"]["resourceVersion"] = Value::Null);
    shell.run("kubectl set image deployment/origin app=app:2; kubectl delete secret -l owner=helm").ok();
    let review = recorder.shell.run("cat review.json").stdout;

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let config = runtime
        .block_on(kube::Config::from_custom_kubeconfig(
            kube::config::Kubeconfig::read_from(shell.kubeconfig()).unwrap(),
            &Default::default(),
        ))
        .unwrap();
    let cluster = runtime.block_on(async { Cluster::new(config.try_into().unwrap()) });
    let create = |objects: &mut dyn Iterator<Item = Value>| {
        let create = async |object: Value| {
            let doc = Doc::from(&object);
            let target =
                Target::new(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap(), doc.json());
            cluster.create(&target, doc.json(), Write { manager: "helm", dry_run: false }).await.unwrap();
        };
        runtime.block_on(stream::iter(objects).for_each_concurrent(16, create));
    };
    create(&mut (0..RELEASES / PER_NAMESPACE).map(|n| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team{n}"), "labels": {"webhook": "none"}}})));
    let install = |releases: std::ops::Range<usize>| {
        let clone = |n| {
            serde_json::from_str::<Vec<Value>>(&renamed(&objects.to_string(), n))
                .unwrap()
                .into_iter()
                .chain([record(&release, n, REVISIONS)])
        };
        create(&mut releases.flat_map(clone));
    };

    let own = shell.run("driftgate status -A -o json").json()["checked"].as_u64().unwrap() as usize;
    let status = |count: usize| {
        medians(
            5,
            [&|_| drop(shell.run("driftgate status -A").ok().says(&format!("in the {} owned", 3 * count + own)))],
        )[0]
    };
    install(0..100);
    let small = status(100);
    let [one_by_one] = medians(
        1,
        [&|_| {
            drop(shell.run("for n in $(seq 0 99); do helm get manifest app$n -n team0 | kubectl diff -n team0 -f - > /dev/null || [ $? = 1 ]; done").ok())
        }],
    );
    report.ratio(
        "`status -A` on 100 releases, against `helm get manifest` into `kubectl diff` for each",
        [small, one_by_one],
        Some(0.1),
    );
    install(100..1000);
    report.ratio("`status -A` on 1,000 releases, against 100", [status(1000), small], Some(11.0));

    sandbox.replicas()[0].kill();
    create(
        &mut (0..RELEASES)
            .flat_map(|n| (1..REVISIONS + usize::from(n >= 1000)).map(move |revision| (n, revision)))
            .map(|(n, revision)| record(&release, n, revision)),
    );
    let replica = sandbox.add_replica(&[]);
    let start = Instant::now();
    replica.wait_until_ready();
    report.row(
        "Start to ready with 5,000 releases and 50,000 records",
        String::new(),
        start.elapsed().as_secs_f64(),
        " s",
        Some(5.0),
    );

    let mut config = kube::Config::new(format!("https://{}", replica.address).parse().unwrap());
    config.accept_invalid_certs = true;
    let webhook: kube::Client = runtime.block_on(async { config.try_into().unwrap() });
    let edit = async |n: usize, path: &str| {
        let answer = webhook
            .request_text(hyper::Request::post(path).body(renamed(&review, n % RELEASES).into_bytes()).unwrap())
            .await
            .unwrap();
        assert!(answer.contains("the next helm upgrade resets it"), "{answer}");
    };
    for first in (0..2 * RELEASES).step_by(250) {
        let path = sandbox.admission_path();
        runtime.block_on(stream::iter(first..first + 250).for_each_concurrent(8, |n| edit(n, &path)));
    }
    report.row(
        "Peak memory at that size, with two edits to every release",
        String::new(),
        replica.peak_memory_mib(),
        " MiB",
        Some(64.0),
    );
}
