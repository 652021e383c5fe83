//! Which lists have keys and which groups of fields are one value, without any OpenAPI schema.

use std::{borrow::Cow, cell::OnceCell};

use super::{Claims, Json, Path, Step};

/// What is known about the structure of one object.
pub struct Shape<'a> {
    built_in: bool,
    object: Json<'a>,
    claims: OnceCell<Claims<'a>>,
}

impl<'a> Shape<'a> {
    pub fn new(object: Json<'a>, built_in: bool) -> Self {
        Self { built_in, object, claims: OnceCell::new() }
    }

    pub fn object(&self) -> Json<'a> {
        self.object
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in
    }

    pub fn claims(&self) -> &Claims<'a> {
        self.claims.get_or_init(|| Claims::of(self.object))
    }

    /// The key fields of the list at `path`, sorted. The table comes first because it is cheaper.
    pub fn keys(&self, path: &Path) -> Option<Vec<Cow<'static, str>>> {
        let mut names = path.keys();
        let known: &[&'static str] = match (names.next()?, names.next()) {
            _ if !self.built_in => &[],
            ("containers" | "initContainers" | "ephemeralContainers" | "env" | "volumes" | "imagePullSecrets", _) => {
                &["name"]
            }
            ("webhooks" | "resourceClaims" | "schedulingGates" | "claims", _) => &["name"],
            ("volumeMounts", _) => &["mountPath"],
            ("volumeDevices", _) => &["devicePath"],
            ("hostAliases", _) => &["ip"],
            ("topologySpreadConstraints", _) => &["topologyKey", "whenUnsatisfiable"],
            ("ports", Some("spec")) => &["port", "protocol"],
            ("ports", Some(_)) => &["containerPort", "protocol"],
            _ => &[],
        };
        if known.is_empty() {
            self.claims().keys(path)
        } else {
            Some(known.iter().map(|key| Cow::Borrowed(*key)).collect())
        }
    }

    /// Whether a mix of these versions of the map at `path` could be invalid, as one-of fields are.
    pub(super) fn is_one_value(&self, path: &Path, versions: &[Option<Json>]) -> bool {
        let disagree = |keys: &[&str], on: fn(Json, &str) -> Option<String>| {
            let variants: Vec<_> =
                versions.iter().flatten().filter_map(|map| keys.iter().find_map(|key| on(*map, key))).collect();
            variants.windows(2).any(|pair| pair[0] != pair[1])
        };
        let present = |map: Json, key: &str| map.get(key).map(|_| key.into());
        match path.0.as_slice() {
            [.., Step::Key(list), Step::Item(_)] => matches!(list.as_str(), "env" | "volumes"),
            [.., Step::Key(name)] => match name.as_str() {
                "livenessProbe" | "readinessProbe" | "startupProbe" | "postStart" | "preStop" => {
                    versions[..2].contains(&None)
                        || disagree(&["exec", "httpGet", "tcpSocket", "grpc", "sleep"], present)
                }
                "spec" if self.built_in => disagree(&["minAvailable", "maxUnavailable"], present),
                "port" if self.built_in => disagree(&["name", "number"], present),
                "defaultBackend" if self.built_in => disagree(&["service", "resource"], present),
                "strategy" | "updateStrategy" | "seccompProfile" | "appArmorProfile" => {
                    disagree(&["type"], |map, key| map.text(&[key]).map(Into::into))
                }
                _ => false,
            },
            _ => false,
        }
    }
}
