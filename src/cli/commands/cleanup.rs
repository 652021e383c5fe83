//! `driftgate cleanup`

use anyhow::ensure;
use jiff::Timestamp;
use serde_json::json;

use crate::{
    cli::{
        Exit, output,
        session::{Session, WRITE, in_parallel},
    },
    cluster::found,
    marks::{self, DriftRecord, Keep, Overrides},
    object::Live,
    render::patch,
};

pub async fn run(session: &Session, remove: bool) -> anyhow::Result<Exit> {
    ensure!(
        !remove || session.configurations().await?.is_empty(),
        "driftgate is still installed and would put its marks back; uninstall it first"
    );
    let mut resources = session.cluster.all_resources().await?;
    resources.retain(|resource| !matches!(resource.kind.as_str(), "Event" | "DriftEvent"));
    let list = async |resource| {
        let objects = session.cluster.list_metadata(resource, "", "").await;
        objects
            .map(|objects| objects.into_iter().filter(|live| marks::is_marked(live.object.json())).collect::<Vec<_>>())
    };
    let (mut marked, mut exit) = (Vec::new(), Exit::Clean);
    let mut fail = |what: String| {
        output::note(&what);
        exit = Exit::Unknown;
    };
    for (objects, resource) in
        in_parallel("looking for marks", resources.iter().map(list)).await.into_iter().zip(&resources)
    {
        objects.map_or_else(
            |error| fail(format!("unknown: {}: {error}", resource.plural)),
            |objects| marked.extend(objects),
        );
    }

    if let Some(format) = session.format {
        let row = |live: &Live| json!({"namespace": live.target.id.namespace, "object": live.target.id.to_string(), "marks": names(live), "keptEdits": kept_edits(live)});
        output::print(&output::encode(
            format,
            &json!({"version": 1, "objects": marked.iter().map(row).collect::<Vec<_>>()}),
        )?)?;
    } else {
        let row = |live: &Live| {
            vec![
                live.target.id.namespace.clone(),
                live.target.id.to_string(),
                names(live).join(","),
                kept_edits(live).join(","),
            ]
        };
        output::table(
            &["NAMESPACE", "OBJECT", "MARKS", "KEPT EDITS THAT THE OWNER WOULD UNDO"],
            marked.iter().map(row),
        )?;
    }
    if remove {
        let unmark = async |live: &Live| {
            let operations =
                marks::present(live.object.json()).map(|(section, key)| patch::set(&[section, key], None)).collect();
            found(session.cluster.patch(&live.target, operations, WRITE).await)
                .map_err(|error| format!("error: {}: {error}", live.target.id))
        };
        // A Deployment copies its annotations to its ReplicaSet, so that one goes last.
        let (copies, originals): (Vec<_>, Vec<_>) = marked.iter().partition(|live| live.target.id.is("ReplicaSet"));
        for objects in [originals, copies] {
            in_parallel("removing marks", objects.into_iter().map(&unmark))
                .await
                .into_iter()
                .filter_map(Result::err)
                .for_each(&mut fail);
        }
    }
    output::note(&format!(
        "{} objects {}.",
        marked.len(),
        if remove { "had marks" } else { "have marks; --yes removes them" }
    ));
    Ok(exit)
}

fn names(live: &Live) -> Vec<&str> {
    marks::present(live.object.json()).map(|(_, key)| key.trim_start_matches(marks::PREFIX)).collect()
}

fn kept_edits(live: &Live) -> Vec<String> {
    let object = live.object.json();
    match Overrides::of(object).keep(Timestamp::now()) {
        Some(Keep::Paths(paths)) => paths.iter().map(ToString::to_string).collect(),
        Some(_) => DriftRecord::of(object).fields.iter().map(|entry| entry.path.to_string()).collect(),
        None => Vec::new(),
    }
}
