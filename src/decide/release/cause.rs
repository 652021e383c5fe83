//! Why an upgrade moves a frozen value, as far as the two release records show.

use serde_json::json;

use crate::{
    field::{Doc, Json, Path, Shape, diff},
    marks::Entry,
    object::ObjectId,
    plan::frozen::Moved,
    release::Release,
};

#[derive(Debug)]
pub enum Cause {
    /// The user's values changed; at this key, if that can be told.
    Values(Option<Path>),
    /// A value that the user had supplied is missing from this upgrade.
    ValueDropped(Path),
    /// The chart changed; this default of it, if that can be told.
    Chart {
        from: String,
        to: String,
        default: Option<Path>,
    },
    Regenerated,
    UndoesEdit(Entry),
}

impl Cause {
    pub(super) fn of(moved: &Moved, object: &ObjectId, deployed: &Release, incoming: &Release) -> Self {
        let chart = |default| Self::Chart { from: deployed.chart.clone(), to: incoming.chart.clone(), default };
        if let Some((key, dropped)) = changed_key(&deployed.values, &incoming.values, moved) {
            return if dropped { Self::ValueDropped(key) } else { Self::Values(Some(key)) };
        }
        match changed_key(&deployed.defaults, &incoming.defaults, moved) {
            Some((key, _)) => chart(Some(key)),
            None if object.is("Secret") => Self::Regenerated,
            None if deployed.chart == incoming.chart && deployed.values != incoming.values => Self::Values(None),
            None => chart(None),
        }
    }
}

/// The key whose change accounts for `moved`, and whether it was removed.
fn changed_key(before: &Option<Doc>, after: &Option<Doc>, moved: &Moved) -> Option<(Path, bool)> {
    let empty = Doc::from(&json!({}));
    let [before, after] = [before, after].map(|values| values.as_ref().unwrap_or(&empty).json());
    // A short value, such as a count, is part of too many others by chance.
    let shows = |value: Option<Json>, texts: &[String]| {
        let related = |value: &str, text: &str| {
            value == text || (value.len().min(text.len()) > 3 && (text.contains(value) || value.contains(text)))
        };
        value.into_iter().flat_map(Json::scalars).any(|value| texts.iter().any(|text| related(&value, text)))
    };
    let edits = diff(&Shape::new(empty.json(), false), before, after, &[]);
    let scored = edits
        .into_iter()
        .map(|edit| (u8::from(shows(edit.before, &moved.lost)) + u8::from(shows(edit.after, &moved.gained)), edit));
    let (_, edit) = scored.filter(|(score, _)| *score > 0).max_by_key(|(score, _)| *score)?;
    Some((edit.path, edit.after.is_none()))
}
