//! Helm's writes for one release to an object of another. None leaves a release stuck.

use sandbox::Helm;
use serde_json::json;

use crate::{
    fixture::{MONTHS, Shop},
    helm_writes::EXTRA,
};

on_both_helms!(
    the_former_owner_of_an_object_can_be_upgraded_and_uninstalled,
    a_hook_may_replace_an_object_of_another_release
);

fn the_former_owner_of_an_object_can_be_upgraded_and_uninstalled(helm: Helm) {
    let (shop, elsewhere) = (Shop::empty(helm, "mode=deny"), Shop::empty(helm, ""));
    let object = |name: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: {}}}}}", shop.namespace)
    };
    shop.chart("heir").template("all", &["near", "dropped", "far", "own"].map(object).join("\n---\n"));
    shop.chart("former").template("near", &object("near")).template("dropped", &object("dropped"));
    elsewhere.chart("former").template("far", &object("far"));
    for former in [&shop, &elsewhere] {
        former.run("helm install former ./former").silent();
    }
    shop.age("former", MONTHS);
    shop.run("helm install heir ./heir --take-ownership").silent();

    let cause = |former: &Shop, name: &str| {
        format!("Helm release {}/former lists configmap/{name} too, and deletes it", former.namespace)
    };
    shop.run("rm former/templates/dropped.yaml; helm upgrade former ./former").ok().says(&cause(&shop, "dropped"));
    // That upgrade took back what it still lists.
    shop.run("helm upgrade heir ./heir --take-ownership").silent();
    elsewhere.run("helm uninstall former").ok().says(&cause(&elsewhere, "far"));
    let uninstall = shop.run("helm uninstall former").ok().says(&cause(&shop, "near"));
    shop.run(&uninstall.after("to bring it back now: ")).ok().says("configmap/near recreated");
    assert_eq!(shop.audited("warned").len(), 3);
    shop.run("kubectl delete configmap/near").fails_with("denies this delete");
}

fn a_hook_may_replace_an_object_of_another_release(helm: Helm) {
    let shop = Shop::installed(helm, "mode=deny");
    let hook = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, annotations: {helm.sh/hook: pre-install}}}";
    shop.chart("app").template("hook", hook).template("extra", EXTRA);
    shop.run("helm install app ./app").ok().says("/app lists configmap/web too, and deletes it");
}

#[test]
fn create_namespace_leaves_the_namespace_of_another_release_as_it_is() {
    for (helm, mode) in [(Helm::V4, "deny"), (Helm::V3, "deny"), (Helm::V4, "warn")] {
        let shop = Shop::empty(helm, "");
        let name = format!("{}-team", shop.namespace);
        let namespace = format!(
            "apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}, labels: {{mode: {mode}, tier: '{{{{ .Values.tier }}}}'}}}}"
        );
        shop.chart("teams").template("namespace", &namespace);
        shop.chart("app").template("extra", EXTRA);
        shop.run("helm install teams ./teams --set tier=gold").silent();
        let labels =
            || ["mode", "tier"].map(|key| shop.field(&format!("namespace/{name}"), &format!("/metadata/labels/{key}")));

        shop.run(&format!(
            "for app in a b; do helm4 install $app ./app -n {name} --create-namespace --take-ownership; done"
        ))
        .silent();
        assert_eq!(labels(), [mode, "gold"]);
        shop.run("driftgate status teams; helm upgrade teams ./teams --set tier=silver").silent();
        assert_eq!(labels(), [mode, "silver"]);
    }
}

#[test]
fn the_crds_folder_passes_over_an_equal_crd_of_another_release_and_is_named_if_it_differs() {
    let shop = Shop::empty(Helm::V4, "mode=deny");
    let group = format!("{}.example.com", shop.namespace);
    let crd = |description: &str| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "description": description}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("gears.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Gear", "plural": "gears"},
                     "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]},
        })
        .to_string()
    };
    shop.chart("gears").template("crd", &crd("first"));
    shop.chart("app").file("crds/gears.yaml", &crd("first"));
    shop.run("helm install gears ./gears; helm install one ./app; driftgate status gears").silent();
    shop.run(&format!("kubectl delete crd/gears.{group}")).fails_with("denies this delete");

    shop.chart("app").file("crds/gears.yaml", &crd("second"));
    let refusal =
        shop.run("helm install two ./app").fails_with("helm install applies the crds/ of its chart").lacks("keep");
    shop.run(&format!("helm install two ./app {}", refusal.after("add: "))).silent();
}
