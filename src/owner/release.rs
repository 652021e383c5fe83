//! The content of a Helm release record: base64 of gzipped JSON, with the manifest as YAML inside.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    io::Read,
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::GzDecoder;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{
    Declared, ObjectId,
    helm::{Driver, MANAGED_BY, RELEASE_NAME, RELEASE_NAMESPACE, ReleaseId},
};
use crate::field::{Doc, Json};

const MAX_DECOMPRESSED: u64 = 24 << 20;
/// In one YAML document, with aliases expanded.
const MAX_NODES: usize = 150_000;
const MAX_DEPTH: usize = 100;

/// The messages never quote the record: it holds Secrets and values.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DecodeError {
    #[error("it is not base64 of gzipped JSON")]
    Encoding,
    #[error("it decompresses to more than {} MiB", MAX_DECOMPRESSED >> 20)]
    TooLarge,
    #[error("document {0} of its manifest is invalid YAML, or past the limits on size and nesting")]
    Manifest(usize),
}

#[derive(Debug)]
pub struct Release {
    pub id: ReleaseId,
    /// `name-version`, as Helm prints it.
    pub chart: String,
    /// The values that the user supplied, and the chart's own.
    pub values: Option<Doc>,
    pub defaults: Option<Doc>,
    pub first_deployed: Option<Timestamp>,
    /// Whether Helm writes this release by server-side apply.
    pub server_side: bool,
    /// Sorted by identity, each with a hash of the YAML document it came from.
    objects: Vec<(Arc<Declared>, u64)>,
    /// The user names of the ServiceAccounts in the manifest and the hooks.
    accounts: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    name: String,
    namespace: String,
    manifest: String,
    apply_method: String,
    config: Option<Doc>,
    chart: Chart,
    info: Info,
    hooks: Option<Vec<Hook>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chart {
    metadata: ChartName,
    values: Option<Doc>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChartName {
    name: String,
    version: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Info {
    first_deployed: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    kind: String,
    manifest: String,
}

impl Release {
    /// Decodes a record. Documents that one of `related` already has are shared, not parsed again.
    pub fn decode(driver: Driver, record: Json, related: &[Arc<Self>]) -> Result<Self, DecodeError> {
        let stored = unpack(driver, record.text(&["data", "release"]).unwrap_or_default())?;
        let id = ReleaseId::new(&stored.namespace, &stored.name);

        let mut known: HashMap<u64, BTreeMap<&ObjectId, &Arc<Declared>>> = HashMap::new();
        for (object, hash) in related.iter().filter(|release| release.id == id).flat_map(|release| &release.objects) {
            known.entry(*hash).or_default().insert(&object.id, object);
        }
        let mut objects = Vec::new();
        let mut size = 0;
        for (index, text) in documents(&stored.manifest).enumerate() {
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            let parsed = known
                .remove(&hasher.finish())
                .map(|objects| objects.into_values().cloned().collect())
                .or_else(|| parse(text, &id))
                .ok_or(DecodeError::Manifest(index + 1))?;
            // Aliases can make a manifest larger than its text.
            size += parsed.iter().map(|object| object.json().size() as u64).sum::<u64>();
            if size > MAX_DECOMPRESSED {
                return Err(DecodeError::TooLarge);
            }
            objects.extend(parsed.into_iter().map(|object| (object, hasher.finish())));
        }
        // Of two documents for one object, Helm applies the later one last.
        objects.reverse();
        objects.sort_by(|a, b| a.0.id.cmp(&b.0.id));
        objects.dedup_by(|a, b| a.0.id == b.0.id);

        let hooks = stored
            .hooks
            .iter()
            .flatten()
            .filter(|hook| hook.kind == "ServiceAccount")
            .flat_map(|hook| parse(&hook.manifest, &id))
            .flatten();
        let accounts = objects
            .iter()
            .map(|(object, _)| object.clone())
            .chain(hooks)
            .filter(|object| object.id.is("ServiceAccount"));
        Ok(Self {
            accounts: accounts
                .map(|account| format!("system:serviceaccount:{}:{}", account.id.namespace, account.id.name))
                .collect(),
            chart: format!("{}-{}", stored.chart.metadata.name, stored.chart.metadata.version),
            values: stored.config.map(|values| values.json().to_doc()),
            defaults: stored.chart.values.map(|values| values.json().to_doc()),
            first_deployed: stored.info.first_deployed.parse().ok(),
            server_side: stored.apply_method == "ssa",
            objects,
            id,
        })
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Declared>> {
        self.objects.iter().map(|(object, _)| object)
    }

    pub fn find(&self, id: &ObjectId) -> Option<&Arc<Declared>> {
        let start = self.objects.partition_point(|(object, _)| object.id.name_key() < id.name_key());
        let same_name = self.objects[start..]
            .iter()
            .map(|(object, _)| object)
            .take_while(|object| object.id.name_key() == id.name_key());
        same_name.into_iter().find(|object| object.describes(id))
    }

    pub fn has_account(&self, user: &str) -> bool {
        self.accounts.iter().any(|account| account == user)
    }

    /// The bytes that `releases` occupy together, counting shared objects once.
    pub fn footprint<'a>(releases: impl Iterator<Item = &'a Self>) -> usize {
        const PER_ALLOCATION: usize = 400;
        let mut objects = HashMap::new();
        let mut size = 0;
        for release in releases {
            objects
                .extend(release.objects().map(|object| (Arc::as_ptr(object), object.json().size() + PER_ALLOCATION)));
            size += [&release.values, &release.defaults]
                .into_iter()
                .flatten()
                .map(|values| values.json().size())
                .sum::<usize>()
                + PER_ALLOCATION;
        }
        size + objects.values().sum::<usize>()
    }
}

fn unpack(driver: Driver, data: &str) -> Result<Stored, DecodeError> {
    let decode = |text: &[u8]| BASE64_STANDARD.decode(text).map_err(|_| DecodeError::Encoding);
    let gzipped = match driver {
        Driver::Secret => decode(&decode(data.as_bytes())?)?,
        Driver::ConfigMap => decode(data.as_bytes())?,
    };
    let mut json = String::new();
    let mut reader = GzDecoder::new(gzipped.as_slice()).take(MAX_DECOMPRESSED);
    let stored = reader.read_to_string(&mut json).ok().and_then(|_| serde_json::from_str(&json).ok());
    stored.ok_or(if reader.limit() == 0 { DecodeError::TooLarge } else { DecodeError::Encoding })
}

fn documents(manifest: &str) -> impl Iterator<Item = &str> {
    let separators = manifest
        .match_indices("\n---")
        .filter(|(at, _)| manifest[at + 4..].chars().next().is_none_or(char::is_whitespace));
    let mut start = 0;
    separators
        .map(|(at, _)| at + 1)
        .chain([manifest.len()])
        .map(move |end| &manifest[std::mem::replace(&mut start, end)..end])
}

/// Reads one document as Go does, and adds the ownership metadata that Helm adds.
fn parse(text: &str, release: &ReleaseId) -> Option<Vec<Arc<Declared>>> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
        budget: serde_saphyr::budget! { max_nodes: MAX_NODES, max_depth: MAX_DEPTH, max_total_scalar_bytes: 8 << 20, enforce_alias_anchor_ratio: false },
    };
    let mut document: Value = serde_saphyr::from_str_with_options(text, options).ok()?;
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let manifests = match document.get_mut("items").and_then(Value::as_array_mut) {
        Some(items) if is_list => std::mem::take(items),
        _ => vec![document],
    };
    let owned = manifests.into_iter().filter(|manifest| manifest["metadata"].is_object()).filter_map(|mut manifest| {
        let ownership = [
            ("labels", MANAGED_BY, "Helm"),
            ("annotations", RELEASE_NAME, &release.name),
            ("annotations", RELEASE_NAMESPACE, &release.namespace),
        ];
        for (section, key, value) in ownership {
            let section = &mut manifest["metadata"][section];
            if !section.is_object() {
                *section = Value::Null;
            }
            section[key] = value.into();
        }
        Declared::new(manifest, &release.namespace).map(Arc::new)
    });
    Some(owned.collect())
}

#[cfg(test)]
pub mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    /// The `data.release` of a ConfigMap record.
    pub fn pack(release: &Value) -> String {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(release.to_string().as_bytes()).unwrap();
        BASE64_STANDARD.encode(gzip.finish().unwrap())
    }

    pub fn decode(manifest: &str, related: &[Arc<Release>]) -> Result<Release, DecodeError> {
        let record =
            json!({"data": {"release": pack(&json!({"name": "web", "namespace": "shop", "manifest": manifest}))}});
        Release::decode(Driver::ConfigMap, Doc::from(&record).json(), related)
    }

    fn only(manifest: &str) -> Value {
        decode(manifest, &[]).unwrap().objects().next().unwrap().json().to_value()
    }

    const HEAD: &str = "---\n# Source: a\napiVersion: v1\nkind: Secret\nmetadata: {name: a}\n";

    #[test]
    fn yaml_reads_as_go_reads_it() {
        let spec = "spec:\n  mode: 0644\n  flag: yes\n  twice: 1\n  twice: 2\n  big: 9007199254740993\n  a: &x {k: v}\n  b: {<<: *x, l: w}\n  8080: port\n  day: 2001-01-01\n";
        let expected = json!({"mode": 420, "flag": true, "twice": 2, "big": 9007199254740993_i64, "a": {"k": "v"}, "b": {"k": "v", "l": "w"}, "8080": "port", "day": "2001-01-01"});
        assert_eq!(only(&format!("{HEAD}{spec}"))["spec"], expected);
    }

    #[test]
    fn string_data_becomes_data_and_helm_adds_its_metadata() {
        let secret = only(&format!("{HEAD}stringData: {{a: x}}\ndata:\n  b: |\n    eQ\n    ==\n"));
        assert_eq!(secret["data"], json!({"a": "eA==", "b": "eQ=="}));
        assert_eq!(secret["metadata"]["annotations"][RELEASE_NAME], "web");
    }

    #[test]
    fn lists_are_flattened_and_empty_documents_skipped() {
        let manifest = "---\n# nothing\n---\napiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}\n---\n";
        assert!(decode(manifest, &[]).unwrap().has_account("system:serviceaccount:shop:a"));
    }

    #[test]
    fn an_unchanged_document_is_shared_between_revisions() {
        let first = Arc::new(decode(HEAD, &[]).unwrap());
        let second = decode(HEAD, std::slice::from_ref(&first)).unwrap();
        assert!(Arc::ptr_eq(first.objects().next().unwrap(), second.objects().next().unwrap()));
    }

    #[test]
    fn bombs_and_broken_manifests_are_refused_without_quoting_them() {
        let laughs: String =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
        assert_eq!(decode(&format!("a0: &a0 x\n{laughs}"), &[]).unwrap_err(), DecodeError::Manifest(1));
        assert_eq!(decode(&format!("{HEAD}---\npassword: [hunter2"), &[]).unwrap_err(), DecodeError::Manifest(2));
        assert_eq!(decode(&" ".repeat(25 << 20), &[]).unwrap_err(), DecodeError::TooLarge);
    }
}
