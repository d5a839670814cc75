//! What the transport needs from the machine, which a simulator can supply instead.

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

/// Less loses packets in bursts, even on loopback. The system may grant less.
const SOCKET_BUFFER: usize = 4 << 20;

/// The surroundings of one node.
pub trait Platform: Send + Sync + 'static {
    /// Runs the transport's tasks, one at a time.
    fn task_spawner(&self) -> TaskSpawner;
    /// Opens a socket.
    fn bind(&self, address: SocketAddr) -> io::Result<Socket>;
    /// Looks up a host name.
    fn resolve(&self, address: &Address) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>>;
    /// The seed of all randomness that is not cryptographic, if runs are to be repeatable.
    fn seed(&self) -> Option<u64>;
    /// The wall clock, as the time since 1970.
    fn wall_clock(&self) -> Duration;
    /// The time since some fixed moment, by a clock that goes on while the process is stopped.
    fn uptime(&self) -> Duration;
    /// Runs `work`, which may block, off the runner. It must be called on the runner.
    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>);
    /// An ask has passed, so its answer or the next ask is likely to come in a moment.
    fn request_busy_poll(&self) {}
    /// Drops all tasks, and with them the socket. Resolves once that is done.
    fn stop(&self) -> BoxFuture<'static, ()>;
}

/// A bound socket.
pub enum Socket {
    /// Of the operating system.
    Udp(UdpSocket),
    /// Of a simulated network.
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

/// Datagrams in memory.
pub trait SimulatedSocket: Send + Sync + 'static {
    /// Sends a datagram, or loses it.
    fn send(&self, to: SocketAddr, datagram: &[u8]);
    /// The next datagram, with its sender.
    fn poll_receive(&self, cx: &mut Context<'_>) -> Poll<(SocketAddr, Vec<u8>)>;
}

/// The real machine, with a thread that the transport has to itself. So no actor can make its
/// node look dead.
pub struct OsPlatform {
    runtime: tokio::runtime::Handle,
    stop: Lock<Option<oneshot::Sender<()>>>,
    stopped: Arc<Observable<bool>>,
    busy_poll_requested: Arc<Notify>,
    #[cfg_attr(target_os = "linux", expect(dead_code))]
    began: Instant,
}

impl OsPlatform {
    /// Starts the thread.
    pub async fn start(settings: &RemoteSettings) -> io::Result<Self> {
        let busy_poll = settings.busy_poll;
        let (stop, stopping) = oneshot::channel::<()>();
        let (started, starting) = oneshot::channel();
        let stopped = Arc::new(Observable::new(false));
        let busy_poll_requested = Arc::new(Notify::new());
        let (done, expected) = (stopped.clone(), busy_poll_requested.clone());
        std::thread::Builder::new().name("airside-network".into()).spawn(move || {
            forbid_inline_turns();
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    runtime.spawn(busy_poll_loop(expected, busy_poll));
                    let _ = runtime.block_on(stopping);
                    // A name lookup may still block its thread, and must not be waited for.
                    runtime.shutdown_background();
                }
                Err(error) => drop(started.send(Err(error))),
            }
            done.update(|done| *done = true);
        })?;
        let runtime = starting.await.map_err(io::Error::other)??;
        Ok(Self {
            runtime,
            stop: Lock::new(Some(stop)),
            stopped,
            busy_poll_requested,
            began: Instant::now(),
        })
    }
}

/// Keeps the thread polling for a while after each notice, because waking a thread takes longer
/// than a packet does on a fast network. It gives way to any other thread that wants its core.
async fn busy_poll_loop(expecting: Arc<Notify>, busy_poll: Duration) {
    while !busy_poll.is_zero() {
        expecting.notified().await;
        let mut last = Instant::now();
        while last.elapsed() < busy_poll {
            std::thread::yield_now();
            tokio::task::yield_now().await;
            expecting.notified().now_or_never().inspect(|()| last = Instant::now());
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
        // These are wishes, which some systems refuse.
        let _ = socket.set_recv_buffer_size(SOCKET_BUFFER);
        let _ = socket.set_send_buffer_size(SOCKET_BUFFER);
        let _ = address.is_ipv6().then(|| socket.set_only_v6(false));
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

    /// Unlike `Instant`, it also goes on while the machine is suspended.
    #[cfg(target_os = "linux")]
    fn uptime(&self) -> Duration {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    }

    #[cfg(not(target_os = "linux"))]
    fn uptime(&self) -> Duration {
        self.began.elapsed()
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

/// The socket addresses of `address`: at least one.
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
