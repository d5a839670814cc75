//! The state that every route's handler shares.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use airside_cluster::Cluster;
use axum::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::admission::Admission;
use super::dashboard::{RecentDeadLetters, RecentProblems};
use super::error_response::ErrorResponse;
use super::registry::HttpRegistry;
use super::settings::HttpSettings;
use crate::metrics::NodeMetrics;

/// How many of the reports that visit actors may be made at the same time.
const MAX_SLOW_REPORTS: usize = 4;

pub(super) struct HttpState {
    pub(super) settings: HttpSettings,
    pub(super) is_loopback: bool,
    pub(super) is_ready: AtomicBool,
    pub(super) metrics: Arc<NodeMetrics>,
    pub(super) dead_letters: Arc<RecentDeadLetters>,
    pub(super) problems: RecentProblems,
    pub(super) cluster: Arc<Cluster>,
    pub(super) http_registry: Arc<HttpRegistry>,
    pub(super) admission: Arc<Admission>,
    pub(super) slow_reports: Arc<Semaphore>,
    /// The runtime that started the node, on which all user code for a request runs.
    pub(super) user_runtime: Handle,
}

impl HttpState {
    /// Must be called on the runtime that starts the node.
    pub(super) fn new(
        settings: HttpSettings,
        address: SocketAddr,
        metrics: Arc<NodeMetrics>,
        cluster: Arc<Cluster>,
        http_registry: Arc<HttpRegistry>,
    ) -> Self {
        Self {
            admission: Admission::new(settings.request_limits, metrics.http_counters()),
            settings,
            is_loopback: address.ip().is_loopback(),
            is_ready: AtomicBool::new(false),
            metrics,
            dead_letters: Arc::default(),
            problems: RecentProblems::default(),
            cluster,
            http_registry,
            slow_reports: Arc::new(Semaphore::new(MAX_SLOW_REPORTS)),
            user_runtime: Handle::current(),
        }
    }

    /// Passes on the result of looking up a served name. While the node is not ready, a missing name
    /// may yet be registered, so the client is told to retry.
    pub(super) fn found<T>(&self, lookup: Result<T, ErrorResponse>) -> Result<T, ErrorResponse> {
        match lookup {
            Err(_) if !self.is_ready.load(Relaxed) => {
                let message = "the node is starting or leaving";
                Err(ErrorResponse::new(StatusCode::SERVICE_UNAVAILABLE, message))
            }
            lookup => lookup,
        }
    }
}
