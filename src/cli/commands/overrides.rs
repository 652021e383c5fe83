//! `driftgate keep`, `unkeep` and `unlock`

use anyhow::{bail, ensure};
use jiff::{SignedDuration, Timestamp};

use crate::{
    cli::{
        Exit, duration, output,
        session::{Session, WRITE},
    },
    facts::Facts,
    field::Path,
    marks::{DriftRecord, KEEP, KEEP_UNTIL, KEPT, Keep, Mark, Overrides, REASON, UNLOCK_UNTIL},
    object::Live,
    owner::{Owners, Stored},
    render::patch,
};

#[derive(clap::Args)]
pub struct KeepOptions {
    /// An object, such as deploy/web
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Field paths to add to the keep, or edits, or all
    #[arg(default_value = "edits", value_name = "PATH|edits|all")]
    what: Vec<String>,
    /// End the keep after this long, such as 7d
    #[arg(long = "for", value_parser = duration)]
    length: Option<SignedDuration>,
    /// Why, for the audit
    #[arg(long)]
    reason: Option<String>,
}

#[derive(clap::Args)]
pub struct UnkeepOptions {
    /// An object, such as deploy/web
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// Only these paths of the keep
    paths: Vec<Path>,
}

#[derive(clap::Args)]
pub struct UnlockOptions {
    /// An object, or namespace/NAME
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// How long; at most 24h
    #[arg(long = "for", value_parser = duration, default_value = "1h")]
    length: SignedDuration,
    /// Why, for the audit
    #[arg(long)]
    reason: Option<String>,
}

pub async fn keep(session: &Session, options: KeepOptions) -> anyhow::Result<Exit> {
    let (live, now) = (session.object(&options.object).await?, Timestamp::now());
    let stored = live.object.json();
    let before = Overrides::of(stored);
    let (existing, asked) = (before.keep(now), Keep::parse(&options.what.join(","))?);
    if let Some(existing) = existing.as_ref().filter(|existing| **existing != asked) {
        // `edits` does not cover what an autoscaler does to a kept path, so the two do not add up.
        let narrows = asked == Keep::Edits || (*existing == Keep::Edits && asked != Keep::All);
        let refusal = |cause| {
            let kept = Keep::widened(Some(existing), []);
            format!(
                "{} already keeps {kept}, and {cause}; run driftgate unkeep first to replace that keep",
                options.object
            )
        };
        ensure!(!narrows, refusal("a keep is either edits or a list of paths"));
        ensure!(options.length.is_none() || before.keep_until.is_some(), refusal("--for would end that too"));
    }
    // An owner that has to look something up may well own it, and that is not worth the requests.
    let (owners, record) = (Owners::default(), &DriftRecord::of(stored));
    if matches!(owners.owner_of(&Stored { id: &live.target.id, object: stored, record }, &Facts::default()), Ok(None)) {
        let (nobody, id) = (owners.none_of_them(), &live.target.id);
        output::note(&format!("note: {nobody} owns {id}, so the keep has no effect yet"));
    }
    let value = match asked {
        Keep::Paths(paths) => Keep::widened(existing.as_ref(), &paths),
        whole => Keep::widened(Some(&whole), []),
    };
    let until = options
        .length
        .map(|length| format!("{:.0}", now + length))
        .or(before.keep_until.filter(|_| !before.has_expired(now)).map(Into::into));
    let outcome = format!("keeps {value}{}", until.as_ref().map(|until| format!(" until {until}")).unwrap_or_default());
    let marks = vec![Mark::annotation(KEEP, Some(value)), Mark::annotation(KEEP_UNTIL, until), Mark::flag(KEPT, true)];
    annotate(session, &live, marks, options.reason, &outcome).await
}

pub async fn unkeep(session: &Session, options: UnkeepOptions) -> anyhow::Result<Exit> {
    let live = session.object(&options.object).await?;
    let remaining = match Overrides::of(live.object.json()).keep.map(Keep::parse) {
        _ if options.paths.is_empty() => Vec::new(),
        Some(Ok(Keep::Paths(mut kept))) => {
            for path in &options.paths {
                ensure!(
                    kept.extract_if(.., |kept| path.covers(kept)).count() > 0,
                    "the keep on {} does not list {path}",
                    options.object
                );
            }
            kept
        }
        _ => bail!("{} keeps no list of paths; leave the paths out to remove its keep", options.object),
    };
    if remaining.is_empty() {
        let marks = vec![
            Mark::annotation(KEEP, None::<&str>),
            Mark::annotation(KEEP_UNTIL, None::<&str>),
            Mark::flag(KEPT, false),
        ];
        return annotate(session, &live, marks, None, "keeps nothing").await;
    }
    let value = Keep::widened(None, &remaining);
    annotate(session, &live, vec![Mark::annotation(KEEP, Some(&value))], None, &format!("keeps {value}")).await
}

pub async fn unlock(session: &Session, options: UnlockOptions) -> anyhow::Result<Exit> {
    let (live, now) = (session.object(&options.object).await?, Timestamp::now());
    let until = format!("{:.0}", now + options.length);
    Overrides { unlock_until: Some(&until), ..Overrides::default() }.check_times(Overrides::default(), now)?;
    annotate(
        session,
        &live,
        vec![Mark::annotation(UNLOCK_UNTIL, Some(&until))],
        options.reason,
        &format!("is unlocked until {until}"),
    )
    .await
}

async fn annotate(
    session: &Session,
    live: &Live,
    mut marks: Vec<Mark>,
    reason: Option<String>,
    outcome: &str,
) -> anyhow::Result<Exit> {
    marks.extend(reason.map(|reason| Mark::annotation(REASON, Some(reason))));
    session.cluster.patch(&live.target, patch::marks(live.object.json(), &marks), WRITE).await?;
    output::say(&format!("{} {outcome}", live.target.id))?;
    Ok(Exit::Clean)
}
