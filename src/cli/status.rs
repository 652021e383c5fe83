//! `driftgate status`

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Exit, drifted::Drifted, output, session::Session, survey::Survey};
use crate::{
    decide::Fate,
    field::{Doc, Json},
    marks::{DriftKind, Entry, Source},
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
    moved: Option<Timestamp>,
    fate: Fate,
    declared: Option<Value>,
    live: Option<Value>,
}

pub async fn run(session: &Session, target: Option<&str>) -> anyhow::Result<Exit> {
    let survey = Survey::take(session, target).await?;
    let fields =
        survey.drifted.iter().flat_map(|object| object.fields.iter().map(move |(entry, fate)| (object, entry, *fate)));
    if let Some(format) = session.format {
        let drift: Vec<_> = fields.map(|(object, entry, fate)| row(object, entry, fate)).collect();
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
        output::table(&header[skip..], fields.map(|(object, entry, fate)| cells(object, entry, fate).split_off(skip)))?;
    }
    Ok(survey.conclude())
}

fn values<'a>(object: &'a Drifted, entry: &Entry) -> [Option<Json<'a>>; 2] {
    let live = object.live.as_ref().map(Doc::json);
    [live.and(entry.path.get(object.declared.json())), live.and_then(|live| entry.path.get(live))]
}

fn row<'a>(object: &'a Drifted, entry: &'a Entry, fate: Fate) -> Row<'a> {
    let id = &object.target.id;
    let [declared, live] = values(object, entry).map(|value| redact::private(id, value?));
    Row {
        api_version: &object.target.api_version,
        kind: &id.kind,
        namespace: &id.namespace,
        name: &id.name,
        owner: object.owner.kind(),
        release: object.owner.release().map(ToString::to_string),
        path: entry.path.to_string(),
        change: entry.kind,
        by: &entry.by,
        at: entry.at,
        source: entry.source,
        kept: fate == Fate::Kept,
        moved: entry.moved,
        fate,
        declared,
        live,
    }
}

fn cells(object: &Drifted, entry: &Entry, fate: Fate) -> Vec<String> {
    let id = &object.target.id;
    let [declared, live] = values(object, entry).map(|value| value.map(Json::to_doc));
    let moved = entry
        .moved
        .filter(|_| fate == Fate::Kept)
        .map(|time| format!("; the declared value moved {} ago", output::age(Some(time))));
    vec![
        id.namespace.clone(),
        object.owner.release().map_or("addon".into(), |release| format!("helm/{}", release.name)),
        id.to_string(),
        entry.path.to_string(),
        redact::transition(id, &entry.path, declared.as_ref(), live.as_ref()).unwrap_or_else(|| entry.kind.to_string()),
        entry.by.clone(),
        output::age(entry.at),
        format!("{}{}", fate_phrase(fate, &object.owner), moved.unwrap_or_default()),
    ]
}
