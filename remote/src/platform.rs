//! The services that the transport needs from the operating system. A simulator can replace them.

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

use airside_core::internal::runtime::{TaskSpawner, forbid_inline_turns};
use airside_core::internal::util::{Lock, Observable};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use socket2::{Domain, Protocol, Type};
use tokio::sync::{Notify, oneshot};

use crate::address::Address;
use crate::settings::RemoteSettings;

/// A smaller socket buffer loses packets in bursts, even on loopback. The operating system may
/// grant less than this size.
const SOCKET_BUFFER: usize = 4 << 20;

/// Provides one node with tasks, sockets, name lookup, randomness and clocks.
pub trait Platform: Send + Sync + 'static {
    /// Returns the spawner for the transport's tasks. It runs one task at a time.
    fn task_spawner(&self) -> TaskSpawner;
    /// Opens a socket.
    fn bind(&self, address: SocketAddr) -> io::Result<Socket>;
    /// Looks up a host name.
    fn resolve(&self, address: &Address) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>>;
    /// Returns the seed of all non-cryptographic randomness, if runs must be repeatable.
    fn seed(&self) -> Option<u64>;
    /// Returns the wall clock, as the time since 1970.
    fn wall_clock(&self) -> Duration;
    /// Returns the time since a fixed moment, by a clock that advances while the process is paused.
    fn uptime(&self) -> Duration;
    /// Runs `work`, which may block, outside the transport's tasks. The caller must be a task of
    /// [`Self::task_spawner`].
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);
    /// Hints that a packet is likely to arrive very soon, because an ask or a reply has just been
    /// sent or received.
    fn request_busy_poll(&self) {}
    /// Drops all tasks, and with them the socket. The future resolves when they have been dropped.
    fn stop(&self) -> BoxFuture<'static, ()>;
}

/// A bound socket.
pub enum Socket {
    /// A UDP socket of the operating system.
    Udp(UdpSocket),
    /// A socket of a simulated network, with its address.
    Simulated(SocketAddr, Arc<dyn SimulatedSocket>),
}

impl Socket {
    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Udp(socket) => socket.local_addr(),
            Self::Simulated(address, _) => Ok(*address),
        }
    }
}

/// A socket that sends and receives datagrams in memory.
pub trait SimulatedSocket: Send + Sync + 'static {
    /// Sends a datagram, which may be lost.
    fn send(&self, to: SocketAddr, datagram: &[u8]);
    /// Polls for the next datagram and the address of its sender.
    fn poll_receive(&self, cx: &mut Context<'_>) -> Poll<(SocketAddr, Vec<u8>)>;
}

/// The platform of the real operating system. It gives the transport a dedicated network thread, so
/// that a busy or blocked actor cannot make its node look dead.
pub struct OsPlatform {
    runtime: tokio::runtime::Handle,
    stop: Lock<Option<oneshot::Sender<()>>>,
    stopped: Arc<Observable<bool>>,
    busy_poll_requested: Arc<Notify>,
    #[cfg_attr(target_os = "linux", expect(dead_code))]
    started_at: Instant,
}

impl OsPlatform {
    /// Starts the network thread.
    pub async fn start(settings: &RemoteSettings) -> io::Result<Self> {
        let busy_poll = settings.busy_poll;
        let (stop, stopping) = oneshot::channel::<()>();
        let (started, starting) = oneshot::channel();
        let stopped = Arc::new(Observable::new(false));
        let busy_poll_requested = Arc::new(Notify::new());
        let thread_stopped = stopped.clone();
        let requests = busy_poll_requested.clone();
        std::thread::Builder::new().name("airside-network".into()).spawn(move || {
            forbid_inline_turns();
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    runtime.spawn(busy_poll_loop(requests, busy_poll));
                    let _ = runtime.block_on(stopping);
                    // A name lookup may still block its thread, and must not be waited for.
                    runtime.shutdown_background();
                }
                Err(error) => {
                    let _ = started.send(Err(error));
                }
            }
            thread_stopped.update(|stopped| *stopped = true);
        })?;
        let runtime = starting.await.map_err(io::Error::other)??;
        Ok(Self {
            runtime,
            stop: Lock::new(Some(stop)),
            stopped,
            busy_poll_requested,
            started_at: Instant::now(),
        })
    }
}

/// Keeps the network thread polling for `busy_poll` after each request, because waking a thread
/// takes longer than a packet needs to cross a fast network. The loop yields to any other thread
/// that wants the CPU core.
async fn busy_poll_loop(requests: Arc<Notify>, busy_poll: Duration) {
    while !busy_poll.is_zero() {
        requests.notified().await;
        let mut last_request = Instant::now();
        while last_request.elapsed() < busy_poll {
            std::thread::yield_now();
            tokio::task::yield_now().await;
            if requests.notified().now_or_never().is_some() {
                last_request = Instant::now();
            }
        }
    }
}

impl Platform for OsPlatform {
    fn task_spawner(&self) -> TaskSpawner {
        TaskSpawner::Tokio(self.runtime.clone())
    }

    fn bind(&self, address: SocketAddr) -> io::Result<Socket> {
        let socket =
            socket2::Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
        // Some systems refuse these options, and the socket works without them.
        let _ = socket.set_recv_buffer_size(SOCKET_BUFFER);
        let _ = socket.set_send_buffer_size(SOCKET_BUFFER);
        if address.is_ipv6() {
            let _ = socket.set_only_v6(false);
        }
        socket.bind(&address.into())?;
        Ok(Socket::Udp(socket.into()))
    }

    fn resolve(&self, address: &Address) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> {
        let address = address.to_string();
        Box::pin(async { Ok(tokio::net::lookup_host(address).await?.collect()) })
    }

    fn seed(&self) -> Option<u64> {
        None
    }

    fn wall_clock(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    /// Unlike `Instant`, this clock also advances while the machine is suspended.
    #[cfg(target_os = "linux")]
    fn uptime(&self) -> Duration {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    #[cfg(not(target_os = "linux"))]
    fn uptime(&self) -> Duration {
        self.started_at.elapsed()
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        self.runtime.spawn_blocking(work);
    }

    fn request_busy_poll(&self) {
        self.busy_poll_requested.notify_one();
    }

    fn stop(&self) -> BoxFuture<'static, ()> {
        self.stop.lock().take();
        let stopped = self.stopped.clone();
        Box::pin(async move { stopped.until(|stopped| stopped.then_some(())).await })
    }
}

/// Resolves `address` to one or more socket addresses.
pub(crate) async fn sockets_of(
    platform: &dyn Platform,
    address: &Address,
) -> io::Result<Vec<SocketAddr>> {
    let sockets = match address.socket() {
        Some(socket) => vec![socket],
        None => platform.resolve(address).await?,
    };
    if sockets.is_empty() { Err(io::Error::other("the name has no address")) } else { Ok(sockets) }
}
