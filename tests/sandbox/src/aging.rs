//! Making a release old. The API server lets nobody set its own timestamps, so this writes to etcd.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::{Shell, eventually, tool};

impl Shell {
    /// Moves every time on the release's records and objects back by `age`.
    pub fn age(&self, release: &str, age: Duration) {
        let etcdctl =
            format!("'{}' --endpoints=127.0.0.1:{}", tool("kubernetes", "etcdctl").display(), self.access.etcd_port);
        let keys = self.run(&format!("{etcdctl} get --prefix --keys-only /registry/")).ok().stdout;
        let get = "kubectl get -o json --show-managed-fields --ignore-not-found";
        let records = self.run(&format!("{get} secrets -l owner=helm,name={release}")).ok().json();
        let objects = self.run(&format!("helm get manifest {release} | {get} -f -")).ok().json();

        for mut object in [records, objects].into_iter().flat_map(items) {
            let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
            let [kind, namespace, name] = ["/kind", "/metadata/namespace", "/metadata/name"].map(text);
            // Such as /registry/services/specs/shop/web, or /registry/example.com/widgets/shop/web.
            let (folder, end) =
                (format!("/{}s/", kind.to_lowercase()), format!("/{namespace}/{name}").replace("//", "/"));
            let is_its_key = |key: &&str| key.contains(&folder) && key.ends_with(&end) && !key.contains("/endpoints/");
            let key = keys.lines().find(is_its_key).unwrap_or_else(|| panic!("etcd has no key for {kind}/{name}"));

            let created = turn_back(&mut object["metadata"], age);
            // The API server reads JSON, whichever encoding it writes.
            self.pipe(&object.to_string(), &format!("{etcdctl} put '{key}'")).ok();
            eventually("the API server shows the older object", || {
                self.get(&format!("{kind}/{name}"))["metadata"]["creationTimestamp"] == created
            });
        }
    }
}

fn items(mut list_or_object: Value) -> Vec<Value> {
    list_or_object.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or(vec![list_or_object])
}

/// Returns the new time of creation.
fn turn_back(metadata: &mut Value, age: Duration) -> Value {
    let earlier =
        |time: &mut Value| *time = (time.as_str().unwrap().parse::<Timestamp>().unwrap() - age).to_string().into();
    metadata.as_object_mut().unwrap().remove("resourceVersion");
    earlier(&mut metadata["creationTimestamp"]);
    for manager in metadata["managedFields"].as_array_mut().unwrap() {
        manager.get_mut("time").map(earlier);
    }
    for label in ["/labels/createdAt", "/labels/modifiedAt"] {
        if let Some(seconds) = metadata.pointer_mut(label) {
            *seconds = (seconds.as_str().unwrap().parse::<u64>().unwrap() - age.as_secs()).to_string().into();
        }
    }
    metadata["creationTimestamp"].clone()
}
