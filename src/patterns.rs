//! Lists and globs, as people type them in a policy.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, SeqAccess, Visitor},
};
use wildmatch::WildMatch;

/// A list, or its only item written without brackets, or nothing after the key.
#[derive(Debug)]
pub struct List<T>(Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ListVisitor(PhantomData)).map(Self)
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = Vec<T>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_str<E: de::Error>(self, item: &str) -> Result<Vec<T>, E> {
        Ok(vec![T::deserialize(item.into_deserializer())?])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Vec<T>, A::Error> {
        let items = Vec::<Option<T>>::deserialize(de::value::SeqAccessDeserializer::new(items))?;
        Ok(items.into_iter().flatten().collect())
    }
}

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Glob<const ANY_CASE: bool = false> {
    /// The text before the first wildcard, which rules out most candidates at once.
    prefix: String,
    pattern: WildMatch,
}

impl<const ANY_CASE: bool> From<String> for Glob<ANY_CASE> {
    fn from(text: String) -> Self {
        let pattern = if ANY_CASE { WildMatch::new_case_insensitive(&text) } else { WildMatch::new(&text) };
        Self { prefix: text.chars().take_while(|c| !ANY_CASE && !matches!(c, '*' | '?')).collect(), pattern }
    }
}

impl<const ANY_CASE: bool> Glob<ANY_CASE> {
    pub fn matches(&self, text: &str) -> bool {
        text.starts_with(&self.prefix) && self.pattern.matches(text)
    }
}
