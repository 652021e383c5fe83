//! `driftgate revert`

use anyhow::ensure;

use crate::{
    cli::{
        Exit, output,
        session::{Session, WRITE},
        survey::{Drifted, Survey},
    },
    cluster::{ApiError, Write},
    decide::{Amendment, HandBack},
    drift,
    field::{Doc, Path},
    marks::{DriftRecord, Entry},
    plan::Fate,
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
    // A slip in a path must not pass for "nothing to revert".
    for path in &options.paths {
        ensure!(
            survey.drifted.is_empty() || survey.drifted.iter().any(|object| has_field(object, path)),
            "no drifted object of {} has a field {path}; driftgate status lists the paths",
            options.target
        );
    }
    let write = Write { dry_run: options.dry_run, ..WRITE };
    let suffix = if options.dry_run { " (dry run)" } else { "" };
    let (mut is_complete, mut had_work) = (survey.unknown.is_empty(), false);
    for object in &survey.drifted {
        let (id, entries) = (&object.target.id, chosen(object, &options.paths));
        if entries.is_empty() {
            continue;
        }
        had_work = true;
        let result = match &object.live {
            Some(live) => revert(session, object, live, &entries, write).await,
            None => recreate(session, object, write).await,
        };
        if let Err(error) = result {
            output::note(&format!("error: {id}: {error}"));
            is_complete = false;
            continue;
        }
        for entry in &entries {
            let done = if object.live.is_some() { format!("{} reverted", entry.path) } else { "recreated".into() };
            output::say(&format!("{id} {done}{suffix}"))?;
        }
    }
    survey.conclude();
    if !had_work && is_complete {
        output::say("Nothing to revert.")?;
    }
    Ok(if is_complete { Exit::Clean } else { Exit::Unknown })
}

fn has_field(object: &Drifted, path: &Path) -> bool {
    path.get(object.declared.json()).is_some() || object.live.iter().any(|live| path.get(live.json()).is_some())
}

/// The named fields, or with no name given, all that are not kept.
fn chosen<'a>(object: &'a Drifted, named: &[Path]) -> Vec<&'a Entry> {
    if !named.is_empty() {
        return object.entries().filter(|entry| named.iter().any(|path| path.overlaps(&entry.path))).collect();
    }
    let (kept, others): (Vec<_>, Vec<_>) = object.fields.iter().partition(|field| field.fate == Fate::Kept);
    for field in kept {
        output::note(&format!("{} {} is kept; name the field to revert it", object.target.id, field.entry.path));
    }
    others.into_iter().map(|field| &field.entry).collect()
}

/// Creates it the way that its owner would, so that the owner's next apply finds the fields its own.
async fn recreate(session: &Session, object: &Drifted, write: Write) -> Result<(), ApiError> {
    let write = Write { manager: object.owner.profile.field_manager.usual_name, ..write };
    if object.server_side {
        session.cluster.apply(&object.target, object.declared.json(), write).await?;
    } else {
        session.cluster.create(&object.target, object.declared.json(), write).await?;
    }
    Ok(())
}

async fn revert(
    session: &Session,
    object: &Drifted,
    surveyed: &Doc,
    entries: &[&Entry],
    write: Write,
) -> Result<(), ApiError> {
    let (cluster, target, owner) = (&session.cluster, &object.target, object.owner.profile);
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
    if owner.has_upgrades() && !write.dry_run {
        let paths = entries.iter().map(|entry| entry.path.clone()).collect();
        cluster.amend(target, &Amendment::HandBack(HandBack { paths, to: owner.field_manager }), write).await?;
    }
    let remaining = drift::remaining(&DriftRecord::of(stored.json()), stored.json(), &[object.declared.json()]);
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
