//! The problems of the whole cluster, with which the dashboard opens.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::http::auth;
use crate::http::state::HttpState;
use crate::inspect::{SeenProblem, problems_of_cluster};
use crate::reports::UnansweredMember;

/// The route needs no token, so it asks the members at most once in this time.
const REUSE_TIME: Duration = Duration::from_millis(500);

/// The members' last answers, and when they came.
#[derive(Default)]
pub(in crate::http) struct RecentProblems(Mutex<Option<(Instant, ProblemsReport)>>);

/// The body of `GET /dashboard/problems`.
#[derive(Clone, Serialize)]
pub(in crate::http) struct ProblemsReport {
    problems: Vec<ProblemRow>,
    unanswered: Vec<UnansweredMember>,
}

#[derive(Clone, Serialize)]
struct ProblemRow {
    text: String,
    /// It is left out for a client that may not see entity ids.
    detail: Option<String>,
    seen_by: Vec<String>,
}

pub(in crate::http) async fn problems(
    State(state): State<Arc<HttpState>>,
    headers: HeaderMap,
) -> Json<ProblemsReport> {
    let mut recent = state.problems.0.lock().await;
    let mut report = match &*recent {
        Some((at, report)) if at.elapsed() < REUSE_TIME => report.clone(),
        _ => {
            let (seen, unanswered) = problems_of_cluster(&state.cluster).await;
            let row = |SeenProblem { problem, seen_by }| ProblemRow {
                text: problem.text,
                detail: problem.detail,
                seen_by,
            };
            let report =
                ProblemsReport { problems: seen.into_iter().map(row).collect(), unanswered };
            *recent = Some((Instant::now(), report.clone()));
            report
        }
    };
    if auth::authorize_private_get(&state.settings, state.is_loopback, &headers).is_err() {
        report.problems.iter_mut().for_each(|problem| problem.detail = None);
    }
    Json(report)
}
