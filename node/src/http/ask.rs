//! The POST routes, which ask an actor.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use airside_core::internal::trace::{TRACE_TARGET, TraceParent, serving};
use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use tracing::Span;
use tracing::field::Empty;

use super::admission::{Outcome, Overload, Permit};
use super::auth;
use super::connections::ConnectionEntry;
use super::error_response::ErrorResponse;
use super::registry::{AskHandler, JsonAsk};
use super::state::HttpState;
use crate::reports::ShardsReport;

pub(crate) const NO_VOTERS: &str = "entities need a quorum: set airside.cluster.voters (--voter) \
    to the addresses of 1, 3 or 5 nodes, and airside.cluster.data-dir (--data-dir) on those; a \
    node can be its own voter";

/// How long after its timeout an ask may take to report the timeout itself, with a better message.
/// It cannot do that while the users' runtime is blocked.
const TIMEOUT_GRACE: Duration = Duration::from_secs(1);

/// What a POST asks.
pub(super) struct AskTarget {
    /// The path of the route, which identifies the target.
    pub(super) path: String,
    /// This is empty unless the target is an entity.
    pub(super) entity_id: String,
    pub(super) handler: Result<AskHandler, ErrorResponse>,
}

pub(super) async fn ask_actor(
    State(state): State<Arc<HttpState>>,
    Extension(connection): Extension<Arc<ConnectionEntry>>,
    path: Result<Path<String>, PathRejection>,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let Path(name) = path?;
    let handler = state.http_registry.asks.handler(&name).map_err(|not_found| {
        let hint = match state.http_registry.entities.handler(&name) {
            Ok(_) => "it is an entity type, so name an entity: /entities/TYPE/ID, or --entity ID",
            Err(_) => "what a program spawns itself can be asked once it is given to Node::serve",
        };
        ErrorResponse::new(not_found.status, format!("{}; {hint}", not_found.message))
    });
    let target = AskTarget { path: format!("/ask/{name}"), entity_id: String::new(), handler };
    handle_post(&state, &connection, target, request).await
}

pub(super) async fn ask_entity(
    State(state): State<Arc<HttpState>>,
    Extension(connection): Extension<Arc<ConnectionEntry>>,
    path: Result<Path<(String, String)>, PathRejection>,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let Path((name, entity_id)) = path?;
    let handler = state.http_registry.entities.handler(&name).map_err(|not_found| {
        let has_voters = !ShardsReport::new(&state.cluster).voters.is_empty();
        if has_voters { not_found } else { ErrorResponse::new(not_found.status, NO_VOTERS) }
    });
    let target = AskTarget { path: format!("/entities/{name}/{entity_id}"), entity_id, handler };
    handle_post(&state, &connection, target, request).await
}

/// Answers a POST, and records its time and outcome for the dashboard.
pub(super) async fn handle_post(
    state: &HttpState,
    connection: &ConnectionEntry,
    target: AskTarget,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let began = Instant::now();
    let response = admit_and_ask(state, connection, target, request).await;
    let history = &state.metrics.history;
    history.request_times.record(began.elapsed());
    if response.as_ref().is_err_and(|error| error.status.is_server_error()) {
        history.failed_requests.fetch_add(1, Relaxed);
    }
    response
}

/// Reads the `traceparent` and `tracestate` headers. The state may be split over several headers.
fn trace_parent(headers: &HeaderMap) -> Option<TraceParent> {
    let context = headers.get("traceparent")?.to_str().ok()?.parse().ok()?;
    let states = headers.get_all("tracestate").iter().filter_map(|value| value.to_str().ok());
    Some(TraceParent::new(context, &states.collect::<Vec<_>>().join(",")))
}

/// Returns the span of a request. Its name has no entity id and no topic, of which there are many.
fn request_span(state: &HttpState, path: &str) -> Span {
    let segments = if path.starts_with("/topics/") { 2 } else { 3 };
    tracing::debug_span!(
        target: TRACE_TARGET,
        parent: None,
        "request",
        otel.name = format!("POST {}", path.split('/').take(segments).collect::<Vec<_>>().join("/")),
        otel.kind = "server",
        otel.status_code = Empty,
        url.path = path,
        node = state.cluster.network().id().address.as_str(),
    )
}

/// Authorizes and admits a POST, and then asks its target. A failure to find the handler is
/// reported only after the authorization, because its message lists the served names.
async fn admit_and_ask(
    state: &HttpState,
    connection: &ConnectionEntry,
    target: AskTarget,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let AskTarget { path, entity_id, handler } = target;
    auth::authorize(&state.settings, state.is_loopback, request.headers())?;
    let handler = state.found(handler)?;
    let trace = trace_parent(request.headers());
    let idempotency_key = request.headers().get("idempotency-key").filter(|key| !key.is_empty());
    // A clone would keep the connection's whole read buffer.
    let idempotency_key =
        idempotency_key.and_then(|key| HeaderValue::from_bytes(key.as_bytes()).ok());

    let refuse = |overload| state.admission.refuse(&path, overload);
    if !connection.may_ask() {
        return Err(refuse(Overload::Connections));
    }
    // `authorize` has checked that the declared length is within `max_body`.
    let length = request.body().size_hint().lower() as usize;
    let mut permit = state.admission.admit(&path, length).map_err(refuse)?;
    let reading = read_body(state, &path, request.into_body(), &mut permit);
    let body = timeout(state.settings.timeouts.client, reading)
        .await
        .map_err(|_| ErrorResponse::new(StatusCode::REQUEST_TIMEOUT, "the body took too long"))??;

    let _asking = connection.begin_ask().ok_or_else(|| refuse(Overload::Connections))?;
    let ask_timeout = state.settings.ask_timeout;
    let held_since = Instant::now();
    let waited = timeout(ask_timeout, permit.wait_to_send(ask_timeout)).await;
    let awaited_reply = waited.unwrap_or(Err(Overload::Abandoned)).map_err(refuse)?;
    // Whole milliseconds keep the timeout readable in an error message.
    let held_for = Duration::from_millis(held_since.elapsed().as_millis() as u64);
    let ask = JsonAsk {
        entity_id,
        idempotency_key,
        body,
        timeout: ask_timeout.saturating_sub(held_for),
        permit,
    };
    let reply = ask_on_user_runtime(state, handler, ask, request_span(state, &path), trace).await;
    awaited_reply.end(match &reply {
        Ok(_) => Outcome::Answered,
        Err(error) if error.status == StatusCode::GATEWAY_TIMEOUT => Outcome::Abandoned,
        Err(_) => Outcome::Failed,
    });
    Ok(([(header::CONTENT_TYPE, "application/json")], reply?).into_response())
}

/// Reads the body, and counts its bytes on `permit` as they arrive.
async fn read_body(
    state: &HttpState,
    path: &str,
    body: Body,
    permit: &mut Permit,
) -> Result<Vec<u8>, ErrorResponse> {
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| {
            ErrorResponse::new(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))
        })?;
        if bytes.len() + chunk.len() > state.settings.max_body {
            return Err(auth::too_large(&state.settings));
        }
        permit.add_bytes(chunk.len()).map_err(|overload| state.admission.refuse(path, overload))?;
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// Runs `handler`, which calls user code: serde, the request closure, and any actor on the
/// calling-thread dispatcher. Dropping the future cancels the ask.
async fn ask_on_user_runtime(
    state: &HttpState,
    handler: AskHandler,
    ask: JsonAsk,
    span: Span,
    trace: Option<TraceParent>,
) -> Result<Vec<u8>, ErrorResponse> {
    let limit = ask.timeout.saturating_add(TIMEOUT_GRACE);
    let mut task = AbortOnDrop(state.user_runtime.spawn(async move {
        let reply = serving(span.clone(), trace, async { handler(ask).await }).await;
        if reply.as_ref().is_err_and(|error| error.status.is_server_error()) {
            span.record("otel.status_code", "error");
        }
        reply
    }));
    match timeout(limit, &mut task.0).await {
        Ok(Ok(reply)) => reply,
        Ok(Err(error)) => {
            Err(ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
        }
        Err(_) => {
            let message = "the ask has timed out, and the threads of the node's runtime are busy";
            Err(ErrorResponse::new(StatusCode::GATEWAY_TIMEOUT, message))
        }
    }
}

pub(super) struct AbortOnDrop<T>(pub(super) JoinHandle<T>);

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
