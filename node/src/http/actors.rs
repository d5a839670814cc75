//! The routes that list and kill the actors of the whole cluster.

use std::sync::Arc;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use serde::Deserialize;
use tokio::time::timeout;

use super::auth;
use super::error_response::ErrorResponse;
use super::state::HttpState;
use crate::inspect::{ActorSort, KillError, MAX_ACTORS, actors_of_cluster, kill_actor};
use crate::reports::{ActorsReport, KillReport, KillRequest};

const DEFAULT_LIMIT: usize = 20;
/// A kill bypasses admission, so that it works under overload. Its body must therefore be small.
const MAX_KILL_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
struct ActorsQuery {
    #[serde(default)]
    sort: ActorSort,
    limit: Option<usize>,
}

pub(super) async fn list_actors(
    State(state): State<Arc<HttpState>>,
    request: Request,
) -> Result<Json<ActorsReport>, ErrorResponse> {
    auth::authorize_private_get(&state.settings, state.is_loopback, request.headers())?;
    let Query(ActorsQuery { sort, limit }) = Query::try_from_uri(request.uri())
        .map_err(|error| ErrorResponse::new(StatusCode::BAD_REQUEST, error.body_text()))?;
    let limit = limit.unwrap_or(DEFAULT_LIMIT);
    if limit > MAX_ACTORS {
        let message = format!("the limit is at most {MAX_ACTORS}");
        return Err(ErrorResponse::new(StatusCode::BAD_REQUEST, message));
    }
    Ok(Json(actors_of_cluster(&state.cluster, sort, limit).await))
}

pub(super) async fn kill(
    State(state): State<Arc<HttpState>>,
    request: Request,
) -> Result<Json<KillReport>, ErrorResponse> {
    auth::authorize(&state.settings, state.is_loopback, request.headers())?;
    let body =
        timeout(state.settings.timeouts.client, to_bytes(request.into_body(), MAX_KILL_BYTES))
            .await
            .map_err(|_| ErrorResponse::new(StatusCode::REQUEST_TIMEOUT, "the body took too long"))?
            .map_err(|error| {
                let message =
                    format!("cannot read a body of at most {MAX_KILL_BYTES} bytes: {error}");
                ErrorResponse::new(StatusCode::BAD_REQUEST, message)
            })?;
    let KillRequest { node, path } =
        serde_json::from_slice(&body).map_err(ErrorResponse::bad_body)?;
    Ok(Json(kill_actor(&state.cluster, node.as_deref(), &path).await?))
}

impl From<KillError> for ErrorResponse {
    fn from(error: KillError) -> Self {
        let status = match error {
            KillError::NoMember(_) | KillError::NoActor(_) => StatusCode::NOT_FOUND,
            KillError::Ambiguous(_) => StatusCode::CONFLICT,
            KillError::Internal => StatusCode::BAD_REQUEST,
            KillError::Unanswered(_) => StatusCode::GATEWAY_TIMEOUT,
        };
        Self::new(status, error.to_string())
    }
}
