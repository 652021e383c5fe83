//! The one syntax for naming fields, shared by policy, annotations and output.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::{self, Display, Write},
    ops::Bound,
    str::FromStr,
};

use serde::{Deserialize, Serialize, Serializer};

use super::Json;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    Key(String),
    /// A list item, by the values of its key fields, sorted by field.
    Item(Vec<(String, String)>),
    AnyKey,
    AnyItem,
}

/// Names a field and everything below it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Path(pub Vec<Step>);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text:?} is not a field path: {cause}")]
pub struct PathError {
    text: String,
    cause: &'static str,
}

impl Step {
    /// Whether the two can name the same field. An item may be named by only some of its keys.
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Key(a), Self::Key(b)) => a == b,
            (Self::Item(a), Self::Item(b)) => {
                a.iter().all(|key| b.contains(key)) || b.iter().all(|key| a.contains(key))
            }
            (Self::AnyKey | Self::Key(_), Self::AnyKey | Self::Key(_)) => true,
            (Self::AnyItem | Self::Item(_), Self::AnyItem | Self::Item(_)) => true,
            _ => false,
        }
    }

    fn names(&self, item: Json) -> bool {
        matches!(self, Self::Item(keys) if keys.iter().all(|(key, value)| key_value(item, key).is_some_and(|found| found == *value)))
    }

    fn select<'a>(&self, parent: Json<'a>) -> Vec<Json<'a>> {
        match self {
            Self::Key(key) => parent.get(key).into_iter().collect(),
            Self::Item(_) => parent.items().filter(|item| self.names(*item)).collect(),
            Self::AnyKey => parent.entries().map(|(_, value)| value).collect(),
            Self::AnyItem => parent.items().collect(),
        }
    }
}

/// The value of one of an item's key fields. Manifests often leave `protocol` to its default.
pub(super) fn key_value<'a>(item: Json<'a>, key: &str) -> Option<std::borrow::Cow<'a, str>> {
    item.get(key).and_then(Json::scalar).or_else(|| (key == "protocol").then_some("TCP".into()))
}

/// The rest of each path, under its first step.
pub(super) fn by_first_step<'a>(paths: &[&'a [Step]]) -> BTreeMap<&'a Step, Vec<&'a [Step]>> {
    let mut tails = BTreeMap::<_, Vec<_>>::new();
    for (head, tail) in paths.iter().filter_map(|path| path.split_first()) {
        tails.entry(head).or_default().push(tail);
    }
    tails
}

/// Whether one of these paths ends here, and so names the whole value.
pub(super) fn is_whole(paths: &[&[Step]]) -> bool {
    paths.iter().any(|path| path.is_empty())
}

impl Path {
    pub fn of(keys: &[&str]) -> Self {
        Self(keys.iter().map(|key| Step::Key((*key).into())).collect())
    }

    /// Whether `other` is this field or lies below it.
    pub fn covers(&self, other: &Self) -> bool {
        self.0.len() <= other.0.len() && self.overlaps(other)
    }

    /// Whether either covers the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(a, b)| a.meets(b))
    }

    /// The part of this path that goes on below `ancestor`.
    pub fn below(&self, ancestor: &Self) -> Option<Self> {
        ancestor.covers(self).then(|| Self(self.0[ancestor.0.len()..].to_vec()))
    }

    /// Whether this is one of these annotations of the object itself.
    pub fn is_annotation_among(&self, annotations: &[&str]) -> bool {
        let mut keys = self.keys();
        keys.next().is_some_and(|key| annotations.contains(&key)) && keys.eq(["annotations", "metadata"])
    }

    /// Every value that the path names.
    pub fn select<'a>(&self, root: Json<'a>) -> Vec<Json<'a>> {
        self.0.iter().fold(vec![root], |found, step| found.into_iter().flat_map(|parent| step.select(parent)).collect())
    }

    pub fn get<'a>(&self, root: Json<'a>) -> Option<Json<'a>> {
        self.select(root).first().copied()
    }

    /// The map keys along the path, innermost first.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().rev().filter_map(|step| match step {
            Step::Key(key) => Some(key.as_str()),
            _ => None,
        })
    }

    /// `leaf` inside maps with this path's keys, each after `prefix`.
    pub fn nest(&self, prefix: &str, leaf: serde_json::Value) -> serde_json::Value {
        self.keys().fold(leaf, |inner, key| serde_json::json!({format!("{prefix}{key}"): inner}))
    }

    /// Reads a comma-separated list. Commas inside brackets belong to their path.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, PathError> {
        let separator = |c: char| c == ',' || c.is_whitespace();
        let mut paths = Vec::new();
        let mut rest = text.trim_start_matches(separator);
        while !rest.is_empty() {
            let start = rest;
            paths.push(read_path(&mut rest).map_err(|cause| PathError { text: start.into(), cause })?);
            rest = rest.trim_start_matches(separator);
        }
        Ok(paths)
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(text: &str) -> Result<Self, PathError> {
        match <[Self; 1]>::try_from(Self::parse_list(text)?) {
            Ok([path]) => Ok(path),
            Err(_) => Err(PathError { text: text.into(), cause: "expected exactly one path" }),
        }
    }
}

impl TryFrom<String> for Path {
    type Error = PathError;

    fn try_from(text: String) -> Result<Self, PathError> {
        text.parse()
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

type Parsed<T> = Result<T, &'static str>;

fn eat(rest: &mut &str, prefix: &str) -> bool {
    rest.strip_prefix(prefix).map(|tail| *rest = tail).is_some()
}

fn read_path(rest: &mut &str) -> Parsed<Path> {
    let mut steps = Vec::new();
    loop {
        if eat(rest, "[") {
            steps.push(read_bracket(rest)?);
        } else if eat(rest, ".") || steps.is_empty() {
            steps.push(if eat(rest, "*") { Step::AnyKey } else { Step::Key(read_word(rest, is_key_char)?) });
        } else if rest.starts_with(|c: char| c != ',' && !c.is_whitespace()) {
            return Err(r#"write a key that has other characters than letters, digits, - and _ as ["a.b/c"]"#);
        } else {
            return Ok(Path(steps));
        }
    }
}

fn read_bracket(rest: &mut &str) -> Parsed<Step> {
    if eat(rest, "*]") {
        return Ok(Step::AnyItem);
    }
    let quoted = rest.starts_with('"');
    let mut keys = Vec::new();
    loop {
        let key = read_word(rest, is_key_char)?;
        if quoted && keys.is_empty() && eat(rest, "]") {
            return Ok(Step::Key(key));
        }
        if !eat(rest, "=") {
            return Err(r#"name a list item by key, as in [name=app], and quote a map key, as in ["a.b/c"]"#);
        }
        keys.push((key, read_word(rest, is_value_char)?));
        if eat(rest, "]") {
            keys.sort();
            return Ok(Step::Item(keys));
        }
        if !eat(rest, ",") {
            return Err("expected ] or a comma after the value");
        }
        *rest = rest.trim_start();
    }
}

fn read_word(rest: &mut &str, plain: fn(char) -> bool) -> Parsed<String> {
    if rest.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let word = strings.next().and_then(Result::ok).ok_or("a quoted name is not a JSON string")?;
        *rest = &rest[strings.byte_offset()..];
        return Ok(word);
    }
    let (word, tail) = rest.split_at(rest.find(|c| !plain(c)).unwrap_or(rest.len()));
    *rest = tail;
    if word.is_empty() { Err("expected a name") } else { Ok(word.into()) }
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

fn is_value_char(c: char) -> bool {
    is_key_char(c) || matches!(c, '.' | '/' | ':')
}

fn is_plain(word: &str, plain: fn(char) -> bool) -> bool {
    !word.is_empty() && word.chars().all(plain)
}

/// Quoted words are JSON strings in printable ASCII, so a path is safe to print and to paste back.
fn write_word(out: &mut fmt::Formatter, word: &str, plain: fn(char) -> bool) -> fmt::Result {
    if is_plain(word, plain) {
        return out.write_str(word);
    }
    out.write_char('"')?;
    for unit in word.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(c @ ('"' | '\\')) => write!(out, "\\{c}")?,
            Ok(c @ ' '..='~') => out.write_char(c)?,
            _ => write!(out, "\\u{unit:04x}")?,
        }
    }
    out.write_char('"')
}

impl Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            let dot = if index == 0 { "" } else { "." };
            match step {
                Step::Key(key) if is_plain(key, is_key_char) => write!(out, "{dot}{key}")?,
                Step::Key(key) => {
                    out.write_char('[')?;
                    write_word(out, key, is_key_char)?;
                    out.write_char(']')?;
                }
                Step::Item(keys) => {
                    for (index, (key, value)) in keys.iter().enumerate() {
                        out.write_char(if index == 0 { '[' } else { ',' })?;
                        write_word(out, key, is_key_char)?;
                        out.write_char('=')?;
                        write_word(out, value, is_value_char)?;
                    }
                    out.write_char(']')?;
                }
                Step::AnyKey => write!(out, "{dot}*")?,
                Step::AnyItem => out.write_str("[*]")?,
            }
        }
        Ok(())
    }
}

/// Many paths without wildcards, for overlap tests that do not visit each of them.
#[derive(Default)]
pub struct PathSet(BTreeSet<Vec<Step>>);

impl PathSet {
    pub fn covers(&self, path: &Path) -> bool {
        (1..=path.0.len()).any(|length| self.0.contains(&path.0[..length]))
    }

    pub fn overlaps(&self, path: &Path) -> bool {
        let mut from_here = self.0.range::<[Step], _>((Bound::Included(path.0.as_slice()), Bound::Unbounded));
        from_here.next().is_some_and(|next| next.starts_with(&path.0)) || self.covers(path)
    }
}

impl<'a> FromIterator<&'a Path> for PathSet {
    fn from_iter<I: IntoIterator<Item = &'a Path>>(paths: I) -> Self {
        Self(paths.into_iter().map(|path| path.0.clone()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> Path {
        text.parse().unwrap()
    }

    #[test]
    fn documented_paths_print_as_they_were_typed() {
        for text in [
            "spec.replicas",
            "spec.template.spec.containers[name=app].image",
            "spec.ports[port=53,protocol=UDP]",
            r#"metadata.annotations["a.b/c"]"#,
            "spec.*.containers[*].volumeMounts[mountPath=/etc/app.d]",
        ] {
            assert_eq!(path(text).to_string(), text);
        }
    }

    #[test]
    fn any_key_survives_printing_and_prints_as_plain_ascii() {
        let mut random = fastrand::Rng::with_seed(1);
        let alphabet: Vec<char> = "a.*[]=,\"\\' \n\u{1b}\u{202e}é😀".chars().collect();
        for _ in 0..2000 {
            let mut word =
                || (0..random.usize(..5)).map(|_| alphabet[random.usize(..alphabet.len())]).collect::<String>();
            let original = Path(vec![Step::Key(word()), Step::Item(vec![(word(), word())]), Step::Key(word())]);
            let text = original.to_string();
            assert!(text.chars().all(|c| (' '..='~').contains(&c)), "{text}");
            assert_eq!(path(&text), original);
        }
    }

    #[test]
    fn a_list_splits_outside_brackets_only() {
        let paths = Path::parse_list(" spec.ports[protocol=UDP, port=53] , data.a,\r\n").unwrap();
        assert_eq!(paths, [path("spec.ports[port=53,protocol=UDP]"), path("data.a")]);
    }

    #[test]
    fn a_bad_path_names_its_cause() {
        for (text, cause) in [
            ("spec.containers[0].image", "by key"),
            ("spec..replicas", "expected a name"),
            ("metadata.labels.a/b", "other characters"),
            ("a[name=b", "expected ]"),
            ("", "exactly one"),
        ] {
            let error = text.parse::<Path>().unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_path_covers_what_is_below_it() {
        assert!(path("spec.*[*]").covers(&path("spec.ports[port=1].name")));
        assert!(path("spec.ports[port=1]").covers(&path("spec.ports[port=1,protocol=TCP]")));
        assert!(!path("spec.ports[port=1]").covers(&path("spec.ports[port=2,protocol=TCP]")));
        assert!(!path("spec.a.b").covers(&path("spec.a")));
    }

    #[test]
    fn a_set_overlaps_above_at_and_below() {
        let set: PathSet = [path("a.b.c"), path("a.d")].iter().collect();
        let overlaps = ["a", "a.b.c", "a.d.e", "a.b.x", "b"].map(|text| set.overlaps(&path(text)));
        assert_eq!(overlaps, [true, true, true, false, false]);
    }
}
