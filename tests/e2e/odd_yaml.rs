//! A seeded generator of YAML as nobody should write it. Much of its output is invalid.

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "a", "cat", "two words", "y", "Y", "n", "off", "Off", "oFF", "on", "yes", "NO", "true", "tRuE", "False", "null",
    "nULL", "~", "0", "-0", "7", "+7", "-7", "007", "089", "0644", "0o17", "0O17", "0x1f", "0X1f", "-0x1F", "0x",
    "0b101", "-0b11", "0b-11", "0B1", "1_000", "1__0", "_1", "1_", "1.", "1.0", "1.10", ".5", ".5_0", "._5", "-.5",
    "+.5e3", "1e3", "1E-7", "1e6", "1e999", "1e", "1.2.3", "12:30", "1:2:3", "9007199254740993",
    "9223372036854775808", "-9223372036854775809", "123456789012345678901234567890", "+inf", "-nan",
    ".Infinity", "+.Inf", ".NaN", "2001-01-01", "2001-12-14t21:59:43.10-05:00", "2001-12-14 21:59:43", "-", "--",
    "-a", "--flag=x", "a:b", "a:", ":a", "::", "http://h:80/p", "a#b", "a?b", "?a", "a,b", "a]b", "a}b", "a'b",
    "a\"b", "a\\b", "a\\'b", "a*b", "a&b", "a!b", "a|b", "a%b", "a@b", "=", "<<", "<a>", "é", "日本", "😀", "a\u{a0}b",
    "a\tb", "...", "..", "$(A)", "100m", "1Gi",
];

/// Without `\N`, which the API server itself turns into a space in a server-side apply.
#[rustfmt::skip]
const IN_DOUBLE_QUOTES: &[&str] = &[
    r"\'", r"\\", r"\\'", r#"\""#, r"\n", r"\t", "\\\t", r"\ ", r"\e", r"\a", r"\_", r"\L", r"\x41", r"\xe9",
    r"\u00e9", r"\U0001F600", "'", "#", " ", "\t", ":,", ":]", "\n", "\n\n", "\n  ", "\\\n  ", "\u{85}", "\u{2028}",
];

const IN_SINGLE_QUOTES: &[&str] = &["''", "\\", "\\''", "\"", "#", " ", "\t", ":}", "\n", "\n\n ", "\n\t"];
const TAGS: &[&str] = &["!!str ", "!!int ", "!!float ", "!!bool ", "!!null ", "!!timestamp ", "! ", "!own "];
const GAPS: &[&str] = &[" ", " ", " ", " ", "  ", "\t", " \t"];
const LINE_ENDS: &[&str] = &["\r\n", " \n", "\t\n", " # note\n", "\t# it's: [a\n", "# tight\n", "\n\n", "\n  \n", "\r"];

pub struct OddYaml {
    random: fastrand::Rng,
    /// The anchors so far, and whether each is on a map.
    anchors: Vec<bool>,
}

impl OddYaml {
    /// The value for a key that is indented by two spaces, from just after the colon to the end of a line.
    pub fn value(seed: u64) -> String {
        Self { random: fastrand::Rng::with_seed(seed), anchors: Vec::new() }.block(2, 3)
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn several(&mut self, most: usize, mut part: impl FnMut(&mut Self) -> String) -> Vec<String> {
        (0..self.random.usize(1..=most)).map(|_| part(self)).collect()
    }

    fn line_end(&mut self) -> String {
        let end = if self.one_in(4) { self.pick(LINE_ENDS) } else { "\n" };
        let comments = if self.one_in(8) { [1, 2, 33, 100][self.random.usize(..4)] } else { 0 };
        format!("{end}{}", format!("{}# note\n", " ".repeat(self.random.usize(..9))).repeat(comments))
    }

    fn block(&mut self, indent: usize, depth: u8) -> String {
        let inner = indent + self.random.usize(1..5);
        match self.random.u8(..if depth == 0 { 5 } else { 9 }) {
            0..4 => format!("{}{}{}", self.pick(GAPS), self.inline(inner, depth), self.line_end()),
            4 => self.block_scalar(inner),
            5 => {
                let indent = if self.one_in(2) { indent } else { inner };
                let start = self.line_end();
                start
                    + &self
                        .several(3, |odd| format!("{}-{}", " ".repeat(indent), odd.block(indent, depth - 1)))
                        .concat()
            }
            _ => {
                let start = self.line_end();
                let entries = self.entries(|odd, key| match odd.one_in(12) {
                    true => format!("{0}? {key}\n{0}:{1}", " ".repeat(inner), odd.block(inner, depth - 1)),
                    false => format!("{}{key}:{}", " ".repeat(inner), odd.block(inner, depth - 1)),
                });
                let merge = self.merge().map(|merge| format!("{}{merge}\n", " ".repeat(inner)));
                let lines = self.shuffled(entries, merge).concat();
                format!(" {}{start}{lines}", self.anchor(true))
            }
        }
    }

    /// Go picks at random between keys that become the same only as JSON, such as `y` and `"true"`. So
    /// a map has at most one odd key, and the others come from a few that often repeat.
    fn entries(&mut self, mut entry: impl FnMut(&mut Self, String) -> String) -> Vec<String> {
        let mut odd_key = self.one_in(2).then(|| self.pick(WORDS));
        self.several(4, |odd| {
            let key = odd_key.take().unwrap_or_else(|| odd.pick(&["k", "l", "'k'", "\"m\"", "m "]));
            entry(odd, key.into())
        })
    }

    fn shuffled(&mut self, mut entries: Vec<String>, merge: Option<String>) -> Vec<String> {
        let at = self.random.usize(..=entries.len());
        entries.splice(at..at, merge);
        entries
    }

    fn merge(&mut self) -> Option<String> {
        let maps = self.anchors.iter().enumerate().filter(|(_, is_map)| **is_map);
        let map = maps.map(|(number, _)| format!("*a{number}")).next().unwrap_or("{k: merged}".into());
        match self.random.u8(..8) {
            0 => Some(format!("<<: {map}")),
            1 => Some(format!("<<: [{{l: first}}, {map}, {{l: last, m: last}}]")),
            _ => None,
        }
    }

    fn anchor(&mut self, is_map: bool) -> String {
        if !self.one_in(4) {
            return String::new();
        }
        self.anchors.push(is_map);
        format!("&a{} ", self.anchors.len() - 1)
    }

    fn inline(&mut self, indent: usize, depth: u8) -> String {
        let comma = self.pick(&[", ", ", ", ",", " ,", ",\n", ",\n        ", ", # note\n      ", ",\t"]);
        let last = self.pick(&["", "", " ", ",", "\n"]);
        let text = match self.random.u8(..if depth == 0 { 9 } else { 13 }) {
            0..4 => self.pick(WORDS).into(),
            4 => format!("{}\n{}{}", self.pick(WORDS), " ".repeat(indent), self.pick(WORDS)),
            5 => self.quoted('"', IN_DOUBLE_QUOTES),
            6 => self.quoted('\'', IN_SINGLE_QUOTES),
            7 if !self.anchors.is_empty() => return format!("*a{}", self.random.usize(..self.anchors.len())),
            7 => self
                .pick(&["", "[]", "{}", "!!binary aGk=", "[a: b]", "{a}", "{\"a\":1}", "{\"a\":,b:}", "[? a]"])
                .into(),
            8 => format!("{}{}", self.pick(TAGS), self.pick(WORDS)),
            9 | 10 => format!("[{}{last}]", self.several(4, |odd| odd.inline(indent, depth - 1)).join(comma)),
            _ => {
                let entries = self.entries(|odd, key| format!("{key}: {}", odd.inline(indent, depth - 1)));
                let merge = self.merge();
                let entries = self.shuffled(entries, merge).join(comma);
                return format!("{}{{{entries}{last}}}", self.anchor(true));
            }
        };
        self.anchor(false) + &text
    }

    fn quoted(&mut self, quote: char, oddities: &[&'static str]) -> String {
        let parts = self.several(4, |odd| {
            let choices = if odd.one_in(2) { oddities } else { WORDS };
            odd.pick(choices).into()
        });
        format!("{quote}{}{quote}", parts.concat())
    }

    fn block_scalar(&mut self, indent: usize) -> String {
        let header = format!(" {}{}", self.pick(&["|", ">"]), self.pick(&["", "", "-", "+", "1", "2-", "+1"]));
        let end = self.pick(&["\n", "\n", " # note\n", "# tight\n", "\r\n", "\n\n"]);
        let lines = self.several(4, |odd| {
            let start = odd.pick(&["", "", "", " ", "\t", "# ", "--- ", "- "]);
            let end = odd.pick(&["\n", "\n", " \n", "\r\n", "\r\r\n", "\n\n", "\n \n"]);
            format!("{}{start}{}{end}", " ".repeat(indent), odd.pick(WORDS))
        });
        format!("{header}{end}{}", lines.concat())
    }
}
