//! `driftgate doctor`

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::Serialize;
use serde_json::json;

use crate::{
    audit::DriftEventSpec,
    certs::{self, Authority},
    cli::{
        Exit,
        commands::audit,
        duration,
        installation::{self, Installation},
        output::{self, GREEN, RED, styled},
        session::{Session, WRITE},
        survey::releases,
    },
    cluster::{ApiError, Resource, Write},
    field::Doc,
    marks::PROBE,
    object::Target,
    owner::Reconciler,
    release::RECORD_LABEL,
    render::audit::Outcome,
    review::Health,
    webhook,
};

/// driftgate's own certificates are renewed a month before they expire.
const EXPIRY_WARNING: SignedDuration = SignedDuration::from_hours(7 * 24);
/// An owner that loops tries again on every pass, which tells it from a person.
const REPEATS_OF_A_LOOP: u64 = 3;
const RECENTLY: SignedDuration = SignedDuration::from_hours(24);

#[derive(clap::Args)]
pub struct Options {
    /// Report a release that has been pending for this long
    #[arg(long, value_parser = duration, default_value = "1h")]
    stuck_after: SignedDuration,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    result: State,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    Fault,
    Unknown,
}

/// What a check found: `Ok(Err(..))` is a fault, and `Err(..)` a check that could not be made.
type Finding = anyhow::Result<Result<String, String>>;

fn check(name: &'static str, finding: Finding) -> Check {
    let (result, detail) = match finding {
        Ok(Ok(detail)) => (State::Ok, detail),
        Ok(Err(detail)) => (State::Fault, detail),
        Err(error) => (State::Unknown, format!("{error:#}")),
    };
    Check { check: name, result, detail }
}

pub async fn run(session: &Session, options: Options) -> anyhow::Result<Exit> {
    let home = session.home().await;
    // driftgate is never called for its own namespace.
    let namespace = if session.namespace == home { "default" } else { &session.namespace };
    let (called, health) = reach(session, namespace, home).await;
    let mut checks = vec![check("webhook", called)];
    if let Some(health) = health {
        let expiry = format!("the serving certificate expires at {}", health.certificate_expires);
        let in_time = health.certificate_expires > Timestamp::now() + EXPIRY_WARNING;
        let stale = |problem| Err(format!("the policy is stale, and the last good one is in force: {problem}"));
        checks.extend([
            check("entries", other_entries(session).await),
            check("kube-system", reach(session, "kube-system", home).await.0),
            check("certificate", Ok(if in_time { Ok(expiry) } else { Err(format!("{expiry}, which is soon")) })),
            check(
                "policy",
                Ok(health.policy_problem.map_or(Ok("the policy in force is the one in the ConfigMap".into()), stale)),
            ),
        ]);
    }
    checks.push(check("releases", releases::check_for_stuck(session, options.stuck_after).await));
    checks.extend(owners_checks(session, home).await);

    let line = |check: &Check| match check.result {
        State::Ok => styled(GREEN, &format!("ok       {:12} {}", check.check, check.detail)),
        State::Fault => styled(RED, &format!("FAULT    {:12} {}", check.check, check.detail)),
        State::Unknown => styled(anstyle::Style::new(), &format!("unknown  {:12} {}", check.check, check.detail)),
    };
    output::print(&match session.format {
        Some(format) => output::encode(format, &json!({"version": 1, "checks": checks}))?,
        None => checks.iter().map(line).collect(),
    })?;
    let any = |state| checks.iter().any(|check| check.result == state);
    Ok(if any(State::Fault) {
        Exit::Found
    } else if any(State::Unknown) {
        Exit::Unknown
    } else {
        Exit::Clean
    })
}

/// Sends a dry run through the API server that only driftgate answers.
async fn reach(session: &Session, namespace: &str, home: &str) -> (Finding, Option<Health>) {
    let metadata = json!({"generateName": "driftgate-probe-", "namespace": namespace, "labels": {RECORD_LABEL.0: RECORD_LABEL.1, PROBE: "true"}});
    let probe = Doc::from(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    let health = match session
        .cluster
        .create(&Target::new("v1", "ConfigMap", probe.json()), probe.json(), Write { dry_run: true, ..WRITE })
        .await
    {
        Ok(answer) => answer.json().annotation(PROBE).and_then(|health| serde_json::from_str(health).ok()),
        // With `failurePolicy: Fail`, a webhook that cannot be called fails the request.
        Err(error) if error.code == 500 => None,
        Err(error) => return (Err(error.into()), None),
    };
    let called = || Ok(Ok(format!("the API server calls driftgate in namespace {namespace}")));
    let unexplained =
        |error| format!("driftgate is never called in namespace {namespace}, and the cause cannot be read: {error}");
    (
        if health.is_some() {
            called()
        } else {
            Ok(Err(why_not_called(session, namespace, home).await.unwrap_or_else(unexplained)))
        },
        health,
    )
}

async fn why_not_called(session: &Session, namespace: &str, home: &str) -> Result<String, ApiError> {
    let configurations = session.configurations().await?;
    let Some(mutating) =
        configurations.iter().find(|configuration| configuration.target.id.kind.starts_with("Mutating"))
    else {
        return Ok("the webhook is never called: its configuration does not exist. Install the chart, or upgrade it to undo the kill switch".into());
    };
    let labels = session.cluster.get(&Resource::core("Namespace"), "", namespace).await?;
    if labels.is_some_and(|labels| installation::hides(mutating, labels.object.json())) {
        return Ok(format!("namespace {namespace} is hidden from the webhook by its namespaceSelector"));
    }
    let secret = Api::<Secret>::namespaced(session.cluster.client.clone(), home).get_opt(certs::SECRET).await?;
    let authority = secret.filter(|_| certs::is_managed(mutating)).and_then(|secret| Authority::open(&secret).ok());
    let lacks_it =
        |authority: Authority| certs::bundles(mutating).any(|bundle| !bundle.contains(&authority.certificate));
    Ok(if authority.is_some_and(lacks_it) {
        "the CA bundle in the webhook configuration is wrong or missing. A running replica sets it, unless something else overwrites it".into()
    } else if !webhook::has_paths(mutating) {
        "the webhook configuration lacks its secret paths. A running replica sets them, unless something else overwrites them or the chart is older than the image".into()
    } else {
        let own_certificate =
            if certs::is_managed(mutating) { "" } else { ", that your certificate is valid under the CA bundle" };
        format!(
            "the webhook is never called: no replica answers. Check that the pods in {home} are ready{own_certificate}, and that the control plane can reach their port"
        )
    })
}

/// The probe reaches only one entry, so the others must be there and trust what that one trusts.
async fn other_entries(session: &Session) -> Finding {
    let configurations = session.configurations().await?;
    let mut bundles: Vec<_> = configurations.iter().flat_map(certs::bundles).collect();
    bundles.dedup();
    Ok(match (configurations.len(), bundles.len()) {
        (2, 1) if !configurations.iter().all(webhook::has_paths) => Err("some entries lack their secret path".into()),
        (2, 1) => Ok("both webhook configurations exist, with one CA bundle".into()),
        (2, _) => Err("some entries have a different CA bundle than the one that works".into()),
        _ => Err("the validating configuration does not exist, so deletes are not guarded. Upgrade the chart".into()),
    })
}

/// What each owner makes of those who keep writing to its objects.
async fn owners_checks(session: &Session, home: &str) -> Vec<Check> {
    let read = tokio::try_join!(Installation::find(session), audit::events(session, home));
    let (installation, events, failure) = match read {
        Ok((installation, events)) => (installation, events, None),
        Err(error) => (Installation::default(), Vec::new(), Some(format!("{error:#}"))),
    };
    let like_an_owners = |event: &&DriftEventSpec| {
        let repeats_or_restores =
            event.count >= REPEATS_OF_A_LOOP || matches!(event.record.verdict, Outcome::Held | Outcome::Reset);
        repeats_or_restores && event.last_time > Timestamp::now() - RECENTLY
    };
    let mut checks = Vec::new();
    for owner in installation.policy.owners.iter() {
        let records = events.iter().map(|(_, event)| event).filter(like_an_owners).map(|event| &event.record);
        let reconcilers: Vec<_> = records
            .filter(|record| record.owner.as_deref() == Some(owner.profile().name))
            .map(|record| Reconciler { user: &record.user, field_manager: record.client.as_deref() })
            .collect();
        if let Some(diagnosis) = owner.diagnose(&reconcilers) {
            let finding = failure.clone().map_or(Ok(diagnosis.result), |cause| Err(anyhow::anyhow!(cause)));
            checks.push(check(diagnosis.check, finding));
        }
    }
    checks
}
