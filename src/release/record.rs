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

use super::{Driver, ReleaseId, manifest};
use crate::{
    field::{Doc, Json},
    object::{Declared, ObjectId},
};

const MAX_DECOMPRESSED: u64 = 24 << 20;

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

/// A record's content, or why there is none.
pub type Decoded = Result<Arc<Release>, DecodeError>;

#[derive(Debug)]
pub struct Release {
    pub id: ReleaseId,
    /// `name-version`, as Helm prints it.
    pub chart: String,
    /// The values that the user supplied, and the chart's own.
    pub values: Option<Doc>,
    pub defaults: Option<Doc>,
    pub first_deployed: Option<Timestamp>,
    /// Whether this revision was ever deployed, as opposed to failed or pending.
    pub went_through: bool,
    /// Whether Helm writes this release by server-side apply.
    pub server_side: bool,
    /// The first document that could not be read. An object that is not found may be in there.
    pub unreadable: Option<DecodeError>,
    /// Sorted by identity, each with a hash of the YAML document it came from.
    objects: Vec<(Arc<Declared>, u64)>,
    /// The user names of the ServiceAccounts in the manifest and the hooks.
    accounts: Vec<String>,
    /// The kind and name of each hook.
    hooks: Vec<(String, String)>,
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
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hook {
    kind: String,
    name: String,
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
        let (mut objects, mut unreadable) = (Vec::new(), None);
        let mut size = 0;
        for (index, text) in manifest::documents(&stored.manifest).into_iter().enumerate() {
            let mut hasher = DefaultHasher::new();
            text.hash(&mut hasher);
            let shared = known.remove(&hasher.finish()).map(|objects| objects.into_values().cloned().collect());
            let Some(parsed) = shared.or_else(|| manifest::objects(text, &id)) else {
                unreadable.get_or_insert(DecodeError::Manifest(index + 1));
                continue;
            };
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

        let hooks = stored.hooks.unwrap_or_default();
        let hook_accounts = (hooks.iter().filter(|hook| hook.kind == "ServiceAccount"))
            .filter_map(|hook| manifest::objects(&hook.manifest, &id))
            .flatten();
        let accounts = objects
            .iter()
            .map(|(object, _)| object.clone())
            .chain(hook_accounts)
            .filter(|object| object.id.is("ServiceAccount"));
        Ok(Self {
            accounts: accounts
                .map(|account| format!("system:serviceaccount:{}:{}", account.id.namespace, account.id.name))
                .collect(),
            chart: format!("{}-{}", stored.chart.metadata.name, stored.chart.metadata.version),
            values: stored.config.map(|values| values.json().to_doc()),
            defaults: stored.chart.values.map(|values| values.json().to_doc()),
            first_deployed: stored.info.first_deployed.parse().ok(),
            went_through: matches!(stored.info.status.as_str(), "deployed" | "superseded" | "uninstalling"),
            server_side: stored.apply_method == "ssa",
            hooks: hooks.into_iter().map(|hook| (hook.kind, hook.name)).collect(),
            unreadable,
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

    pub fn has_hook(&self, id: &ObjectId) -> bool {
        self.hooks.iter().any(|(kind, name)| *kind == id.kind && *name == id.name)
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

#[cfg(test)]
pub mod tests {
    use std::io::Write;

    use serde_json::{Value, json};

    use super::*;
    use crate::release::RELEASE_NAME;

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
    fn json_objects_need_no_separator() {
        let account = |name| {
            format!(
                r#"{{"apiVersion":"v1","kind":"ServiceAccount","metadata":{{"name":"{name}"}},"a":"\ud83d\ude00"}}"#
            )
        };
        let release = decode(&format!("{}\n{}\n", account("a"), account("b")), &[]).unwrap();
        assert_eq!((release.objects().count(), release.unreadable), (2, None));
    }

    #[test]
    fn a_broken_document_costs_only_itself_and_is_not_quoted() {
        let release = decode(&format!("{HEAD}---\npassword: [hunter2"), &[]).unwrap();
        assert_eq!((release.objects().count(), release.unreadable), (1, Some(DecodeError::Manifest(2))));
    }

    #[test]
    fn a_record_past_the_size_limit_is_refused() {
        assert_eq!(decode(&" ".repeat(25 << 20), &[]).unwrap_err(), DecodeError::TooLarge);
    }
}
