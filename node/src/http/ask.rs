//! The POST routes, which ask an actor.

use std::sync::Arc;
use std::time::Duration;

use airside_core::TraceContext;
use axum::Extension;
use axum::body::{Body, HttpBody};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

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
    Path(name): Path<String>,
    request: Request,
) -> Result<Response, ErrorResponse> {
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
    Path((name, entity_id)): Path<(String, String)>,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let handler = state.http_registry.entities.handler(&name).map_err(|not_found| {
        let has_voters = !ShardsReport::new(&state.cluster).voters.is_empty();
        if has_voters { not_found } else { ErrorResponse::new(not_found.status, NO_VOTERS) }
    });
    let target = AskTarget { path: format!("/entities/{name}/{entity_id}"), entity_id, handler };
    handle_post(&state, &connection, target, request).await
}

/// Authorizes and admits a POST, and then asks its target. A failure to find the handler is
/// reported only after the authorization, because its message lists the served names.
pub(super) async fn handle_post(
    state: &HttpState,
    connection: &ConnectionEntry,
    target: AskTarget,
    request: Request,
) -> Result<Response, ErrorResponse> {
    let AskTarget { path, entity_id, handler } = target;
    auth::authorize(&state.settings, state.is_loopback, request.headers())?;
    let handler = state.found(handler)?;
    let traceparent = request.headers().get("traceparent");
    let trace = traceparent.and_then(|value| value.to_str().ok()?.parse().ok());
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
    let reply = ask_on_user_runtime(state, handler, ask, trace).await;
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
    trace: Option<TraceContext>,
) -> Result<Vec<u8>, ErrorResponse> {
    let limit = ask.timeout.saturating_add(TIMEOUT_GRACE);
    let mut task = AbortOnDrop(state.user_runtime.spawn(async move {
        match trace {
            Some(trace) => TraceContext::scope(trace, handler(ask)).await,
            None => handler(ask).await,
        }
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
