//! Accepting TLS connections, with limits on how many and how slow.

use std::{pin::pin, sync::Arc, time::Duration};

use axum::Router;
use futures::TryFutureExt;
use hyper::{
    header::{CONNECTION, HeaderValue},
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustls::ServerConfig;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const MAX_CONNECTIONS: usize = 512;
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(5);
/// Longer than the 90 seconds after which the API server drops an idle connection. If this side
/// closed first, a request already on its way would fail.
const IDLE_FOR: Duration = Duration::from_secs(120);
const CONNECTION_BUFFER: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Shutdown {
    /// From here on, each answer asks the API server to reconnect, which takes it to another replica
    /// without a request being cut off.
    pub announced: CancellationToken,
    pub due: CancellationToken,
}

/// Serves until shutdown is due, and then until the requests in progress are answered.
pub async fn serve(listener: TcpListener, tls: ServerConfig, router: Router, shutdown: Shutdown) {
    // glibc keeps freed memory up to twice the largest block that it has had back. Below that, it
    // would return each large request's pages to the kernel, and fault them in again for the next.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(super::MAX_REQUEST)));
    let tls = TlsAcceptor::from(Arc::new(tls));
    let (slots, connections) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), TaskTracker::new());
    while let Some(accepted) = shutdown.due.run_until_cancelled(listener.accept()).await {
        match (accepted, slots.clone().try_acquire_owned()) {
            (Ok((socket, _)), Ok(slot)) => {
                let connection = connection(socket, tls.clone(), router.clone(), shutdown.clone());
                connections.spawn(async move {
                    if let Err(error) = connection.await {
                        tracing::debug!(%error, "connection ended");
                    }
                    drop(slot);
                });
            }
            (Ok(_), Err(_)) => tracing::warn!("closing a connection: {MAX_CONNECTIONS} are open"),
            (Err(error), _) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn connection(socket: TcpStream, tls: TlsAcceptor, router: Router, shutdown: Shutdown) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let stream = TokioIo::new(timeout(HANDSHAKE_WITHIN, tls.accept(socket)).await??);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_FOR).max_buf_size(CONNECTION_BUFFER);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        router.call(request).map_ok(|mut response| {
            if shutdown.announced.is_cancelled() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut connection = pin!(http.serve_connection(stream, service));
    if let Some(result) = shutdown.due.run_until_cancelled(connection.as_mut()).await {
        return Ok(result?);
    }
    connection.as_mut().graceful_shutdown();
    Ok(connection.await?)
}
