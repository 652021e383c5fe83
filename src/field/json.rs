//! A JSON document packed into one buffer.
//!
//! Every value is a tag and, for text and containers, a length. So reading a document allocates no
//! tree, skipping a subtree is one jump, and comparing two subtrees is one `memcmp`.

use std::{borrow::Cow, fmt, iter};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

const NULL: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const INTEGER: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
const LIST: u8 = 6;
const MAP: u8 = 7;
/// From here up, the tag is itself a small integer. That bounds how much larger than its text a document gets.
const SMALL: u8 = 8;

/// A tag and a 32-bit length.
const HEADER: usize = 5;

/// Anything nested deeper reads as null. No manifest goes that deep, and refusing the request
/// instead would let it through unchecked.
const MAX_DEPTH: u8 = 110;

/// An owned document.
#[derive(Clone, PartialEq, Eq)]
pub struct Doc(Vec<u8>);

/// One value inside a [`Doc`]. Equality is exact, down to the order of keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Json<'a>(&'a [u8]);

impl Doc {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        // Packed, a typical object is a fifth larger than its text.
        let mut packed = Vec::with_capacity(text.len() + text.len() / 4 + 2 * HEADER);
        let mut input = serde_json::Deserializer::from_str(text);
        Packer(&mut packed, 0).deserialize(&mut input)?;
        input.end().map(|()| Self(packed))
    }

    pub fn json(&self) -> Json<'_> {
        Json(&self.0)
    }
}

impl From<&Value> for Doc {
    fn from(value: &Value) -> Self {
        let mut doc = Self::deserialize(value).expect("every JSON value can be packed");
        doc.0.shrink_to_fit();
        doc
    }
}

impl<'a> Json<'a> {
    pub fn size(self) -> usize {
        self.0.len()
    }

    pub fn is_map(self) -> bool {
        self.0[0] == MAP
    }

    pub fn is_list(self) -> bool {
        self.0[0] == LIST
    }

    pub fn is_true(self) -> bool {
        self.0[0] == TRUE
    }

    pub fn is_container(self) -> bool {
        self.is_map() || self.is_list()
    }

    /// Whether Go would omit this value as empty.
    pub fn is_blank(self) -> bool {
        match self.0[0] {
            NULL | FALSE => true,
            MAP => self.entries().all(|(_, value)| value.is_blank()),
            TEXT | LIST => self.0.len() == HEADER,
            _ => self.as_i64() == Some(0),
        }
    }

    pub fn as_str(self) -> Option<&'a str> {
        (self.0[0] == TEXT).then(|| str::from_utf8(&self.0[HEADER..]).ok())?
    }

    pub fn as_i64(self) -> Option<i64> {
        self.0[0].checked_sub(SMALL).map(i64::from).or_else(|| self.number(INTEGER).map(i64::from_le_bytes))
    }

    fn number(self, tag: u8) -> Option<[u8; 8]> {
        (self.0[0] == tag).then(|| self.0[1..].try_into().ok())?
    }

    /// A string, number or boolean as text, without quotes.
    pub fn scalar(self) -> Option<Cow<'a, str>> {
        match self.0[0] {
            TEXT => self.as_str().map(Cow::Borrowed),
            NULL | LIST | MAP => None,
            _ => Some(self.to_value().to_string().into()),
        }
    }

    /// The items of a list; nothing for any other value.
    pub fn items(self) -> impl Iterator<Item = Json<'a>> + Clone {
        self.children(LIST)
    }

    /// The entries of a map. Kubernetes treats a null like a missing key, so nulls are left out.
    pub fn entries(self) -> impl Iterator<Item = (&'a str, Json<'a>)> {
        self.pairs().filter_map(|(key, value)| Some((key.as_str()?, value.non_null()?)))
    }

    pub fn get(self, key: &str) -> Option<Json<'a>> {
        self.pairs().find(|(name, _)| &name.0[HEADER..] == key.as_bytes())?.1.non_null()
    }

    pub fn at(self, keys: &[&str]) -> Option<Json<'a>> {
        keys.iter().try_fold(self, |value, key| value.get(key))
    }

    pub fn text(self, keys: &[&str]) -> Option<&'a str> {
        self.at(keys)?.as_str()
    }

    pub fn meta(self, key: &str) -> Option<&'a str> {
        self.text(&["metadata", key])
    }

    pub fn label(self, key: &str) -> Option<&'a str> {
        self.text(&["metadata", "labels", key])
    }

    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.text(&["metadata", "annotations", key])
    }

    /// Every string, number and boolean at or below this value.
    pub fn scalars(self) -> Vec<Cow<'a, str>> {
        let below = self.items().chain(self.entries().map(|(_, value)| value));
        self.scalar().into_iter().chain(below.flat_map(Self::scalars)).collect()
    }

    pub fn to_doc(self) -> Doc {
        Doc(self.0.to_vec())
    }

    pub fn to_value(self) -> Value {
        serde_json::to_value(self).expect("a packed value is JSON")
    }

    fn non_null(self) -> Option<Self> {
        (self.0[0] != NULL).then_some(self)
    }

    fn pairs(self) -> impl Iterator<Item = (Json<'a>, Json<'a>)> {
        let mut children = self.children(MAP);
        iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    fn children(self, tag: u8) -> impl Iterator<Item = Json<'a>> + Clone {
        let mut rest = if self.0[0] == tag { &self.0[HEADER..] } else { &[] };
        iter::from_fn(move || {
            let size = match *rest {
                [TEXT | LIST | MAP, a, b, c, d, ..] => HEADER + u32::from_le_bytes([a, b, c, d]) as usize,
                [INTEGER | FLOAT, ..] => 9,
                _ => 1,
            };
            rest.split_off(..size).map(Json)
        })
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self.0[0] {
            NULL => out.serialize_unit(),
            FALSE | TRUE => out.serialize_bool(self.0[0] == TRUE),
            INTEGER | SMALL.. => self.as_i64().serialize(out),
            FLOAT => self.number(FLOAT).map(f64::from_le_bytes).serialize(out),
            TEXT => self.as_str().serialize(out),
            LIST => out.collect_seq(self.items()),
            _ => out.collect_map(self.pairs()),
        }
    }
}

// A document may be a Secret, so debug output never shows its content.
impl fmt::Debug for Doc {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Doc({} bytes)", self.0.len())
    }
}

impl<'de> Deserialize<'de> for Doc {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut packed = Vec::new();
        Packer(&mut packed, 0).deserialize(input)?;
        Ok(Self(packed))
    }
}

/// The buffer, and the depth of the value to append.
struct Packer<'a>(&'a mut Vec<u8>, u8);

impl Packer<'_> {
    #[inline]
    fn put<E>(self, tag: u8, payload: &[u8]) -> Result<(), E> {
        self.0.push(tag);
        self.0.extend_from_slice(payload);
        Ok(())
    }

    #[inline]
    fn sized<E: de::Error>(self, tag: u8, fill: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<(), E> {
        self.0.extend_from_slice(&[tag, 0, 0, 0, 0]);
        let start = self.0.len();
        fill(self.0)?;
        let size = u32::try_from(self.0.len() - start).map_err(E::custom)?;
        self.0[start - 4..start].copy_from_slice(&size.to_le_bytes());
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Packer<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        if self.1 < MAX_DEPTH {
            input.deserialize_any(self)
        } else {
            IgnoredAny::deserialize(input).and_then(|_| self.put(NULL, &[]))
        }
    }
}

impl<'de> Visitor<'de> for Packer<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.put(NULL, &[])
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.put(if value { TRUE } else { FALSE }, &[])
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        match u8::try_from(value).ok().and_then(|small| small.checked_add(SMALL)) {
            Some(tag) => self.put(tag, &[]),
            None => self.put(INTEGER, &value.to_le_bytes()),
        }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        match i64::try_from(value) {
            Ok(value) => self.visit_i64(value),
            Err(_) => self.visit_f64(value as f64),
        }
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        // The API server writes 1.0 back as 1.
        if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
            self.visit_i64(value as i64)
        } else {
            self.put(FLOAT, &value.to_le_bytes())
        }
    }

    #[inline]
    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.sized(TEXT, |out| {
            out.extend_from_slice(value.as_bytes());
            Ok(())
        })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let depth = self.1 + 1;
        self.sized(LIST, |out| {
            while items.next_element_seed(Packer(out, depth))?.is_some() {}
            Ok(())
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let depth = self.1 + 1;
        self.sized(MAP, |out| {
            while entries.next_key_seed(Packer(out, 0))?.is_some() {
                entries.next_value_seed(Packer(out, depth))?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_document_comes_back_whole() {
        let value =
            json!({"a": [0, 247, 248, -2, 0.5, "é\n", null, true, false, {}, []], "": {"b": null}, "big": i64::MAX});
        let doc = Doc::parse(&value.to_string()).unwrap();
        assert_eq!(doc.json().to_value(), value);
    }

    #[test]
    fn a_null_reads_as_a_missing_key() {
        let doc = Doc::from(&json!({"a": null, "b": 1.0}));
        assert!(doc.json().get("a").is_none());
        assert_eq!(
            doc.json().entries().map(|(key, value)| (key, value.as_i64())).collect::<Vec<_>>(),
            [("b", Some(1))]
        );
    }

    #[test]
    fn what_is_nested_too_deeply_reads_as_null() {
        let nested = |depth, core| format!("{}{core}{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
        let doc = Doc::parse(&nested(100_000, "1")).unwrap();
        assert_eq!(doc.json().to_value().to_string(), nested(MAX_DEPTH.into(), "null"));
    }

    #[test]
    fn debug_output_hides_the_content() {
        assert_eq!(format!("{:?}", Doc::from(&json!("hunter2"))), "Doc(12 bytes)");
    }
}
