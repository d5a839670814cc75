//! Accepts connections, and keeps their number within the limit.

use std::io::{self, ErrorKind};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use airside_core::internal::util::{LogThrottle, Observable};
use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Abortable};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, yield_now};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::connection::{self, ConnectionContext};
use super::connections::{Connections, MIN_CONNECTIONS, connection_limit, descriptor_limit};
use super::routes::routes;
use super::state::HttpState;
use crate::metrics::HttpCounters;

/// How long the responses in progress may take, after the node has left.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);
/// The pause after `accept` has failed, if there are few connections to close.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const WARNING_PERIOD: Duration = Duration::from_secs(10);

/// The owner of the tasks that serve connections.
pub(super) struct Acceptor {
    context: Arc<ConnectionContext>,
    connections: Arc<Connections>,
    /// There is one task for each open socket.
    tasks: JoinSet<()>,
    counters: Arc<HttpCounters>,
    warnings: LogThrottle,
}

impl Acceptor {
    pub(super) fn new(state: Arc<HttpState>) -> Self {
        let limit = connection_limit(state.settings.max_connections, descriptor_limit());
        Self {
            connections: Connections::new(limit),
            tasks: JoinSet::new(),
            counters: state.metrics.http_counters(),
            warnings: LogThrottle::new(1, WARNING_PERIOD),
            context: Arc::new(ConnectionContext {
                timeouts: state.settings.timeouts,
                routes: TowerToHyperService::new(routes(state)),
                is_stopping: Observable::new(false),
            }),
        }
    }

    /// Serves connections until `stop` resolves, and then lets the responses in progress finish.
    pub(super) async fn run(mut self, listener: TcpListener, stop: impl Future<Output = ()>) {
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(_) = self.tasks.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => self.handle_connection(stream).await,
                    Err(error) => self.handle_accept_error(error).await,
                },
            }
            self.counters.connections.store(self.tasks.len(), Relaxed);
        }
        drop(listener);
        self.context.is_stopping.update(|is_stopping| *is_stopping = true);
        let _ = timeout(SHUTDOWN_TIMEOUT, self.tasks.join_all()).await;
    }

    async fn handle_connection(&mut self, stream: TcpStream) {
        let (task, registration) = AbortHandle::new_pair();
        let serving = connection::serve(stream, self.connections.add(task), self.context.clone());
        self.tasks.spawn(Abortable::new(serving, registration).map(drop));
        let limit = self.connections.limit();
        if self.tasks.len() <= limit {
            return;
        }
        // The tasks get a turn to read first, so that a connection whose request has already arrived
        // is not mistaken for a quiet one.
        yield_now().await;
        if self.tasks.try_join_next().is_some() {
            return;
        }
        if self.warnings.admit().is_some() {
            warn!(
                "the HTTP server is at its limit of {limit} connections, and closes the quietest; \
                 the limit comes from airside.http.max-connections and from ulimit -n"
            );
        }
        let has_closed = self.close_quietest().await;
        debug_assert!(has_closed, "asks never take all connections");
    }

    async fn handle_accept_error(&mut self, error: io::Error) {
        if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) {
            return;
        }
        if self.warnings.admit().is_some() {
            warn!("the HTTP server cannot accept a connection: {error}");
        }
        // The usual cause is that the rest of the process has used up the file descriptors. If only
        // a few connections can be closed, they may be new, and get time to send their requests.
        if self.connections.closable_count() < MIN_CONNECTIONS {
            sleep(ACCEPT_RETRY_DELAY).await;
        }
        if self.tasks.try_join_next().is_none() {
            self.close_quietest().await;
        }
    }

    /// Closes a connection and waits until a descriptor is free. Returns false if none may be closed.
    async fn close_quietest(&mut self) -> bool {
        let has_closed = self.connections.close_quietest();
        if has_closed {
            self.counters.evicted.fetch_add(1, Relaxed);
            self.tasks.join_next().await;
        }
        has_closed
    }
}
