//! Accepting TLS connections, with limits on how many and how slow.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::Router;
use futures::TryFutureExt;
use hyper::{
    Request,
    body::Incoming,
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
    task::JoinHandle,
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

/// The other end of a connection. Each request carries it as an extension.
#[derive(Clone, Default)]
pub(super) struct Caller(Arc<AtomicBool>);

impl Caller {
    /// It has shown that it is the API server, so its connection is never closed to make room.
    pub fn trust(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn is_trusted(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Serves until shutdown is due, and then until the requests in progress are answered.
pub async fn serve(listener: TcpListener, tls: ServerConfig, router: Router, shutdown: Shutdown) {
    // glibc keeps freed memory up to twice the largest block that it has had back. Below that, it
    // would return each large request's pages to the kernel, and fault them in again for the next.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(super::MAX_REQUEST)));
    let tls = TlsAcceptor::from(Arc::new(tls));
    let (slots, connections) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), TaskTracker::new());
    let mut strangers = VecDeque::<(Caller, JoinHandle<()>)>::new();
    while let Some(accepted) = shutdown.due.run_until_cancelled(listener.accept()).await {
        let socket = match accepted {
            Ok((socket, _)) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        // Strangers that hold connections open must not lock the API server out.
        strangers.retain(|(caller, task)| !caller.is_trusted() && !task.is_finished());
        if let Some((_, oldest)) = strangers.pop_front_if(|_| slots.available_permits() == 0) {
            oldest.abort();
            let _ = oldest.await;
        }
        let Ok(slot) = slots.clone().try_acquire_owned() else {
            tracing::warn!("closing a connection: {MAX_CONNECTIONS} are open");
            continue;
        };
        let caller = Caller::default();
        let connection = connection(socket, caller.clone(), tls.clone(), router.clone(), shutdown.clone());
        let task = connections.spawn(async move {
            if let Err(error) = connection.await {
                tracing::debug!(%error, "connection ended");
            }
            drop(slot);
        });
        strangers.push_back((caller, task));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn connection(
    socket: TcpStream,
    caller: Caller,
    tls: TlsAcceptor,
    router: Router,
    shutdown: Shutdown,
) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let stream = TokioIo::new(timeout(HANDSHAKE_WITHIN, tls.accept(socket)).await??);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_FOR).max_buf_size(CONNECTION_BUFFER);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(caller.clone());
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
