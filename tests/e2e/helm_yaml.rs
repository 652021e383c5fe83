//! Whatever Helm installs, driftgate reads to the same objects. Real Helm is the judge.

use std::env;

use driftgate::{
    field::Doc,
    object::ObjectId,
    release::{Driver, Release},
};
use sandbox::Helm;
use serde_json::{Value, json};

use crate::{fixture::Shop, odd_yaml::OddYaml};

on_both_helms!(generated_documents_read_as_helm_stored_them, a_release_with_odd_yaml_is_guarded_and_keeps_hold);

const DOCUMENTS: u64 = 1000;

const BLOBS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: blobs.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Blob, plural: blobs}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}";

/// Helm's own parser picks the documents that are valid.
const VALID_ONES: &str = r#"{{- range $name, $_ := .Files.Glob "documents/*" }}
{{- $text := $.Files.Get $name }}{{ if not (fromYaml $text).Error }}
---
{{ $text }}{{ end }}{{ end }}"#;

/// `DRIFTGATE_YAML_ROUNDS=100` searches further.
fn generated_documents_read_as_helm_stored_them(helm: Helm) {
    let rounds: u64 = env::var("DRIFTGATE_YAML_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let first = (2 * round + u64::from(helm == Helm::V4)) * DOCUMENTS;
        let shop = Shop::empty(helm, "");
        shop.pipe(BLOBS, "kubectl apply --server-side -f -; until kubectl get blobs; do sleep 0.1; done").ok();
        let mut chart = shop.chart("odd").template("all", VALID_ONES);
        for seed in first..first + DOCUMENTS {
            let head = format!("apiVersion: example.com/v1\nkind: Blob\nmetadata: {{name: '{seed}'}}\nspec:\n  value:");
            chart = chart.file(&format!("documents/{seed}"), &(head + &OddYaml::value(seed)));
        }
        shop.run("helm install odd ./odd --qps=1000 --burst-limit=1000").ok();

        let record = Doc::from(&shop.get("secret/sh.helm.release.v1.odd.v1"));
        let release = Release::decode(Driver::Secret, record.json(), &[]).unwrap();
        let stored = shop.get("blobs")["items"].as_array().unwrap().clone();
        assert!(stored.len() as u64 > DOCUMENTS / 2, "only {} documents are valid", stored.len());
        let misread: Vec<_> = stored.iter().filter_map(|blob| misread(&release, blob)).collect();
        assert!(misread.is_empty(), "{}", misread.join("\n"));
        assert_eq!(release.objects().count(), stored.len());
    }
}

fn misread(release: &Release, blob: &Value) -> Option<String> {
    let stored = Doc::from(blob);
    let id = ObjectId::new("example.com/v1", "Blob", stored.json());
    let read = release.find(&id).map(|declared| declared.json().to_value()["spec"].take());
    let stored = stored.json().to_value()["spec"].take();
    (read.as_ref() != Some(&stored)).then(|| {
        let text = OddYaml::value(id.name.parse().unwrap());
        format!("seed {}: {text:?}\n  Helm stored {stored}\n  driftgate read {}", id.name, json!(read))
    })
}

fn a_release_with_odd_yaml_is_guarded_and_keeps_hold(helm: Helm) {
    let shop = Shop::empty(helm, "mode=deny");
    let comments = "  # note\n".repeat(33);
    let odd = format!(
        r##"apiVersion: v1
kind: ConfigMap
metadata: {{name: odd, labels: {{blank: }}}}
data:
{comments}  a: "b"# c
  quote: "it\'s"
  y: a key
  off: another
  word: tRuE
  merged: own
  <<: {{merged: later}}
---
apiVersion: v1
kind: ConfigMapList
items: [{{metadata: {{name: item}}, data: {{a: b}}}}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {{name: odd}}
spec:
  schedule: "@daily"
  startingDeadlineSeconds: 0X1f
  jobTemplate: {{spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: a, command: [cat, -]}}]}}}}}}}}"##
    );
    shop.chart("web").template("odd", &odd);
    shop.run("helm install web ./web --disable-openapi-validation; driftgate status web")
        .silent()
        .says("No drift in the 10 ");
    let data = shop.field("configmap/odd", "/data");
    assert_eq!([&data["true"], &data["merged"]], ["a key", "later"]);

    shop.run("kubectl scale deployment/web --replicas=5").fails_with("denies this edit");
    shop.run(r#"kubectl patch configmap/item -p '{"data":{"a":"c"}}'"#).fails_with("data.a is set by");
    let edit = r#"kubectl patch configmap/odd -p '{"data":{"true":"mine"}}'"#;
    shop.run(edit).fails_with("data.true is set by");
    shop.run(&format!("driftgate keep cm/odd; {edit}")).ok();
    shop.run("helm upgrade web ./web --disable-openapi-validation; helm rollback web").ok().says("is kept");
    assert_eq!(shop.field("configmap/odd", "/data/true"), "mine");
    shop.run("driftgate revert cm/odd data.true").ok();
    assert_eq!(shop.field("configmap/odd", "/data"), data);
}
