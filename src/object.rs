//! The identity of an object, and a manifest's declaration of one.

use std::fmt;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::field::{Doc, Json, Shape};

/// The groups in client-go's scheme, for which clients send a strategic merge patch. CRDs and APIServices
/// are not among them, and are patched like custom resources.
const BUILT_IN_GROUPS: [&str; 16] = [
    "",
    "apps",
    "batch",
    "autoscaling",
    "policy",
    "admissionregistration.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// The same in every API version of the object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    pub kind: String,
    pub name: String,
    pub group: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
}

impl ObjectId {
    pub fn new(api_version: &str, kind: &str, object: Json) -> Self {
        Self {
            group: api_version.rsplit_once('/').map_or("", |(group, _)| group).into(),
            kind: kind.into(),
            name: object.meta("name").unwrap_or_default().into(),
            namespace: object.meta("namespace").unwrap_or_default().into(),
        }
    }

    pub fn is_built_in(&self) -> bool {
        BUILT_IN_GROUPS.contains(&self.group.as_str())
    }

    /// Whether this is the built-in kind of that name.
    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind && self.is_built_in()
    }

    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition" && self.group == "apiextensions.k8s.io"
    }

    pub fn shape<'a>(&self, object: Json<'a>) -> Shape<'a> {
        Shape::new(object, self.is_built_in())
    }

    /// Everything but the namespace, which a manifest gives even to cluster-scoped objects.
    pub fn name_key(&self) -> (&str, &str, &str) {
        (&self.kind, &self.name, &self.group)
    }
}

/// As kubectl takes it: `deployment/web`, `widget.example.com/web`.
impl fmt::Display for ObjectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let kind = self.kind.to_lowercase();
        if self.is_built_in() {
            write!(out, "{kind}/{}", self.name)
        } else {
            write!(out, "{kind}.{}/{}", self.group, self.name)
        }
    }
}

/// One particular object, and the API version to reach it by.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub id: ObjectId,
    pub api_version: String,
    /// Empty for whichever object has that name.
    pub uid: String,
}

impl Target {
    pub fn new(api_version: &str, kind: &str, object: Json) -> Self {
        Self {
            id: ObjectId::new(api_version, kind, object),
            api_version: api_version.into(),
            uid: object.meta("uid").unwrap_or_default().into(),
        }
    }

    /// Whichever object has the name that a manifest gives.
    pub fn declared(declared: &Declared) -> Self {
        Self { id: declared.id.clone(), api_version: declared.api_version().into(), uid: String::new() }
    }
}

/// An object as the API server holds it now.
#[derive(Clone)]
pub struct Live {
    pub target: Target,
    pub object: Doc,
}

pub fn is_terminating(object: Json) -> bool {
    object.meta("deletionTimestamp").is_some()
}

/// One object as its owner's manifest sets it.
#[derive(Debug)]
pub struct Declared {
    pub id: ObjectId,
    doc: Doc,
}

impl Declared {
    /// None if `manifest` is no Kubernetes object.
    pub fn new(mut manifest: Value, default_namespace: &str) -> Option<Self> {
        if manifest["kind"] == "Secret" && manifest["apiVersion"] == "v1" {
            store_secret_data(&mut manifest);
        }
        let doc = Doc::from(&manifest);
        let mut id = ObjectId::new(doc.json().text(&["apiVersion"])?, doc.json().text(&["kind"])?, doc.json());
        if id.namespace.is_empty() {
            id.namespace = default_namespace.into();
        }
        (!id.name.is_empty()).then_some(Self { id, doc })
    }

    pub fn json(&self) -> Json<'_> {
        self.doc.json()
    }

    pub fn api_version(&self) -> &str {
        self.json().text(&["apiVersion"]).unwrap_or_default()
    }

    pub fn describes(&self, id: &ObjectId) -> bool {
        self.id.name_key() == id.name_key() && (id.namespace.is_empty() || id.namespace == self.id.namespace)
    }
}

/// Spells a Secret's data as the API server stores it: `stringData` merged in, base64 on one line.
fn store_secret_data(secret: &mut Value) {
    let mut take = |key| {
        secret
            .as_object_mut()
            .and_then(|secret| secret.remove(key))
            .and_then(|data| serde_json::from_value(data).ok())
            .unwrap_or_default()
    };
    let (mut data, plain): (serde_json::Map<String, Value>, serde_json::Map<String, Value>) =
        (take("data"), take("stringData"));
    for value in data.values_mut() {
        *value = value.as_str().unwrap_or_default().replace(['\r', '\n'], "").into();
    }
    data.extend(
        plain.into_iter().map(|(key, value)| (key, BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into())),
    );
    secret["data"] = data.into();
}
