//! `driftgate diff`

use anstyle::Style;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::{
    cli::{
        Exit,
        output::{self, BOLD, Format, GREEN, RED, styled},
        session::Session,
        survey::{Drifted, Survey},
    },
    render::redact,
};

#[derive(clap::Args)]
pub struct Options {
    /// A release, or one object such as deploy/web
    #[arg(value_name = "RELEASE|KIND/NAME")]
    target: String,
    /// Print each edit as a JSON patch to the declared object, to move it into the chart
    #[arg(long)]
    patch: bool,
}

pub async fn run(session: &Session, options: Options) -> anyhow::Result<Exit> {
    let survey = Survey::take(session, Some(&options.target)).await?;
    if options.patch || session.format.is_some() {
        let patches: Vec<_> = survey.drifted.iter().map(patch).collect();
        output::print(&output::encode(session.format.unwrap_or(Format::Yaml), &patches)?)?;
    } else {
        for object in &survey.drifted {
            output::print(&unified(object)?)?;
        }
    }
    Ok(survey.conclude())
}

/// The manifest, and the manifest with the drift in it. None for a Secret or a deleted object.
fn versions(object: &Drifted) -> Option<(Value, Value)> {
    let declared = object.declared.json();
    let edited = Drifted::merged(declared, object.live.as_ref()?.json(), object.entries());
    Some((redact::private(&object.target.id, declared)?, edited))
}

/// In the form of a kustomize patch.
fn patch(object: &Drifted) -> Value {
    let id = &object.target.id;
    let target = json!({"group": id.group, "kind": id.kind, "namespace": id.namespace, "name": id.name});
    match versions(object) {
        Some((declared, edited)) => json!({"target": target, "patch": json_patch::diff(&declared, &edited)}),
        None => json!({"target": target, "notShown": summary(object).collect::<Vec<_>>()}),
    }
}

fn summary(object: &Drifted) -> impl Iterator<Item = String> {
    object.entries().map(|entry| format!("{} {}", entry.kind, entry.path).trim_end().into())
}

fn unified(object: &Drifted) -> anyhow::Result<String> {
    let id = &object.target.id;
    let header =
        styled(BOLD, &format!("--- {id}, as {} declares it", object.owner)) + &styled(BOLD, &format!("+++ {id}, live"));
    let Some((declared, edited)) = versions(object) else {
        return Ok(header + &summary(object).map(|line| styled(RED, &line)).collect::<String>());
    };
    let (declared, edited) = (serde_saphyr::to_string(&declared)?, serde_saphyr::to_string(&edited)?);
    let colour = |line: &str| match line.chars().next() {
        Some('-') => styled(RED, line),
        Some('+') => styled(GREEN, line),
        _ => styled(Style::new(), line),
    };
    Ok(header
        + &TextDiff::from_lines(&declared, &edited).unified_diff().to_string().lines().map(colour).collect::<String>())
}
