//! `driftgate audit`

use std::{collections::HashMap, pin::pin};

use anyhow::Context;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use kube::{
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;

use crate::{
    audit::{self, DriftEvent, DriftEventSpec, Joiner},
    cli::{
        Exit, duration,
        output::{self, Format},
        session::Session,
    },
    cluster::{ApiError, found},
    render::audit::Outcome,
};

#[derive(clap::Args)]
pub struct Options {
    /// Only what happened after this: a length of time ago, such as 30d, or an RFC 3339 time
    #[arg(long, value_parser = time)]
    since: Option<Timestamp>,
    /// Only what happened before this
    #[arg(long, value_parser = time)]
    until: Option<Timestamp>,
    /// Only this user's requests, and what happened to this user's edits
    #[arg(long)]
    user: Option<String>,
    /// Only this release: NAME or NAMESPACE/NAME
    #[arg(long)]
    release: Option<String>,
    /// Only these verdicts
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    verdict: Vec<Outcome>,
    /// Keep printing new events
    #[arg(short, long)]
    follow: bool,
}

fn time(text: &str) -> Result<Timestamp, String> {
    text.parse()
        .or_else(|_| duration(text).map(|ago: SignedDuration| Timestamp::now() - ago))
        .map_err(|expected| format!("{expected}, or an RFC 3339 time"))
}

impl Options {
    fn selects(&self, event: &DriftEventSpec, namespace: &str) -> bool {
        let record = &event.record;
        let release = record.release.as_deref().unwrap_or_default();
        let (release_namespace, release_name) = release.split_once('/').unwrap_or_default();
        let is_that_namespace = record.object.kind == "Namespace" && record.object.name == namespace;
        (["", &record.object.namespace, release_namespace].contains(&namespace) || is_that_namespace)
            && self.since.is_none_or(|since| event.last_time >= since)
            && self.until.is_none_or(|until| record.time <= until)
            && self.user.as_ref().is_none_or(|user| {
                *user == record.user || record.fields.iter().any(|field| field.by.as_ref() == Some(user))
            })
            && self.release.as_deref().is_none_or(|wanted| wanted == release || wanted == release_name)
            && (self.verdict.contains(&record.verdict) || self.verdict.is_empty() && record.verdict != Outcome::Dropped)
    }
}

/// Every DriftEvent, oldest first, by name.
pub async fn events(session: &Session, home: &str) -> anyhow::Result<Vec<(String, DriftEventSpec)>> {
    let list = found(audit::api(&session.cluster, home).list(&ListParams::default()).await)?;
    let list = list.context("the cluster has no DriftEvents: driftgate is not installed")?;
    let (mut items, mut joiner) = (list.items, Joiner::default());
    items.sort_by_key(|event| event.spec.part_of.is_none());
    let mut events: Vec<_> = items.into_iter().filter_map(|event| whole(&mut joiner, event)).collect();
    events.sort_by_key(|(_, event)| event.last_time);
    Ok(events)
}

fn whole(joiner: &mut Joiner, event: DriftEvent) -> Option<(String, DriftEventSpec)> {
    let name = event.metadata.name.unwrap_or_default();
    joiner.join(&name, event.spec).map(|event| (name, event))
}

pub async fn run(session: &Session, options: Options) -> anyhow::Result<Exit> {
    let home = session.home().await;
    let all = events(session, home).await?;
    let selected: Vec<_> =
        all.iter().map(|(_, event)| event).filter(|event| options.selects(event, session.scope())).collect();
    let oldest = all.iter().map(|(_, event)| event.record.time).min();
    let dropped: u64 =
        all.iter().filter(|(_, event)| event.record.verdict == Outcome::Dropped).map(|(_, event)| event.count).sum();

    match session.format {
        Some(format) if !options.follow => output::print(&output::encode(
            format,
            &json!({"version": 1, "oldest": oldest, "dropped": dropped, "events": selected}),
        )?)?,
        Some(_) => selected.iter().try_fold(true, |_, event| print_one(session, event))?,
        None => output::table(
            &["LAST", "VERDICT", "COUNT", "USER", "NAMESPACE", "OBJECT", "FIELDS"],
            selected.iter().map(|event| cells(event)),
        )?,
    };
    let reach = oldest.map_or("is empty".into(), |oldest| format!("reaches back to {oldest:.0}"));
    output::note(&format!(
        "{} of {} events shown. The audit {reach}; {dropped} records were dropped.",
        selected.len(),
        all.len()
    ));

    if options.follow {
        let mut counts: HashMap<_, _> = all.iter().map(|(name, event)| (name.clone(), event.count)).collect();
        let mut joiner = Joiner::default();
        let mut changes = pin!(
            watcher(audit::api(&session.cluster, home), watcher::Config::default()).default_backoff().applied_objects()
        );
        while let Some(change) = changes.next().await {
            match change {
                Ok(event) => {
                    let Some((name, event)) = whole(&mut joiner, event) else { continue };
                    let is_news = counts.insert(name, event.count) != Some(event.count);
                    if is_news && options.selects(&event, session.scope()) && !print_one(session, &event)? {
                        break;
                    }
                }
                Err(watcher::Error::WatchStartFailed(error)) => {
                    output::note(&format!("cannot watch, trying again: {}", ApiError::from(error)))
                }
                Err(_) => {}
            }
        }
    }
    Ok(Exit::Clean)
}

fn print_one(session: &Session, event: &DriftEventSpec) -> anyhow::Result<bool> {
    match session.format {
        Some(Format::Json) => output::say(&serde_json::to_string(event)?),
        Some(Format::Yaml) => output::print(&format!("---\n{}", output::encode(Format::Yaml, event)?)),
        None => output::table(&[], [cells(event)]),
    }
}

fn cells(event: &DriftEventSpec) -> Vec<String> {
    let record = &event.record;
    let first = record.fields.first().map(|field| match (&field.from, &field.to) {
        _ if field.path.is_empty() => field.kind.to_string(),
        (Some(from), Some(to)) => format!("{} ({from} -> {to})", field.path),
        _ => field.path.clone(),
    });
    let more = if record.fields.len() > 1 { format!(" and {} more", record.fields.len() - 1) } else { String::new() };
    vec![
        output::age(Some(event.last_time)),
        record.verdict.name().into(),
        event.count.to_string(),
        record.user.clone(),
        record.object.namespace.clone(),
        format!("{}/{}", record.object.kind.to_lowercase(), record.object.name),
        first.map_or_else(|| record.message.clone(), |first| first + &more),
    ]
}
