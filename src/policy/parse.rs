//! Reading a policy as people type it, and saying where and why one is invalid.

use std::{collections::HashMap, fmt, sync::LazyLock};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, IgnoredAny},
};

use super::{Allow, AllowKeys, Frozen, KEY, KEYS, Mode, OnUpgrade, Policy};
use crate::{
    field::Json,
    owner::{self, Owners},
    patterns::Glob,
};

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct PolicyError(String);

impl Policy {
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        Self::read(text, None)
    }

    pub fn from_config_map(config_map: Json) -> Result<Self, PolicyError> {
        let text =
            config_map.text(&["data", KEY]).ok_or_else(|| PolicyError(format!("the ConfigMap has no key {KEY}")))?;
        Self::read(text, Some(config_map))
    }

    fn read(text: &str, config_map: Option<Json>) -> Result<Self, PolicyError> {
        // Text copied from a web page has no-break spaces, which look like spaces but are not in YAML.
        let text = text.replace('\u{a0}', " ");
        // One pass for each reader, since serde's `flatten` would lose the line numbers of errors.
        from_yaml::<HashMap<TopLevelKey, IgnoredAny>>(&text)?;
        let mut policy = from_yaml::<Self>(&text)?;
        policy.owners = Owners::new(from_yaml(&text)?, config_map);
        for (index, rule) in policy.rules.iter_mut().enumerate() {
            rule.name.get_or_insert_with(|| format!("rules[{index}]"));
        }
        Ok(policy)
    }
}

fn from_yaml<T: DeserializeOwned + Default>(text: &str) -> Result<T, PolicyError> {
    let options = serde_saphyr::options! { with_snippet: false };
    Ok(serde_saphyr::from_str_with_options::<Option<T>>(text, options)?.unwrap_or_default())
}

/// A key that the policy or an owner reads.
#[derive(PartialEq, Eq, Hash)]
struct TopLevelKey;

impl<'de> Deserialize<'de> for TopLevelKey {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        static KNOWN: LazyLock<Vec<&str>> = LazyLock::new(|| [KEYS, owner::Config::KEYS].concat());
        let key = String::deserialize(input)?;
        if KNOWN.contains(&key.as_str()) { Ok(Self) } else { Err(de::Error::unknown_field(&key, &KNOWN)) }
    }
}

impl From<serde_saphyr::Error> for PolicyError {
    fn from(error: serde_saphyr::Error) -> Self {
        let serde_saphyr::Error::SerdeUnknownField { field, expected, location } = &error else {
            return Self(error.render_with_formatter(&serde_saphyr::UserMessageFormatter));
        };
        let nearest =
            expected.iter().min_by_key(|key| strsim::damerau_levenshtein(&key.to_lowercase(), &field.to_lowercase()));
        Self(format!(
            "unknown key {field:?} at line {}; the nearest valid key is {:?} (valid here: {})",
            location.line(),
            nearest.unwrap_or(&""),
            expected.join(", ")
        ))
    }
}

/// A kind in any case, or its resource as kubectl and RBAC spell it, such as `deployments`.
#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub(super) struct Kind(Vec<Glob<true>>);

impl From<String> for Kind {
    fn from(text: String) -> Self {
        let singulars = [("s", ""), ("es", ""), ("ies", "y")]
            .map(|(plural, singular)| Some(format!("{}{singular}", text.strip_suffix(plural)?)));
        let singulars = singulars.into_iter().flatten().filter(|word| word.bytes().all(|c| c.is_ascii_alphanumeric()));
        Self(singulars.chain([text]).map(Glob::from).collect())
    }
}

impl Kind {
    pub fn matches(&self, kind: &str) -> bool {
        self.0.iter().any(|spelling| spelling.matches(kind))
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Version;

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        choose("version", &text, &[("1", ())]).map(|()| Self)
    }
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct OwnerName(pub String);

impl TryFrom<String> for OwnerName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let names: Vec<_> =
            Owners::default().iter().map(|owner| (owner.profile().name, owner.profile().name)).collect();
        choose("owners", &text, &names).map(|name| Self(name.into()))
    }
}

impl TryFrom<AllowKeys> for Allow {
    type Error = &'static str;

    fn try_from(keys: AllowKeys) -> Result<Self, &'static str> {
        match keys {
            AllowKeys { users: None, groups: None, paths: None } => {
                Err("an allow entry needs users, groups or paths; an empty one would allow every edit")
            }
            keys => Ok(Self(keys)),
        }
    }
}

fn choose<T: Copy>(key: &str, text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let folded = |word: &str| word.trim().to_lowercase().replace(['-', '_'], "");
    // In the chart's values, which are YAML 1.1, an unquoted `off` arrives as false.
    let word = Some(folded(text)).filter(|word| word != "false").unwrap_or_else(|| "off".into());
    choices.iter().find(|(name, _)| folded(name) == word).map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        format!("{key} is {text:?}, expected {}", names.join(" or "))
    })
}

macro_rules! choices {
    ($type:ty, $key:literal, $($name:literal => $variant:ident),+) => {
        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(match self { $(Self::$variant => $name),+ })
            }
        }

        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                choose($key, &text, &[$(($name, Self::$variant)),+])
            }
        }
    };
}

choices!(Mode, "mode", "off" => Off, "annotate" => Annotate, "warn" => Warn, "deny" => Deny);
choices!(OnUpgrade, "onUpgrade", "reset" => Reset, "reset-all" => ResetAll, "leave" => Leave, "refuse" => Refuse);
choices!(Frozen, "frozen", "off" => Off, "warn" => Warn, "deny" => Deny);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_type_it_reads_like_a_clean_one() {
        let clean = "mode: deny\nfrozen: 'off'\nrules:\n- {match: {namespaces: [a]}, onUpgrade: reset-all}\n";
        let typed = "\u{feff}# ours\r\n---\r\nmode: Deny # strict\r\nfrozen:\u{a0}off\r\nallow:\r\nversion:\r\nrules:\r\n- match:\r\n    namespaces: a\r\n    labels:\r\n  onUpgrade: Reset_All\r\n  thaw:\r\n";
        assert_eq!(format!("{:?}", Policy::parse(typed).unwrap()), format!("{:?}", Policy::parse(clean).unwrap()));
    }

    #[test]
    fn an_empty_file_is_the_default_policy() {
        for text in ["", "# nothing\n", "{}", "---\n"] {
            assert_eq!(format!("{:?}", Policy::parse(text).unwrap()), format!("{:?}", Policy::default()));
        }
    }

    #[test]
    fn an_invalid_policy_names_the_line_and_the_cause() {
        for (text, cause) in [
            (
                "mode: warn\nonUpgade: reset",
                r#"unknown key "onUpgade" at line 2; the nearest valid key is "onUpgrade""#,
            ),
            ("rules:\n- match: {namespace: [a]}", r#"the nearest valid key is "namespaces""#),
            ("version: 1\nmode: block", r#"mode is "block", expected off or annotate or warn or deny"#),
            ("mode: warn\nversion: 2", r#"version is "2", expected 1"#),
            ("rules:\n- freeze: ['spec.ports[0]']", "by key"),
            ("allow:\n- users:", "would allow every edit"),
            ("mode: warn\nmode: deny", "duplicate"),
        ] {
            let error = Policy::parse(text).unwrap_err().to_string();
            assert!(error.contains(cause) && error.contains("line 2"), "{error}");
        }
    }
}
