//! The routes, and the handlers of the GET routes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::actors::{kill, list_actors};
use super::ask::{ask_actor, ask_entity};
use super::dashboard::{self, DashboardActivity};
use super::error_response::ErrorResponse;
use super::state::HttpState;
use super::topics::{get_topic, post_topic};
use crate::reports::{MemberReport, MembersReport, RoutersReport, ShardsReport};

type SharedState = State<Arc<HttpState>>;

pub(super) fn routes(state: Arc<HttpState>) -> Router {
    dashboard::files()
        .route("/dashboard/activity", get(activity))
        .route("/dashboard/problems", get(dashboard::problems))
        .route("/metrics", get(metrics))
        .route("/health/live", get(live))
        .route("/health/ready", get(ready))
        .route("/health/quorum", get(quorum))
        .route("/actors", get(list_actors))
        .route("/actors/kill", post(kill))
        .route("/members", get(members))
        .route("/routers", get(routers))
        .route("/shards", get(shards))
        .route("/ask/{name}", post(ask_actor))
        .route("/entities/{name}/{id}", post(ask_entity))
        .route("/topics/{*name}", get(get_topic).post(post_topic))
        .fallback(async || ErrorResponse::new(StatusCode::NOT_FOUND, "there is no such route"))
        .method_not_allowed_fallback(async || {
            ErrorResponse::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method")
        })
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

/// A rolling restart waits for this before it stops the next voter.
async fn quorum(State(state): SharedState) -> impl IntoResponse {
    #[cfg(feature = "entities")]
    let has_joined = state.cluster.sharding().is_none_or(|sharding| sharding.has_joined_quorum());
    #[cfg(not(feature = "entities"))]
    let has_joined = true;
    health(has_joined && state.is_ready.load(Relaxed), "joined", "not ready, or not in the quorum")
}

async fn members(State(state): SharedState) -> Json<MembersReport> {
    let own_address = state.cluster.network().id().address.as_str();
    let members = state.cluster.members();
    Json(MembersReport {
        members: members.iter().map(|member| MemberReport::new(member, own_address)).collect(),
    })
}

async fn routers(State(state): SharedState) -> Result<Json<RoutersReport>, ErrorResponse> {
    slow_report(state, |state| Json(RoutersReport { routers: state.http_registry.routers() })).await
}

async fn shards(State(state): SharedState) -> Json<ShardsReport> {
    Json(ShardsReport::new(&state.cluster))
}

async fn metrics(State(state): SharedState) -> Result<impl IntoResponse, ErrorResponse> {
    let text = slow_report(state, |state| state.metrics.render(&state.cluster)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

async fn activity(State(state): SharedState) -> Result<Json<DashboardActivity>, ErrorResponse> {
    slow_report(state, |state| Json(DashboardActivity::new(&state.metrics, &state.dead_letters)))
        .await
}

/// Makes a report that visits actors, on a blocking thread. It takes long on a node with many
/// actors, and it can wait for the lock of a mailbox that is running user code.
async fn slow_report<T: Send + 'static>(
    state: Arc<HttpState>,
    report: fn(&HttpState) -> T,
) -> Result<T, ErrorResponse> {
    // The thread holds the permit, so a client that hangs up does not make room for another thread.
    let permit = state.slow_reports.clone().acquire_owned().await;
    let done = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        report(&state)
    });
    done.await
        .map_err(|error| ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
