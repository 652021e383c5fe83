//! `driftgate history`

use anyhow::ensure;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::{Exit, output, session::Session},
    cluster::ReleaseError,
    release::{Origin, ReleaseId, Status},
};

#[derive(Serialize)]
struct Row {
    revision: u32,
    status: Status,
    chart: Option<String>,
    by: Option<String>,
    at: Option<Timestamp>,
}

pub async fn run(session: &Session, name: &str) -> anyhow::Result<Exit> {
    let history = session.cluster.history(&ReleaseId::new(&session.namespace, name)).await?;
    ensure!(history.newest().is_some(), "no Helm release {name} is stored in namespace {}", session.namespace);

    let (mut rows, mut latest) = (Vec::new(), None);
    for revision in history.revisions().iter().rev() {
        let decoded = session.releases.get(&session.cluster, &revision.id).await;
        let release = decoded
            .and_then(|decoded| decoded.map_err(|error| ReleaseError::Unreadable(revision.id.name(), error)))
            .inspect_err(|error| output::note(&format!("unknown: {error}")))
            .ok();
        let (chart, by) = (
            release.as_ref().map(|release| release.chart.clone()),
            revision.stamp.as_ref().map(|stamp| stamp.by.clone()),
        );
        rows.push(Row { revision: revision.id.number, status: revision.status, chart, by, at: revision.since() });
        latest = release.or(latest);
    }
    let unstamped = || Origin {
        by: None,
        at: latest.and_then(|release| release.first_deployed),
        chart: rows[0].chart.clone().filter(|_| rows[0].revision == 1),
    };
    let origin = history.origin().cloned().unwrap_or_else(unstamped);

    if let Some(format) = session.format {
        output::print(&output::encode(format, &json!({"version": 1, "origin": origin, "revisions": rows}))?)?;
        return Ok(Exit::Clean);
    }
    let known = |text: Option<String>| text.unwrap_or("(unknown)".into());
    output::say(&format!(
        "First installed from chart {} by {} at {}.",
        known(origin.chart),
        known(origin.by),
        known(origin.at.map(|at| format!("{at:.0}")))
    ))?;
    let cells = |row: Row| {
        vec![
            row.revision.to_string(),
            row.status.to_string(),
            row.chart.unwrap_or_default(),
            row.by.unwrap_or_default(),
            output::age(row.at),
        ]
    };
    output::table(&["REVISION", "STATUS", "CHART", "BY", "AGE"], rows.into_iter().map(cells))?;
    Ok(Exit::Clean)
}
