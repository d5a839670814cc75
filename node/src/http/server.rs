//! Starts and stops the HTTP server's thread.
//!
//! That thread runs no user code, so the health probes are answered whatever the actors do.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside_cluster::Cluster;
use airside_core::internal::runtime::forbid_inline_turns;
use airside_core::internal::util::Lock;
use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::{Notify, oneshot};

use super::acceptor::Acceptor;
use super::registry::HttpRegistry;
use super::settings::HttpSettings;
use super::state::HttpState;
use crate::error::StartError;
use crate::metrics::NodeMetrics;

const THREAD_NAME: &str = "airside-http";
/// How many connections may wait to be accepted. With tokio's 128, a burst of clients makes the
/// kernel drop a probe's SYN, which delays the probe by a second. The kernel may grant less.
const LISTEN_BACKLOG: i32 = 4096;

/// The HTTP port, and a thread that is ready to serve it. Both are made before the node starts, so
/// that a node that cannot have them never joins the cluster. Dropping this ends the thread.
pub(crate) struct HttpListener {
    socket: std::net::TcpListener,
    address: SocketAddr,
    settings: HttpSettings,
    thread: oneshot::Sender<ServerTask>,
}

/// A handle to the running HTTP server. The server keeps running when this is dropped.
pub(crate) struct HttpServer {
    address: SocketAddr,
    state: Arc<HttpState>,
    stop: Arc<Notify>,
    /// This is closed when the server has stopped. It is `None` after `stop`.
    stopped: Lock<Option<oneshot::Receiver<()>>>,
}

/// What the server's thread runs.
struct ServerTask {
    socket: std::net::TcpListener,
    state: Arc<HttpState>,
    stop: Arc<Notify>,
    /// This is closed when the runtime that started the node has ended.
    runtime_ended: oneshot::Receiver<()>,
    stopped: oneshot::Sender<()>,
}

impl HttpListener {
    /// Binds the port. Returns `None` if `airside.http.bind` is not set.
    pub(crate) async fn bind(settings: HttpSettings) -> Result<Option<Self>, StartError> {
        let Some(bind) = &settings.bind else { return Ok(None) };
        let cannot_listen =
            |error| StartError::environment(format!("cannot listen on TCP {bind}: {error}"));
        let socket = TcpListener::bind(bind.as_str()).await.map_err(cannot_listen)?;
        let socket = socket.into_std().map_err(cannot_listen)?;
        // An error is ignored, because the socket still works with its default backlog.
        let _ = SockRef::from(&socket).listen(LISTEN_BACKLOG);
        let address = socket.local_addr().map_err(cannot_listen)?;
        let thread = start_thread().await.map_err(|error| {
            StartError::environment(format!("cannot start the HTTP thread: {error}"))
        })?;
        Ok(Some(Self { socket, address, settings, thread }))
    }

    /// Starts to serve. The users' code for each request runs on the current runtime.
    pub(crate) fn serve(
        self,
        metrics: Arc<NodeMetrics>,
        cluster: Arc<Cluster>,
        http_registry: Arc<HttpRegistry>,
    ) -> HttpServer {
        let Self { socket, address, settings, thread } = self;
        let state = Arc::new(HttpState::new(settings, address, metrics, cluster, http_registry));
        tokio::spawn(state.dead_letters.clone().collect(state.metrics.system().dead_letters()));
        // A runtime drops its tasks when it ends, which closes this channel.
        let (mut runtime_alive, runtime_ended) = oneshot::channel();
        tokio::spawn(async move { runtime_alive.closed().await });
        let stop = Arc::new(Notify::new());
        let (stopped, has_stopped) = oneshot::channel();
        let task =
            ServerTask { socket, state: state.clone(), stop: stop.clone(), runtime_ended, stopped };
        let is_sent = thread.send(task).is_ok();
        debug_assert!(is_sent, "the thread waits for its task");
        HttpServer { address, state, stop, stopped: Lock::new(Some(has_stopped)) }
    }
}

/// Starts a thread with a runtime of its own, which waits for the task that it is to run.
async fn start_thread() -> io::Result<oneshot::Sender<ServerTask>> {
    let (started, starting) = oneshot::channel();
    std::thread::Builder::new().name(THREAD_NAME.into()).spawn(move || {
        forbid_inline_turns();
        let mut builder = tokio::runtime::Builder::new_current_thread();
        match builder.enable_all().thread_name(THREAD_NAME).build() {
            Ok(runtime) => {
                let (sender, receiver) = oneshot::channel::<ServerTask>();
                let _ = started.send(Ok(sender));
                if let Ok(task) = receiver.blocking_recv() {
                    task.run(runtime);
                }
            }
            Err(error) => {
                let _ = started.send(Err(error));
            }
        }
    })?;
    starting.await.map_err(io::Error::other)?
}

impl ServerTask {
    fn run(self, runtime: Runtime) {
        let Self { socket, state, stop, runtime_ended, stopped } = self;
        let stopping = async {
            tokio::select! {
                biased;
                () = stop.notified() => {}
                _ = runtime_ended => {}
            }
        };
        runtime.block_on(async {
            match TcpListener::from_std(socket) {
                Ok(listener) => Acceptor::new(state).run(listener, stopping).await,
                Err(error) => tracing::error!("the HTTP server cannot use its socket: {error}"),
            }
        });
        // A report may still block its thread, and must not be waited for.
        runtime.shutdown_background();
        drop(stopped);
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

    /// Closes the port, and gives the responses in progress a short time to finish.
    pub(crate) async fn stop(&self) {
        let Some(stopped) = self.stopped.lock().take() else { return };
        self.stop.notify_one();
        let _ = stopped.await;
    }
}
