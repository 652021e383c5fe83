//! The list of owners.

use serde::Deserialize;

use super::{Helm, Owner, OwnersUpdate, Ownership, Stored, addon::AddonManager};
use crate::{
    facts::{Facts, Lookup},
    field::Json,
    marks::DriftRecord,
    patterns::{Glob, List},
    request::Update,
};

/// The keys of the policy that configure owners.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    addon_managers: Option<List<Glob>>,
    storage_namespaces: List<String>,
}

impl Config {
    pub const KEYS: &[&str] = &["addonManagers", "storageNamespaces"];
}

/// In order of precedence: an object belongs to the first that owns it.
#[derive(Debug)]
pub struct Owners {
    /// Apart from the others, since the code for release records needs it too.
    pub helm: Helm,
    others: Vec<Box<dyn Owner>>,
}

/// Who makes an update.
pub enum Writer<'a> {
    Owner(OwnersUpdate<'a>),
    SomeoneElse(Ownership<'a>),
    /// Anyone, as nobody owns the object.
    Anyone,
}

impl Default for Owners {
    fn default() -> Self {
        Self::new(Config::default(), None)
    }
}

impl Owners {
    /// `config_map` is the policy's, on which owners note what they have learned.
    pub fn new(config: Config, config_map: Option<Json>) -> Self {
        Self {
            helm: Helm { storage_namespaces: config.storage_namespaces.to_vec() },
            others: vec![Box::new(AddonManager::new(config.addon_managers, config_map))],
        }
    }

    #[cfg(test)]
    pub fn add(&mut self, owner: impl Owner + 'static) {
        self.others.push(Box::new(owner));
    }

    pub fn iter(&self) -> impl Iterator<Item = &dyn Owner> {
        std::iter::once(&self.helm as &dyn Owner).chain(self.others.iter().map(Box::as_ref))
    }

    pub fn owner_of<'a>(&'a self, stored: &Stored, facts: &'a Facts) -> Result<Option<Ownership<'a>>, Lookup> {
        for owner in self.iter() {
            if let Some(ownership) = owner.owns(stored, facts)? {
                return Ok(Some(ownership));
            }
        }
        Ok(None)
    }

    /// `record` is that of the stored object.
    pub fn writer_of<'a>(
        &'a self,
        update: &Update,
        record: &DriftRecord,
        facts: &'a Facts,
    ) -> Result<Writer<'a>, Lookup> {
        let stored = Stored { id: &update.target.id, object: update.old, record };
        for owner in self.iter() {
            if let Some(its_update) = owner.makes_update(update, facts)? {
                return Ok(Writer::Owner(its_update));
            }
            if let Some(ownership) = owner.owns(&stored, facts)? {
                return Ok(Writer::SomeoneElse(ownership));
            }
        }
        Ok(Writer::Anyone)
    }

    /// The subject of "… owns it".
    pub fn none_of_them(&self) -> String {
        let programs: Vec<_> = self.iter().map(|owner| owner.profile().words.program).collect();
        format!("neither {}", programs.join(" nor "))
    }
}
