//! The policy: defaults, and rules that change them for some objects.

mod parse;
mod resolve;

pub use parse::PolicyError;
pub use resolve::{Labels, ObjectScope, Scope, Settings};

use std::{collections::BTreeMap, fmt};

use serde::Deserialize;

use self::parse::{Glob, Kind, List, Version};
use crate::field::Path;

/// The ConfigMap, in driftgate's namespace, and its key.
pub const CONFIG_MAP: &str = "driftgate-policy";
pub const KEY: &str = "policy.yaml";

/// The annotation on that ConfigMap by which a replica tells the others who has reconciled addons.
pub const SEEN_ADDON_MANAGER: &str = "addons.driftgate.io/manager";

const ADDON_MANAGERS: [&str; 2] = ["system:addon-manager", "aksService"];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    version: Option<Version>,
    mode: Option<Mode>,
    on_upgrade: Option<OnUpgrade>,
    frozen: Option<Frozen>,
    addon_managers: Option<List<Glob>>,
    storage_namespaces: List<String>,
    allow: List<Allow>,
    rules: List<Rule>,
    #[serde(skip)]
    seen_addon_manager: Option<String>,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
enum OwnerKind {
    Helm,
    Addon,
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
    owners: Option<List<OwnerKind>>,
    releases: Option<List<Glob>>,
    kinds: Option<List<Kind>>,
    names: Option<List<Glob>>,
    labels: Option<BTreeMap<String, Glob>>,
}

impl Policy {
    pub fn is_addon_manager(&self, user: &str) -> bool {
        match &self.addon_managers {
            Some(managers) => managers.iter().any(|manager| manager.matches(user)),
            None => ADDON_MANAGERS.contains(&user),
        }
    }

    /// Whether an addon manager is known to run in the cluster.
    pub fn knows_addon_manager(&self) -> bool {
        self.seen_addon_manager.as_ref().is_some_and(|user| self.is_addon_manager(user))
    }

    pub fn storage_namespaces(&self) -> &[String] {
        &self.storage_namespaces
    }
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
