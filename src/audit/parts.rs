//! Lost values that are too large for one DriftEvent go on in others, named `NAME-2`, `NAME-3` and so on.

use std::collections::{BTreeMap, HashMap};

use super::DriftEventSpec;

/// Of a DriftEvent that has parts, and of those parts. Any other has the version of its record.
const VERSION: u32 = 2;
/// Half of etcd's default limit on one object. The rest is for the record itself.
const ROOM: usize = 768 << 10;

type Values = BTreeMap<String, String>;

/// The DriftEvents to create, with their names. The first part comes last, so that it shows that all are stored.
pub(super) fn split(event: &DriftEventSpec) -> Vec<(String, DriftEventSpec)> {
    let (name, mut pieces) = (&event.record.name, pieces(&event.lost_values));
    if pieces.len() == 1 {
        return vec![(name.clone(), event.clone())];
    }
    let parts = Some(pieces.len());
    let mut first =
        DriftEventSpec { record: event.record.clone(), lost_values: pieces.remove(0), parts, part_of: None, ..*event };
    first.record.version = VERSION;
    let further = |(number, lost_values)| {
        let mut record = first.record.clone();
        record.fields.clear();
        (format!("{name}-{number}"), DriftEventSpec { record, lost_values, part_of: Some(name.clone()), ..first })
    };
    let mut events: Vec<_> = (2..).zip(pieces).map(further).collect();
    events.push((name.clone(), first));
    events
}

fn pieces(values: &Values) -> Vec<Values> {
    let (mut pieces, mut piece, mut used) = (Vec::new(), Values::new(), 0);
    for (path, text) in values {
        let mut start = 0;
        // managedFields repeat the path.
        used += 2 * path.chars().map(stored_size).sum::<usize>();
        for (at, character) in text.char_indices() {
            if used > ROOM {
                piece.insert(path.clone(), text[start..at].into());
                pieces.push(std::mem::take(&mut piece));
                (start, used) = (at, 0);
            }
            used += stored_size(character);
        }
        piece.insert(path.clone(), text[start..].into());
    }
    pieces.push(piece);
    pieces
}

/// In the API server's JSON, which escapes more than it has to.
fn stored_size(character: char) -> usize {
    match character {
        '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => 6,
        '"' | '\\' => 2,
        other => other.len_utf8(),
    }
}

/// Puts DriftEvents together again.
#[derive(Default)]
pub struct Joiner(HashMap<String, Values>);

impl Joiner {
    /// Takes further parts before their first, and returns that one whole. If retention has deleted a
    /// part, no value is returned, since it might be cut short.
    pub fn join(&mut self, name: &str, mut event: DriftEventSpec) -> Option<DriftEventSpec> {
        if event.part_of.is_some() {
            self.0.insert(name.into(), event.lost_values);
            return None;
        }
        let further: Option<Vec<_>> =
            (2..=event.parts.unwrap_or(1)).map(|number| self.0.remove(&format!("{name}-{number}"))).collect();
        if further.is_none() {
            event.lost_values.clear();
        }
        for (path, piece) in further.into_iter().flatten().flatten() {
            event.lost_values.entry(path).or_default().push_str(&piece);
        }
        Some(event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::audit::AuditRecord;

    fn losing(values: [String; 3]) -> DriftEventSpec {
        let lost = ["a", "b", "c"].map(String::from).into_iter().zip(values.map(Into::into)).collect();
        DriftEventSpec::new(AuditRecord { name: "reset-1".into(), lost, ..AuditRecord::default() })
    }

    fn joined(parts: Vec<(String, DriftEventSpec)>) -> Vec<DriftEventSpec> {
        let mut joiner = Joiner::default();
        parts.into_iter().filter_map(|(name, part)| joiner.join(&name, part)).collect()
    }

    #[test]
    fn large_values_are_stored_in_parts_that_fit_and_come_back_whole() {
        let event = losing(["<é\"".repeat(250_000), "small".into(), "x".repeat(1 << 20)]);
        let parts = split(&event);
        assert_eq!(parts.len(), 6);
        for (_, part) in &parts {
            assert!(serde_json::to_string(part).unwrap().replace('<', r"\u003c").len() < 1 << 20);
        }
        assert!(joined(parts.clone())[0].lost_values == event.lost_values);
        assert!(joined(parts[1..].to_vec())[0].lost_values.is_empty());
    }

    #[test]
    fn small_values_stay_in_one_event() {
        let parts = split(&losing(["a", "b", "c"].map(Into::into)));
        assert_eq!((parts.len(), parts[0].1.parts), (1, None));
    }
}
