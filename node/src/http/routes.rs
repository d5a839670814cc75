//! The routes, and their handlers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use airside_cluster::Cluster;
use airside_core::TraceContext;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::auth;
use super::dashboard::{self, Activity, RecentDeadLetters};
use super::error_response::ErrorResponse;
use super::registry::{AskHandler, HttpRegistry};
use super::settings::HttpSettings;
use crate::metrics::NodeMetrics;
use crate::reports::{MemberReport, MembersReport, RoutersReport, ShardsReport};

/// How long a client may take to send a body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) const NO_VOTERS: &str = "entities need a quorum: set airside.cluster.voters (--voter) \
    to the addresses of 1, 3 or 5 nodes, and airside.cluster.data-dir (--data-dir) on those; a \
    node can be its own voter";

/// The state that every route's handler shares.
pub(super) struct HttpState {
    pub(super) settings: HttpSettings,
    pub(super) is_loopback: bool,
    pub(super) is_ready: AtomicBool,
    pub(super) metrics: Arc<NodeMetrics>,
    pub(super) dead_letters: Arc<RecentDeadLetters>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) http_registry: Arc<HttpRegistry>,
}

type SharedState = State<Arc<HttpState>>;

pub(super) fn routes(state: Arc<HttpState>) -> Router {
    dashboard::files()
        .route("/dashboard/activity", get(activity))
        .route("/metrics", get(metrics))
        .route("/health/live", get(live))
        .route("/health/ready", get(ready))
        .route("/members", get(members))
        .route("/routers", get(routers))
        .route("/shards", get(shards))
        .route("/ask/{name}", post(ask))
        .route("/entities/{name}/{id}", post(ask_entity))
        .fallback(async || ErrorResponse::new(StatusCode::NOT_FOUND, "there is no such route"))
        .with_state(state)
}

fn health(is_healthy: bool, if_healthy: &str, if_unhealthy: &str) -> impl IntoResponse + use<> {
    if is_healthy {
        (StatusCode::OK, Json(json!({ "status": if_healthy })))
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": if_unhealthy })))
    }
}

async fn live(State(state): SharedState) -> impl IntoResponse {
    health(!state.cluster.network().is_closed(), "live", "stopped")
}

/// Readiness does not depend on peers. Otherwise a cluster could never start if its seed is a DNS
/// name that lists only the nodes that are ready.
async fn ready(State(state): SharedState) -> impl IntoResponse {
    health(state.is_ready.load(Relaxed), "ready", "starting or leaving")
}

async fn members(State(state): SharedState) -> Json<MembersReport> {
    let own_address = state.cluster.network().id().address.as_str();
    let members = state.cluster.members();
    Json(MembersReport {
        members: members.iter().map(|member| MemberReport::new(member, own_address)).collect(),
    })
}

async fn routers(State(state): SharedState) -> Json<RoutersReport> {
    Json(RoutersReport { routers: state.http_registry.routers() })
}

async fn shards(State(state): SharedState) -> Json<ShardsReport> {
    Json(ShardsReport::new(&state.cluster))
}

async fn ask(
    State(state): SharedState,
    Path(name): Path<String>,
    request: Request,
) -> Result<impl IntoResponse, ErrorResponse> {
    let handler = state.http_registry.asks.handler(&name).map_err(|not_found| {
        let hint = match state.http_registry.entities.handler(&name) {
            Ok(_) => "it is an entity type, so name an entity: /entities/TYPE/ID, or --entity ID",
            Err(_) => "what a program spawns itself can be asked once it is given to Node::serve",
        };
        ErrorResponse::new(not_found.status, format!("{}; {hint}", not_found.message))
    });
    handle_ask(&state, handler, "", request).await
}

async fn ask_entity(
    State(state): SharedState,
    Path((name, id)): Path<(String, String)>,
    request: Request,
) -> Result<impl IntoResponse, ErrorResponse> {
    let handler = state.http_registry.entities.handler(&name).map_err(|not_found| {
        let has_voters = !ShardsReport::new(&state.cluster).voters.is_empty();
        if has_voters { not_found } else { ErrorResponse::new(not_found.status, NO_VOTERS) }
    });
    handle_ask(&state, handler, &id, request).await
}

/// Authorizes a POST, and then runs `handler`. A failure to find the handler is reported only after
/// the authorization, because its message lists the served names.
async fn handle_ask(
    state: &HttpState,
    handler: Result<AskHandler, ErrorResponse>,
    id: &str,
    request: Request,
) -> Result<impl IntoResponse + use<>, ErrorResponse> {
    auth::authorize(&state.settings, state.is_loopback, request.headers())?;
    let handler = match handler {
        Ok(handler) => handler,
        Err(not_found) if state.is_ready.load(Relaxed) => return Err(not_found),
        // The name may not have been registered yet, so the client should retry.
        Err(_) => {
            let message = "the node is starting or leaving";
            return Err(ErrorResponse::new(StatusCode::SERVICE_UNAVAILABLE, message));
        }
    };
    let traceparent = request.headers().get("traceparent");
    let trace = traceparent.and_then(|value| value.to_str().ok()?.parse().ok());
    let asking =
        handler(id, &read_body(request, &state.settings).await?, state.settings.ask_timeout);
    let reply = match trace {
        Some(trace) => TraceContext::scope(trace, asking).await?,
        None => asking.await?,
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], reply))
}

async fn metrics(State(state): SharedState) -> Result<impl IntoResponse, ErrorResponse> {
    let text = run_blocking(move || state.metrics.render(&state.cluster)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

async fn activity(State(state): SharedState) -> Result<Json<Activity>, ErrorResponse> {
    run_blocking(move || Json(Activity::new(state.metrics.system(), &state.dead_letters))).await
}

/// Runs `work` on a blocking thread. On a node with many actors it takes long, and would otherwise
/// hold up a thread that runs actors.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ErrorResponse> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

async fn read_body(request: Request, settings: &HttpSettings) -> Result<Bytes, ErrorResponse> {
    let reading = axum::body::to_bytes(request.into_body(), settings.max_body);
    match tokio::time::timeout(BODY_TIMEOUT, reading).await {
        Ok(Ok(body)) => Ok(body),
        // The body is too large, or the client has disconnected and will not read the response.
        Ok(Err(_)) => Err(auth::too_large(settings)),
        Err(_) => Err(ErrorResponse::new(StatusCode::REQUEST_TIMEOUT, "the body took too long")),
    }
}
