//! `driftgate revert`

use anyhow::ensure;

use super::{
    Exit,
    drifted::Drifted,
    output,
    session::{Session, WRITE},
    survey::Survey,
};
use crate::{
    cluster::{ApiError, Write},
    decide::{Amendment, Fate, drift},
    field::{Doc, Path},
    marks::{Entry, Record},
    owner::Owner,
};

/// Controllers write status all the time, and each such write fails a precondition.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Options {
    /// A release, or one object such as deploy/web
    #[arg(value_name = "RELEASE|KIND/NAME")]
    target: String,
    /// Only these fields. A kept field is reverted only if it is named here
    paths: Vec<Path>,
    /// Have the API server check the writes, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(session: &Session, options: Options) -> anyhow::Result<Exit> {
    let survey = Survey::take(session, Some(&options.target)).await?;
    for path in options.paths.iter().filter(|_| !survey.drifted.is_empty()) {
        let has_it = |object: &Drifted| {
            [Some(object.declared.json()), object.live.as_ref().map(Doc::json)]
                .into_iter()
                .flatten()
                .any(|version| path.get(version).is_some())
        };
        ensure!(
            survey.drifted.iter().any(has_it),
            "no drifted object of {} has a field {path}; driftgate status lists the paths",
            options.target
        );
    }
    let write = Write { dry_run: options.dry_run, ..WRITE };
    let suffix = if options.dry_run { " (dry run)" } else { "" };
    let (mut complete, mut reverted) = (survey.unknown.is_empty(), 0);
    for object in &survey.drifted {
        let id = &object.target.id;
        let named = |entry: &Entry| options.paths.iter().any(|path| path.overlaps(&entry.path));
        let chosen = object.fields.iter().filter(|field| options.paths.is_empty() || named(&field.entry));
        let (kept, chosen): (Vec<_>, Vec<_>) =
            chosen.partition(|field| field.fate == Fate::Kept && !named(&field.entry));
        for field in kept {
            output::note(&format!("{id} {} is kept; name the field to revert it", field.entry.path));
        }
        let entries: Vec<_> = chosen.into_iter().map(|field| &field.entry).collect();
        match if entries.is_empty() { Ok(()) } else { revert(session, object, &entries, write).await } {
            Ok(()) => {
                for entry in &entries {
                    let done =
                        if object.live.is_some() { format!("{} reverted", entry.path) } else { "recreated".into() };
                    output::say(&format!("{id} {done}{suffix}"))?;
                }
            }
            Err(error) => {
                output::note(&format!("error: {id}: {error}"));
                complete = false;
            }
        }
        reverted += entries.len();
    }
    survey.conclude();
    if reverted == 0 && complete {
        output::say("Nothing to revert.")?;
    }
    Ok(if complete { Exit::Clean } else { Exit::Unknown })
}

async fn revert(session: &Session, object: &Drifted, entries: &[&Entry], write: Write) -> Result<(), ApiError> {
    let (cluster, target) = (&session.cluster, &object.target);
    let Some(surveyed) = &object.live else {
        // Created the way Helm would, so that its next apply finds the fields its own.
        let (manifest, write) = (object.declared.json(), Write { manager: "helm", ..write });
        return if object.server_side {
            cluster.apply(target, manifest, write).await
        } else {
            cluster.create(target, manifest, write).await
        }
        .map(drop);
    };
    let mut live = surveyed.clone();
    let mut attempts = 1..ATTEMPTS;
    let stored = loop {
        match object.restore(session, live.json(), entries, write).await {
            Err(error) if error.code == ApiError::CONFLICT && attempts.next().is_some() => {
                live = cluster.get_target(&target.api_version, &target.id).await?.ok_or(error)?.object
            }
            result => break result?,
        }
    };
    // The write above claims the fields, which would be the next conflict once the chart changes them.
    if matches!(object.owner, Owner::Helm(_)) && !write.dry_run {
        let unclaim = entries.iter().map(|entry| entry.path.clone()).collect();
        cluster
            .amend(&Amendment { target: target.clone(), unclaim, hands_back: true, ..Amendment::default() }, write)
            .await?;
    }
    let remaining = drift::remaining(&Record::of(stored.json()), stored.json(), &[object.declared.json()]);
    match remaining.iter().find(|left| entries.iter().any(|entry| entry.path == left.path)) {
        Some(left) => Err(ApiError::new(
            0,
            format!(
                "{} was reverted, but the API server or another webhook changed that write, so it is still listed as drift",
                left.path
            ),
        )),
        None => Ok(()),
    }
}
