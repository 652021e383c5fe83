//! One YAML document as JSON, read as Helm reads it.
//!
//! Helm's parser is go-yaml v2, a port of libyaml. Another port gives the events here, and they become
//! values as in <https://github.com/yaml/go-yaml/blob/v2.4.2/decode.go>.

use std::{collections::HashMap, panic::catch_unwind};

use base64::{Engine, prelude::BASE64_STANDARD};
use libyaml_safer::{EventData, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::scalar;

/// In one document, with aliases expanded.
const MAX_NODES: usize = 300_000;
const MAX_TEXT: usize = 8 << 20;
const MAX_DEPTH: usize = 100;

/// Stand-ins from a private use plane; see [`disguise`].
const BACKSLASH: char = '\u{10fffc}';
const COLON: char = '\u{10fffd}';

/// None if the document is invalid, or past the limits. `text` ends with a line break.
pub fn parse(text: &str) -> Option<Value> {
    read(text, false).or_else(|| read(&disguise(text)?, true))
}

/// Go accepts two things that libyaml does not: `"it\'s"`, and a word that ends in a colon inside
/// brackets, as in `[http:]`. So those two characters go through libyaml as letters.
fn disguise(text: &str) -> Option<String> {
    let mut disguised = String::with_capacity(text.len());
    let (mut characters, mut previous, mut escaped) = (text.chars().peekable(), ' ', false);
    while let Some(character) = characters.next() {
        // After a quote, a bracket or a space, the colon ends a key.
        let is_in_word = !previous.is_whitespace() && !"\"']}".contains(previous);
        disguised.push(match (character, characters.peek()) {
            (BACKSLASH | COLON, _) => return None,
            ('\\', Some('\'')) if !escaped => BACKSLASH,
            (':', Some(',' | ']' | '}')) if is_in_word => COLON,
            _ => character,
        });
        (previous, escaped) = (character, character == '\\' && !escaped);
    }
    (disguised != text).then_some(disguised)
}

fn read(text: &str, disguised: bool) -> Option<Value> {
    // The parser panics on a few invalid documents, and those must cost only themselves.
    let read = || {
        let mut parser = Parser::new();
        parser.set_input(text.as_bytes());
        Reader { parser, disguised, anchors: HashMap::new(), used: Size::default() }.document()
    };
    catch_unwind(read).ok().flatten()
}

struct Reader<'a> {
    parser: Parser<&'a [u8]>,
    disguised: bool,
    anchors: HashMap<String, Value>,
    used: Size,
}

#[derive(Default)]
struct Size {
    nodes: usize,
    text: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Option<EventData> {
        self.parser.parse().ok().map(|event| event.data)
    }

    /// Like Go, this looks no further than the end of the first document.
    fn document(&mut self) -> Option<Value> {
        loop {
            match self.next()? {
                EventData::StreamStart { .. } | EventData::DocumentStart { .. } => {}
                EventData::StreamEnd => return Some(Value::Null),
                event => return self.node(event, 0),
            }
        }
    }

    fn node(&mut self, event: EventData, depth: usize) -> Option<Value> {
        self.used.add(0, depth)?;
        let (anchor, value) = match event {
            EventData::Alias { anchor } => return self.used.copy(self.anchors.get(&anchor)?, depth),
            EventData::Scalar { anchor, tag, value, style, .. } => (anchor, self.scalar(value, tag.as_deref(), style)?),
            EventData::SequenceStart { anchor, .. } => (anchor, self.sequence(depth + 1)?),
            EventData::MappingStart { anchor, .. } => (anchor, self.mapping(depth + 1)?),
            _ => return None,
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, self.used.copy(&value, depth)?);
        }
        Some(value)
    }

    fn scalar(&mut self, mut text: String, tag: Option<&str>, style: ScalarStyle) -> Option<Value> {
        self.used.text += text.len();
        if self.disguised {
            let backslash = if style == ScalarStyle::DoubleQuoted { "" } else { "\\" };
            text = text.replace(BACKSLASH, backslash).replace(COLON, ":");
        }
        Some(match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
            None if style == ScalarStyle::Plain => scalar::resolve(text),
            Some(Some("bool" | "int" | "null")) => scalar::resolve(text),
            Some(Some("float")) => {
                let number = scalar::resolve(text);
                number.as_f64().map_or(number, Value::from)
            }
            Some(Some("binary")) => {
                String::from_utf8_lossy(&BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?).into()
            }
            _ => text.into(),
        })
    }

    fn sequence(&mut self, depth: usize) -> Option<Value> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                EventData::SequenceEnd => return Some(items.into()),
                event => items.push(self.node(event, depth)?),
            }
        }
    }

    /// A later key replaces an earlier one, and so does a later `<<`: `{a: 1, <<: {a: 2}}` has `a: 2`.
    fn mapping(&mut self, depth: usize) -> Option<Value> {
        let mut map = Map::new();
        loop {
            let event = self.next()?;
            if event == EventData::MappingEnd {
                return Some(map.into());
            }
            let merges = is_merge_key(&event);
            let key = scalar::key(self.node(event, depth)?);
            let event = self.next()?;
            match self.node(event, depth)? {
                Value::Object(merged) if merges => map.extend(merged),
                // In a list of maps to merge, the first wins.
                Value::Array(maps) if merges => {
                    for merged in maps.into_iter().rev() {
                        let Value::Object(merged) = merged else { return None };
                        map.extend(merged);
                    }
                }
                _ if merges => return None,
                value => drop(map.insert(key, value)),
            }
        }
    }
}

fn is_merge_key(event: &EventData) -> bool {
    let EventData::Scalar { value, tag, plain_implicit, .. } = event else { return false };
    value == "<<" && (*plain_implicit || tag.as_deref() == Some("tag:yaml.org,2002:merge"))
}

impl Size {
    /// Counts one node. None once a limit is passed.
    fn add(&mut self, text: usize, depth: usize) -> Option<()> {
        (self.nodes, self.text) = (self.nodes + 1, self.text + text);
        (self.nodes <= MAX_NODES && self.text <= MAX_TEXT && depth <= MAX_DEPTH).then_some(())
    }

    /// A copy of an anchored value, counted while it is made, since a few aliases can stand for gigabytes.
    fn copy(&mut self, value: &Value, depth: usize) -> Option<Value> {
        self.add(value.as_str().map_or(0, str::len), depth)?;
        match value {
            Value::Array(items) => items.iter().map(|item| self.copy(item, depth + 1)).collect(),
            Value::Object(map) => {
                let entry = |(key, value): (&String, _)| {
                    self.add(key.len(), depth)?;
                    Some((key.clone(), self.copy(value, depth + 1)?))
                };
                map.iter().map(entry).collect()
            }
            scalar => Some(scalar.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_reads_as_go_reads_it() {
        let comments = format!("a:\n{}  b: c", "  # note\n".repeat(33));
        for (text, expected) in [
            (comments.as_str(), json!({"a": {"b": "c"}})),
            (r##"a: "b"# c"##, json!({"a": "b"})),
            ("[cat, -]", json!(["cat", "-"])),
            (r#"["it\'s", "\\'", 'a\', b\'c, http:]"#, json!(["it's", r"\'", r"a\", r"b\'c", "http:"])),
            (
                "{y: 1, off: 2, 8080: 3, 1.10: 4, 1e6: 5}",
                json!({"true": 1, "false": 2, "8080": 3, "1.1": 4, "1e+06": 5}),
            ),
            (
                "[tRuE, yes, 0X1f, 0644, 089, 1_000, 2001-01-01]",
                json!(["tRuE", true, 31, 420, 89.0, 1000, "2001-01-01"]),
            ),
            ("[9007199254740993, 1e999, !!str 1, !!int '1']", json!([9007199254740993_i64, "1e999", "1", 1])),
            ("{twice: 1, twice: 2}", json!({"twice": 2})),
            ("[&x {k: v}, {k: own, <<: *x}, {<<: *x, k: own}]", json!([{"k": "v"}, {"k": "v"}, {"k": "own"}])),
            ("{<<: [{k: first}, {k: second}], '<<': text}", json!({"k": "first", "<<": "text"})),
            ("# nothing", json!(null)),
        ] {
            assert_eq!(parse(&format!("{text}\n")), Some(expected), "{text}");
        }
    }

    #[test]
    fn bombs_and_broken_documents_are_refused() {
        let laughs: String =
            (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
        let long_key = format!("a: &a {{? {} : 1}}\nb: [{}]", "k".repeat(1 << 20), "*a,".repeat(9));
        for text in [format!("a0: &a0 x\n{laughs}"), long_key, "[".repeat(100_000), "a: [b".into(), "[!<a>, b]".into()]
        {
            assert_eq!(parse(&format!("{text}\n")), None);
        }
    }
}
