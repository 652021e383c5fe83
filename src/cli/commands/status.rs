//! `driftgate status`

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cli::{
        Exit, output,
        session::Session,
        survey::{Drifted, Survey},
    },
    marks::{DriftKind, Overrides, Source},
    plan::{DriftedField, Fate, FateReason},
    render::{fate_phrase, redact},
};

/// One row of `-o json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    api_version: &'a str,
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    owner: &'a str,
    release: Option<String>,
    path: String,
    change: DriftKind,
    by: &'a str,
    at: Option<Timestamp>,
    source: Source,
    kept: bool,
    kept_until: Option<Timestamp>,
    moved: Option<Timestamp>,
    fate: Fate,
    reason: FateReason,
    declared: Option<Value>,
    live: Option<Value>,
}

pub async fn run(session: &Session, target: Option<&str>) -> anyhow::Result<Exit> {
    let survey = Survey::take(session, target).await?;
    let fields = survey.drifted.iter().flat_map(|object| object.fields.iter().map(move |field| (object, field)));
    if let Some(format) = session.format {
        let drift: Vec<_> = fields.map(|(object, field)| row(object, field)).collect();
        output::print(&output::encode(
            format,
            &json!({"version": 1, "checked": survey.checked, "drift": drift, "unknown": survey.unknown}),
        )?)?;
    } else if survey.drifted.is_empty() {
        let others = if survey.unknown.is_empty() { "" } else { " that could be read" };
        output::say(&format!("No drift in the {} owned objects{others}.", survey.checked))?;
    } else {
        let skip = usize::from(!session.all_namespaces);
        let header = ["NAMESPACE", "OWNER", "OBJECT", "FIELD", "CHANGE", "BY", "AGE", "WHAT HAPPENS"];
        output::table(&header[skip..], fields.map(|(object, field)| cells(object, field).split_off(skip)))?;
    }
    Ok(survey.conclude())
}

fn kept_until(object: &Drifted, fate: Fate) -> Option<Timestamp> {
    Overrides::of(object.live.as_ref()?.json()).keep_ends().filter(|_| fate == Fate::Kept)
}

fn row<'a>(object: &'a Drifted, field: &'a DriftedField) -> Row<'a> {
    let (id, entry, fate) = (&object.target.id, &field.entry, field.fate);
    let [declared, live] = [&field.declared, &field.live].map(|value| redact::private(id, value.as_ref()?.json()));
    Row {
        api_version: &object.target.api_version,
        kind: &id.kind,
        namespace: &id.namespace,
        name: &id.name,
        owner: object.owner.profile.name,
        release: object.owner.release.as_ref().map(ToString::to_string),
        path: entry.path.to_string(),
        change: entry.kind,
        by: &entry.by,
        at: entry.at,
        source: entry.source,
        kept: fate == Fate::Kept,
        kept_until: kept_until(object, fate),
        moved: entry.moved,
        fate,
        reason: field.reason,
        declared,
        live,
    }
}

fn cells(object: &Drifted, field: &DriftedField) -> Vec<String> {
    let (id, entry, fate) = (&object.target.id, &field.entry, field.fate);
    let until = kept_until(object, fate).map(|time| format!(" until {time}"));
    let moved = entry
        .moved
        .filter(|_| fate == Fate::Kept)
        .map(|time| format!("; the declared value moved {} ago", output::age(Some(time))));
    let owner = object.owner.profile.name;
    vec![
        id.namespace.clone(),
        object.owner.release.as_ref().map_or(owner.into(), |release| format!("{owner}/{}", release.name)),
        id.to_string(),
        entry.path.to_string(),
        redact::transition(id, &entry.path, field.declared.as_ref(), field.live.as_ref())
            .unwrap_or_else(|| entry.kind.to_string()),
        entry.by.clone(),
        output::age(entry.at),
        format!("{}{}{}", fate_phrase(fate, &object.owner), until.unwrap_or_default(), moved.unwrap_or_default()),
    ]
}
