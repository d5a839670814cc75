//! Starts and stops the HTTP server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use airside_cluster::Cluster;
use airside_core::internal::util::Lock;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::dashboard::RecentDeadLetters;
use super::registry::HttpRegistry;
use super::routes::{HttpState, routes};
use super::settings::HttpSettings;
use crate::error::StartError;
use crate::metrics::NodeMetrics;

/// How long the responses in progress may take, after the node has left.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(500);

/// The HTTP port. It is bound before the node starts, so that a node that cannot bind it never
/// joins the cluster.
pub(crate) struct HttpListener {
    socket: TcpListener,
    address: SocketAddr,
    settings: HttpSettings,
}

/// A handle to the running HTTP server.
pub(crate) struct HttpServer {
    address: SocketAddr,
    state: Arc<HttpState>,
    /// This is `None` after `stop`.
    running: Lock<Option<ServerTask>>,
}

/// The task that serves requests, and the signal that stops it.
struct ServerTask {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl HttpListener {
    /// Binds the port. Returns `None` if `airside.http.bind` is not set.
    pub(crate) async fn bind(settings: HttpSettings) -> Result<Option<Self>, StartError> {
        let Some(bind) = &settings.bind else { return Ok(None) };
        let cannot_listen =
            |error| StartError::environment(format!("cannot listen on TCP {bind}: {error}"));
        let socket = TcpListener::bind(bind.as_str()).await.map_err(cannot_listen)?;
        Ok(Some(Self { address: socket.local_addr().map_err(cannot_listen)?, socket, settings }))
    }

    pub(crate) fn serve(
        self,
        metrics: Arc<NodeMetrics>,
        cluster: Arc<Cluster>,
        http_registry: Arc<HttpRegistry>,
    ) -> HttpServer {
        let Self { socket, address, settings } = self;
        let dead_letters = Arc::<RecentDeadLetters>::default();
        tokio::spawn(dead_letters.clone().collect(metrics.system().dead_letters()));
        let state = Arc::new(HttpState {
            settings,
            is_loopback: address.ip().is_loopback(),
            is_ready: AtomicBool::new(false),
            metrics,
            dead_letters,
            cluster,
            http_registry,
        });
        let (stop, stopping) = oneshot::channel();
        let socket = socket.tap_io(|connection| {
            let _ = connection.set_nodelay(true);
        });
        // A node keeps running when its handles are dropped, so a dropped sender is not a signal.
        let serving = axum::serve(socket, routes(state.clone())).with_graceful_shutdown(async {
            if stopping.await.is_err() {
                std::future::pending().await
            }
        });
        let task = tokio::spawn(async {
            let _ = serving.await;
        });
        HttpServer { address, state, running: Lock::new(Some(ServerTask { stop, task })) }
    }
}

impl HttpServer {
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Sets the answer of `/health/ready`, which tells load balancers whether to send requests
    /// here.
    pub(crate) fn set_ready(&self, is_ready: bool) {
        self.state.is_ready.store(is_ready, Relaxed);
    }

    pub(crate) async fn stop(&self) {
        let Some(ServerTask { stop, task }) = self.running.lock().take() else { return };
        let _ = stop.send(());
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, task).await;
    }
}
