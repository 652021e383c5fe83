//! Input at and past the limits, sent to a replica that must stay under its memory limit.

use sandbox::{Helm, eventually};
use serde_json::json;

use crate::fixture::{self, Shop};

#[test]
fn bad_input_is_survived_within_128_mib() {
    let sandbox = fixture::start("policy: {mode: deny}");
    let (shop, replica) = (Shop::on(&sandbox, Helm::V4, ""), sandbox.replicas().remove(0));
    shop.run("helm install web ./web").silent();
    let curl = || fixture::curl(&shop, &replica, &sandbox.admission_path());
    let post = |body: &str| shop.run(&format!("{{ {body}; }} > body; {} --data-binary @body", curl()));

    post("head -c 10000 /dev/urandom").says("no AdmissionReview").says("400");
    post("head -c 64000000 /dev/zero").says("at most 8 MiB").says("413");
    post(r#"echo -n '{"request":{"object":'; head -c 1000000 /dev/zero | tr '\0' '['"#).says("no AdmissionReview");
    shop.run(&format!("{} -H 'Content-Length: 100' --data-binary short", curl()))
        .says("the body did not arrive")
        .says("408");
    shop.write("wide", &format!(r#"{{"request":{{"object":[{}1]}}}}"#, "999,".repeat(2_000_000)));
    shop.run(&format!("for n in $(seq 12); do {} --data-binary @wide & done; wait", curl())).says("no AdmissionReview");

    let bomb = r#"echo -n '{"manifest":"'; head -c 500000000 /dev/zero | tr '\0' a"#;
    for (content, cause) in [("echo junk", "is not base64 of gzipped JSON"), (bomb, "decompresses to more than 24 MiB")]
    {
        let patch = r#"echo '{"stringData":{"release":"'$(cat record)'"}}' > patch; kubectl patch secret/sh.helm.release.v1.web.v1 --patch-file=patch"#;
        shop.run(&format!("{{ {content}; }} | gzip -9 | base64 -w0 > record; {patch}")).ok();
        let edit = || shop.run("kubectl set image deployment/web app=web:2 --dry-run=server");
        eventually("the replica has seen the record", || edit().stderr.contains(cause));
        edit().ok().says("allowed unchecked");
    }
    assert!(replica.metric(r#"driftgate_faults_total{cause="record"}"#) >= 4.0);

    let other = Shop::on(&sandbox, Helm::V4, "");
    other.run("helm install web ./web; kubectl scale deployment/web --replicas=2").fails_with("denies this edit");
    assert!(replica.peak_memory_mib() < 128.0, "{} MiB", replica.peak_memory_mib());
}

#[test]
fn objects_near_the_size_and_annotation_limits_can_be_edited() {
    let shop = Shop::installed(Helm::V4, "");
    let patch = |patch: serde_json::Value| {
        shop.write("patch.json", &patch.to_string());
        shop.run("kubectl patch configmap/web --patch-file=patch.json").ok().says("driftgate: ").lacks("unchecked")
    };
    patch(json!({"data": {"big": "x".repeat((1 << 20) - 100)}}));
    patch(json!({"metadata": {"annotations": {"big": "x".repeat((256 << 10) - 200)}}}));
    patch(json!({"data": {"color": "red"}}));
    shop.run("driftgate status web").exits(1).says("data.color").says("data.big");
    shop.run("driftgate revert web; driftgate status web").ok();
    shop.expect_record("configmap/web", &[]);
}
