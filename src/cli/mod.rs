//! The command line. Every command but `serve` acts with the caller's own rights.
//!
//! `commands` has one file for each. `survey` finds the drift that `status`, `diff` and `revert` are about.

mod commands;
mod installation;
mod kubeconfig;
mod output;
mod session;
mod survey;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};
use jiff::{SignedDuration, Span, SpanRelativeTo};

use self::{
    commands::{audit, cleanup, diff, doctor, history, overrides, revert, status},
    session::{Globals, Session},
};
use crate::{policy::Policy, render::redact::printable, serve};

#[derive(Parser)]
#[command(name = "driftgate", version, about)]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Cluster(ClusterCommand),
    /// Work with policy files
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Print a shell completion script
    Completion { shell: clap_complete::Shell },
}

#[derive(Subcommand)]
enum ClusterCommand {
    /// Show what has drifted and what the next upgrade does to it; exit 0 clean, 1 drift, 2 error or unknown
    Status {
        /// A release, or one object such as deploy/web [default: everything in the namespace]
        #[arg(value_name = "RELEASE|KIND/NAME")]
        target: Option<String>,
    },
    /// Show declared against live; exit codes as for status
    Diff(diff::Options),
    /// Stop the owner from undoing edits to an object
    Keep(overrides::KeepOptions),
    /// Remove a keep, or some of its paths
    Unkeep(overrides::UnkeepOptions),
    /// Turn refusals on an object or a namespace into warnings for a while
    Unlock(overrides::UnlockOptions),
    /// Put drifted fields and deleted objects back to what is declared
    Revert(revert::Options),
    /// Search the audit
    Audit(audit::Options),
    /// Show a release's revisions, who ran them, and its origin
    History {
        /// The name of a release
        release: String,
    },
    /// Prove that the webhook is called, or name the cause; exit 1 on a fault
    Doctor(doctor::Options),
    /// List driftgate's marks in the whole cluster, or remove them after an uninstall
    Cleanup {
        /// Remove the marks
        #[arg(long)]
        yes: bool,
    },
    /// Run the admission webhook
    Serve(serve::ServeOptions),
}

#[derive(Subcommand)]
enum PolicyCommand {
    /// Validate a policy file offline; exit 1 if it is invalid
    Check {
        /// The policy as YAML
        file: PathBuf,
    },
}

/// How a command ended, short of an error.
#[derive(Clone, Copy)]
enum Exit {
    Clean = 0,
    Found = 1,
    Unknown = 2,
}

pub fn main() -> ExitCode {
    let Cli { globals, command } = Cli::parse();
    let result = match command {
        Command::Policy(PolicyCommand::Check { file }) => check_policy(&file),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "driftgate", &mut script);
            output::print(&String::from_utf8_lossy(&script)).map(|_| Exit::Clean)
        }
        // One thread answers thousands of reviews a second. Two would spend CPU on waking each other.
        Command::Cluster(command) => {
            (tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build())
                .map_err(Into::into)
                .and_then(|runtime| runtime.block_on(run(globals, command)))
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        output::note(&format!("error: {error:#}"));
        Exit::Unknown
    }) as u8)
}

async fn run(globals: Globals, command: ClusterCommand) -> anyhow::Result<Exit> {
    let session = Session::connect(globals).await?;
    match command {
        ClusterCommand::Status { target } => status::run(&session, target.as_deref()).await,
        ClusterCommand::Diff(options) => diff::run(&session, options).await,
        ClusterCommand::Keep(options) => overrides::keep(&session, options).await,
        ClusterCommand::Unkeep(options) => overrides::unkeep(&session, options).await,
        ClusterCommand::Unlock(options) => overrides::unlock(&session, options).await,
        ClusterCommand::Revert(options) => revert::run(&session, options).await,
        ClusterCommand::Audit(options) => audit::run(&session, options).await,
        ClusterCommand::History { release } => history::run(&session, &release).await,
        ClusterCommand::Doctor(options) => doctor::run(&session, options).await,
        ClusterCommand::Cleanup { yes } => cleanup::run(&session, yes).await,
        ClusterCommand::Serve(options) => {
            serve::run(options, session.cluster, session.namespace).await.map(|()| Exit::Clean)
        }
    }
}

fn check_policy(file: &std::path::Path) -> anyhow::Result<Exit> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    match Policy::parse(&text) {
        Ok(policy) => output::print(&format!("valid: {}\n", printable(&policy.to_string()))).map(|_| Exit::Clean),
        Err(error) => {
            output::note(&format!("{}: {error}", file.display()));
            Ok(Exit::Found)
        }
    }
}

/// A positive length of time, such as `90m` or `7d`.
fn duration(text: &str) -> Result<SignedDuration, String> {
    let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())).ok();
    duration
        .filter(|duration| duration.is_positive() && duration.as_hours() < 1_000_000)
        .ok_or("expected a length of time such as 30m, 2h or 7d".into())
}
