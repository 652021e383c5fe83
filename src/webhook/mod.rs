//! The admission endpoint: routes, limits, and the way from bytes to an answer and back.

mod gate;
mod listener;
mod paths;
pub mod wire;

pub use gate::Gate;
pub use listener::{Shutdown, serve};
pub use paths::{Paths, has_paths};

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::{Bytes, HttpBody},
    extract::{Request, State},
    http::{
        StatusCode,
        header::{CONNECTION, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use futures::TryStreamExt;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use self::listener::Caller;
use crate::{marks::PROBE_ANSWER, review::Reviewer};

/// An update carries two objects of up to 3 MiB each.
const MAX_REQUEST: usize = 8 << 20;
const MAX_IN_FLIGHT: usize = 12 << 20;
/// To wait for room among the requests in flight, and to send the body.
const RECEIVE_WITHIN: Duration = Duration::from_secs(2);
/// The part of the API server's timeout that is left for the answer to travel.
const ANSWER_MARGIN: Duration = Duration::from_millis(500);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Mutate,
    /// The entries with `failurePolicy: Fail`, for writes that may undo a keep.
    MutateKept,
    Validate,
}

impl Route {
    const ALL: [Self; 3] = [Self::Mutate, Self::MutateKept, Self::Validate];

    /// The start of its path, which is `/NAME/TOKEN`.
    fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::MutateKept => "mutate-kept",
            Self::Validate => "validate",
        }
    }
}

struct Webhook {
    reviewer: Arc<Reviewer>,
    gate: Arc<Gate>,
    bytes_in_flight: Semaphore,
}

pub fn router(reviewer: Arc<Reviewer>, gate: Arc<Gate>) -> Router {
    Router::new()
        .fallback(async |State(webhook): State<Arc<Webhook>>, request| webhook.handle(request).await)
        .with_state(Arc::new(Webhook { reviewer, gate, bytes_in_flight: Semaphore::new(MAX_IN_FLIGHT) }))
}

/// Dropped when the API server hangs up before it has its answer.
struct Unanswered<'a>(&'a Gate);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.expose();
    }
}

/// A request that gets no review. The API server then applies the entry's failure policy.
struct Rejection(StatusCode, String);

impl Webhook {
    /// A stranger gets the same answer whatever it asks, and its body is never read.
    async fn handle(&self, request: Request) -> Response {
        let Some(route) = self.route(request.uri().path()).await else {
            self.reviewer.metrics.strangers.inc();
            return (StatusCode::NOT_FOUND, [(CONNECTION, "close")]).into_response();
        };
        request.extensions().get().inspect(|caller: &&Caller| caller.trust());
        let unanswered = Unanswered(&self.gate);
        let result = self.review(route, request).await;
        std::mem::forget(unanswered);
        match result {
            Ok(body) => ([(CONTENT_TYPE, "application/json")], body).into_response(),
            Err(Rejection(status, cause)) => {
                self.reviewer.metrics.count_fault(if status == StatusCode::SERVICE_UNAVAILABLE {
                    "overload"
                } else {
                    "request"
                });
                tracing::debug!(cause, "request rejected");
                (status, format!("driftgate: {cause}\n")).into_response()
            }
        }
    }

    async fn route(&self, path: &str) -> Option<Route> {
        let (name, token) = path.strip_prefix('/')?.split_once('/')?;
        let route = Route::ALL.into_iter().find(|route| route.name() == name)?;
        self.gate.admits(token).await.then_some(route)
    }

    async fn review(&self, route: Route, request: Request) -> Result<Vec<u8>, Rejection> {
        let arrived = Instant::now();
        // The API server says how long it will wait.
        let seconds = request
            .uri()
            .query()
            .and_then(|query| query.strip_prefix("timeout=")?.strip_suffix('s')?.parse::<u8>().ok());
        let patience = seconds.map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs(seconds.into()));
        let (body, _room) = self.receive(request).await?;

        let received = Instant::now();
        let malformed = |cause| Rejection(StatusCode::BAD_REQUEST, cause);
        let review = wire::parse(&body).map_err(malformed)?;
        drop(body);
        let change = wire::change(&review).map_err(malformed)?;
        let time_allowed = patience.saturating_sub(ANSWER_MARGIN + (received - arrived));
        let mut answer = self.reviewer.review(&change, time_allowed, route == Route::MutateKept).await;
        if route == Route::Validate {
            answer.patch.clear();
            answer.warnings.extend(change.is_probe().then(|| PROBE_ANSWER.into()));
        }
        let response = wire::response(&change, &answer);
        if !change.is_probe() {
            self.reviewer.metrics.review_seconds.observe(received.elapsed().as_secs_f64());
        }
        Ok(response)
    }

    async fn receive(&self, request: Request) -> Result<(Vec<u8>, SemaphorePermit<'_>), Rejection> {
        let too_large = || {
            Rejection(StatusCode::PAYLOAD_TOO_LARGE, format!("a request may have at most {} MiB", MAX_REQUEST >> 20))
        };
        let size = request.body().size_hint().upper().map_or(MAX_REQUEST, |size| size.try_into().unwrap_or(usize::MAX));
        if size > MAX_REQUEST {
            return Err(too_large());
        }
        let room =
            timeout(RECEIVE_WITHIN, self.bytes_in_flight.acquire_many(size as u32)).await.ok().and_then(Result::ok);
        let room = room.ok_or_else(|| {
            Rejection(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("more than {} MiB of requests are in flight", MAX_IN_FLIGHT >> 20),
            )
        })?;
        // Into one buffer of the announced size, where collecting the chunks first would hold it twice.
        let append = |mut body: Vec<u8>, chunk: Bytes| {
            body.extend_from_slice(&chunk);
            std::future::ready(if body.len() > size { Err(too_large()) } else { Ok(body) })
        };
        let chunks = request
            .into_body()
            .into_data_stream()
            .map_err(|_| Rejection(StatusCode::BAD_REQUEST, "the body was cut short".into()));
        let body = timeout(RECEIVE_WITHIN, chunks.try_fold(Vec::with_capacity(size), append)).await;
        let late =
            |_| Rejection(StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {RECEIVE_WITHIN:?}"));
        Ok((body.map_err(late)??, room))
    }
}
