//! The policy: defaults, and rules that change them for some objects.

mod parse;
mod resolve;

pub use parse::PolicyError;
pub use resolve::{Labels, ObjectScope, Scope, Settings};

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use self::parse::{Kind, OwnerName, Version};
use crate::{
    field::Path,
    owner::Owners,
    patterns::{Glob, List},
};

/// The ConfigMap, in driftgate's namespace, and its key.
pub const CONFIG_MAP: &str = "driftgate-policy";
pub const KEY: &str = "policy.yaml";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    version: Option<Version>,
    mode: Option<Mode>,
    on_upgrade: Option<OnUpgrade>,
    frozen: Option<Frozen>,
    allow: List<Allow>,
    rules: List<Rule>,
    /// They read their own keys of the same file.
    #[serde(skip)]
    pub owners: Owners,
}

const KEYS: &[&str] = &["version", "mode", "onUpgrade", "frozen", "allow", "rules"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Mode {
    Off,
    Annotate,
    #[default]
    Warn,
    Deny,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum OnUpgrade {
    #[default]
    Reset,
    ResetAll,
    Leave,
    Refuse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Frozen {
    Off,
    #[default]
    Warn,
    Deny,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "AllowKeys")]
struct Allow(AllowKeys);

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AllowKeys {
    users: Option<List<Glob>>,
    groups: Option<List<Glob>>,
    paths: Option<List<Path>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rule {
    name: Option<String>,
    #[serde(rename = "match")]
    matcher: Option<Matcher>,
    mode: Option<Mode>,
    on_upgrade: Option<OnUpgrade>,
    frozen: Option<Frozen>,
    allow: List<Allow>,
    freeze: List<Path>,
    thaw: List<Path>,
    hint: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Matcher {
    namespaces: Option<List<Glob>>,
    namespace_labels: Option<BTreeMap<String, Glob>>,
    owners: Option<List<OwnerName>>,
    releases: Option<List<Glob>>,
    kinds: Option<List<Kind>>,
    names: Option<List<Glob>>,
    labels: Option<BTreeMap<String, Glob>>,
}

/// A one-line summary.
impl fmt::Display for Policy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (mode, on_upgrade, frozen) =
            (self.mode.unwrap_or_default(), self.on_upgrade.unwrap_or_default(), self.frozen.unwrap_or_default());
        let rules: Vec<_> = self.rules.iter().filter_map(|rule| rule.name.as_deref()).collect();
        write!(
            out,
            "mode {mode}, onUpgrade {on_upgrade}, frozen {frozen}, allow entries {}, rules [{}]",
            self.allow.len(),
            rules.join(", ")
        )
    }
}
