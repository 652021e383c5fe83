//! `driftgate serve`: wiring, readiness and shutdown.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    routing::get,
};
use jiff::SignedDuration;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    audit::Retention,
    certs::{CertOptions, Serving},
    cluster::Cluster,
    outlet::Outlet,
    review::Reviewer,
    webhook::{self, Gate, Paths, Shutdown},
};

/// Within Kubernetes' default grace period of 30 seconds, the shutdown delay included.
const DRAIN_WITHIN: Duration = Duration::from_secs(20);
const LAST_LINES_WITHIN: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct ServeOptions {
    /// Address of the admission endpoint
    #[arg(long, default_value = "0.0.0.0:10250")]
    listen: SocketAddr,
    /// Address of /healthz, /readyz and /metrics
    #[arg(long, default_value = "0.0.0.0:8080")]
    ops_listen: SocketAddr,
    /// How long to keep answering after SIGTERM, while the Service stops sending requests here
    #[arg(long, default_value = "5s")]
    shutdown_delay: SignedDuration,
    /// error, warn, info, debug or trace; logs go to standard error
    #[arg(long, default_value = "info")]
    log_level: tracing::Level,
    #[command(flatten)]
    certs: CertOptions,
    #[command(flatten)]
    retention: Retention,
}

struct Server {
    reviewer: Arc<Reviewer>,
    certificates: Arc<Serving>,
    paths: Paths,
    shutdown: Shutdown,
}

pub async fn run(options: ServeOptions, cluster: Cluster, namespace: String) -> anyhow::Result<()> {
    let reviewer = Arc::new(Reviewer::new(cluster, namespace));
    let stderr = Outlet::new(std::io::stderr(), reviewer.metrics.output_dropped.clone());
    log_safely(options.log_level, stderr.clone());
    let result = serve(options, reviewer.clone()).await;
    reviewer.audit.stdout.drain(LAST_LINES_WITHIN);
    stderr.drain(LAST_LINES_WITHIN);
    result
}

async fn serve(options: ServeOptions, reviewer: Arc<Reviewer>) -> anyhow::Result<()> {
    let admission = TcpListener::bind(options.listen).await.with_context(|| format!("--listen {}", options.listen))?;
    let ops =
        TcpListener::bind(options.ops_listen).await.with_context(|| format!("--ops-listen {}", options.ops_listen))?;
    let server = Arc::new(Server {
        reviewer,
        certificates: Arc::default(),
        paths: Paths::default(),
        shutdown: Shutdown::default(),
    });
    let Reviewer { cluster, home, metrics, audit, .. } = &*server.reviewer;

    let (answered, gate) = (CancellationToken::new(), Arc::<Gate>::default());
    let webhook = tokio::spawn(webhook::serve(
        admission,
        server.certificates.clone().tls_config(&options.certs)?,
        webhook::router(server.reviewer.clone(), gate.clone()),
        server.shutdown.clone(),
    ));
    let work = async {
        let finish = async {
            let served = webhook.await;
            server.reviewer.follow_ups.close();
            server.reviewer.follow_ups.wait().await;
            answered.cancel();
            served
        };
        tokio::join!(finish, audit.run(answered.cancelled())).0
    };
    let upkeep = async {
        tokio::join!(
            server.reviewer.watches.run(cluster),
            server.reviewer.policy.run(cluster, home, metrics),
            server.certificates.run(&options.certs, cluster, home, metrics),
            server.paths.run(&gate, cluster, home),
            options.retention.run(cluster, home),
        )
    };
    // These run in the main task, so a panic in any of them ends the process.
    tokio::select! {
        finished = work => Ok(finished?),
        _ = upkeep => Err(anyhow!("the watches ended")),
        ended = axum::serve(ops, ops_router(server.clone())) => Ok(ended?),
        forced = server.shut_down(options.shutdown_delay.unsigned_abs()) => forced,
    }
}

/// Libraries log request and response bodies, and a panic's message can quote one. Both stay out.
fn log_safely(level: tracing::Level, stderr: Arc<Outlet>) {
    let log = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    tracing_subscriber::registry().with(log).with(Targets::new().with_target("driftgate", level)).init();
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panic")));
}

impl Server {
    /// Drains on the first signal. Returns on the second, or when draining takes too long.
    async fn shut_down(&self, delay: Duration) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut signalled = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        signalled().await;
        tracing::info!("shutting down");
        self.shutdown.announced.cancel();
        let drain = async {
            tokio::time::sleep(delay).await;
            self.shutdown.due.cancel();
            tokio::time::sleep(DRAIN_WITHIN).await;
        };
        tokio::select! { () = drain => {}, () = signalled() => {} }
        Err(anyhow!("stopped before every audit record was stored"))
    }

    /// What this replica is waiting for, if anything.
    fn unready(&self) -> Option<String> {
        let reviewer = &self.reviewer;
        if self.shutdown.announced.is_cancelled() {
            Some("shutting down".into())
        } else if reviewer.policy.get().is_none() {
            Some(format!("no policy: {}", reviewer.policy.problem().unwrap_or_else(|| "not read yet".into())))
        } else if !reviewer.watches.have_synced() {
            Some("releases are not synced".into())
        } else if let Some(problem) = self.paths.problem() {
            Some(format!("the webhook's paths: {problem}"))
        } else {
            (!self.certificates.is_ready()).then(|| "no certificate that the API server trusts".into())
        }
    }
}

fn ops_router(server: Arc<Server>) -> Router {
    let ready = async |State(server): State<Arc<Server>>| {
        server.unready().map_or((StatusCode::OK, "ok".into()), |cause| (StatusCode::SERVICE_UNAVAILABLE, cause))
    };
    let metrics = async |State(server): State<Arc<Server>>| {
        (
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            server.reviewer.metrics.encode(),
        )
    };
    Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(server)
}
