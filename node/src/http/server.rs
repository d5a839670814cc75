//! The life of the HTTP server.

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

/// How long answers that are on their way out are given, once the node has left.
const LAST_ANSWERS: Duration = Duration::from_millis(500);

/// A port that is bound before the node starts, so that a node which cannot have it never joins.
pub(crate) struct HttpListener {
    socket: TcpListener,
    address: SocketAddr,
    settings: HttpSettings,
}

pub(crate) struct HttpServer {
    address: SocketAddr,
    api: Arc<HttpState>,
    running: Lock<Option<(oneshot::Sender<()>, JoinHandle<()>)>>,
}

impl HttpListener {
    /// `None` if the settings ask for no server.
    pub(crate) async fn bind(settings: HttpSettings) -> Result<Option<Self>, StartError> {
        let Some(bind) = &settings.bind else { return Ok(None) };
        let refused =
            |error| StartError::of_machine(format!("cannot listen on TCP {bind}: {error}"));
        let socket = TcpListener::bind(bind.as_str()).await.map_err(refused)?;
        Ok(Some(Self { address: socket.local_addr().map_err(refused)?, socket, settings }))
    }

    pub(crate) fn serve(
        self,
        metrics: Arc<NodeMetrics>,
        cluster: Arc<Cluster>,
        http_registry: Arc<HttpRegistry>,
    ) -> HttpServer {
        let Self { socket, address, settings } = self;
        let (is_loopback, is_ready) = (address.ip().is_loopback(), AtomicBool::new(false));
        let dead_letters = Arc::<RecentDeadLetters>::default();
        tokio::spawn(dead_letters.clone().follow(metrics.system().dead_letters()));
        let api = Arc::new(HttpState {
            settings,
            is_loopback,
            is_ready,
            metrics,
            dead_letters,
            cluster,
            http_registry,
        });
        let (stop, stopping) = oneshot::channel();
        let socket = socket.tap_io(|connection| drop(connection.set_nodelay(true)));
        // Dropping every handle to the node stops nothing, so only a sent signal counts.
        let serving = axum::serve(socket, routes(api.clone())).with_graceful_shutdown(async {
            if stopping.await.is_err() {
                std::future::pending().await
            }
        });
        let task = tokio::spawn(async { drop(serving.await) });
        HttpServer { address, api, running: Lock::new(Some((stop, task))) }
    }
}

impl HttpServer {
    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Tells load balancers whether to send requests here.
    pub(crate) fn set_ready(&self, is_ready: bool) {
        self.api.is_ready.store(is_ready, Relaxed);
    }

    pub(crate) async fn stop(&self) {
        let Some((stop, task)) = self.running.lock().take() else { return };
        let _ = stop.send(());
        let _ = tokio::time::timeout(LAST_ANSWERS, task).await;
    }
}
