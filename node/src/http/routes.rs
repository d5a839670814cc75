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

pub(crate) const NO_VOTERS: &str = "entities need a quorum: set airside.cluster.voters (--voter) to \
    the addresses of 1, 3 or 5 nodes, and airside.cluster.data-dir (--data-dir) on those; a node \
    can be its own voter";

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

pub(super) fn routes(api: Arc<HttpState>) -> Router {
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
        .fallback(async || ErrorResponse(StatusCode::NOT_FOUND, "there is no such route".into()))
        .with_state(api)
}

fn health(is_good: bool, (good, bad): (&str, &str)) -> impl IntoResponse + use<> {
    match is_good {
        true => (StatusCode::OK, Json(json!({ "status": good }))),
        false => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": bad }))),
    }
}

async fn live(State(api): SharedState) -> impl IntoResponse {
    health(!api.cluster.network().is_closed(), ("live", "stopped"))
}

/// It does not wait for peers, or seeding through a DNS name that lists only ready nodes would
/// never begin.
async fn ready(State(api): SharedState) -> impl IntoResponse {
    health(api.is_ready.load(Relaxed), ("ready", "starting or leaving"))
}

async fn members(State(api): SharedState) -> Json<MembersReport> {
    let own_address = api.cluster.network().id().address.as_str();
    let members = api.cluster.members();
    Json(MembersReport {
        members: members.iter().map(|it| MemberReport::of(it, own_address)).collect(),
    })
}

async fn routers(State(api): SharedState) -> Json<RoutersReport> {
    Json(RoutersReport { routers: api.http_registry.routers() })
}

async fn shards(State(api): SharedState) -> Json<ShardsReport> {
    Json(ShardsReport::of(&api.cluster))
}

async fn ask(
    State(api): SharedState,
    Path(name): Path<String>,
    request: Request,
) -> Result<impl IntoResponse, ErrorResponse> {
    let asking = api.http_registry.asks.handler(&name).map_err(|ErrorResponse(status, unknown)| {
        let hint = match api.http_registry.entities.handler(&name) {
            Ok(_) => "it is an entity type, so name an entity: /entities/TYPE/ID, or --entity ID",
            Err(_) => "what a program spawns itself can be asked once it is given to Node::serve",
        };
        ErrorResponse(status, format!("{unknown}; {hint}"))
    });
    answer(&api, asking, "", request).await
}

async fn ask_entity(
    State(api): SharedState,
    Path((name, id)): Path<(String, String)>,
    request: Request,
) -> Result<impl IntoResponse, ErrorResponse> {
    let asking = api.http_registry.entities.handler(&name).map_err(|problem| {
        let has_voters = !ShardsReport::of(&api.cluster).voters.is_empty();
        if has_voters { problem } else { ErrorResponse(problem.0, NO_VOTERS.into()) }
    });
    answer(&api, asking, &id, request).await
}

async fn answer(
    api: &HttpState,
    asking: Result<AskHandler, ErrorResponse>,
    id: &str,
    request: Request,
) -> Result<impl IntoResponse + use<>, ErrorResponse> {
    auth::authorize(&api.settings, api.is_loopback, request.headers())?;
    let asking = asking.map_err(|unknown| match api.is_ready.load(Relaxed) {
        true => unknown,
        false => {
            ErrorResponse(StatusCode::SERVICE_UNAVAILABLE, "the node is starting or leaving".into())
        }
    })?;
    let trace = request.headers().get("traceparent").and_then(|it| it.to_str().ok()?.parse().ok());
    let asking = asking(id, &body_of(request, &api.settings).await?, api.settings.ask_timeout);
    let reply = match trace {
        Some(trace) => TraceContext::scope(trace, asking).await?,
        None => asking.await?,
    };
    Ok(([(header::CONTENT_TYPE, "application/json")], reply))
}

async fn metrics(State(api): SharedState) -> Result<impl IntoResponse, ErrorResponse> {
    let text = run_blocking(move || api.metrics.render(&api.cluster)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

async fn activity(State(api): SharedState) -> Result<Json<Activity>, ErrorResponse> {
    run_blocking(move || Json(Activity::of(api.metrics.system(), &api.dead_letters))).await
}

/// Runs `work`, which takes long on a node with many actors, off their threads.
async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ErrorResponse> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| ErrorResponse(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}

async fn body_of(request: Request, settings: &HttpSettings) -> Result<Bytes, ErrorResponse> {
    let reading = axum::body::to_bytes(request.into_body(), settings.max_body);
    let slow = |_| ErrorResponse(StatusCode::REQUEST_TIMEOUT, "the body took too long".into());
    // Any other error means that the client has gone, and reads no answer.
    tokio::time::timeout(BODY_TIMEOUT, reading)
        .await
        .map_err(slow)?
        .map_err(|_| auth::too_large(settings))
}
