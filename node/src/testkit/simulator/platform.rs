//! The simulated surroundings of one run of one node.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_remote::{Address, Platform, SimulatedSocket, Socket};
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::network::{Binding, SimulatedNetwork};
use super::tasks::TaskGroup;

/// Wall clocks differ by up to this, so that nothing comes to depend on their agreeing.
const CLOCK_SKEW_SECONDS: u64 = 3600;

pub(super) struct SimulatedPlatform {
    pub(super) actors: Arc<TaskGroup>,
    pub(super) transport: Arc<TaskGroup>,
    pub(super) seed: u64,
    network: Arc<Lock<SimulatedNetwork>>,
    binding: OnceLock<Binding>,
    /// What the clock for leases shows, once it has stopped.
    pub(super) stopped_at: OnceLock<Duration>,
    began: Instant,
}

impl SimulatedPlatform {
    pub(super) fn new(network: Arc<Lock<SimulatedNetwork>>) -> Self {
        let seed = network.lock().random.u64(..);
        let (actors, transport) = (Arc::new(TaskGroup::new()), Arc::new(TaskGroup::new()));
        Self {
            actors,
            transport,
            seed,
            network,
            binding: OnceLock::new(),
            stopped_at: OnceLock::new(),
            began: Instant::now(),
        }
    }
}

impl Platform for SimulatedPlatform {
    fn task_spawner(&self) -> TaskSpawner {
        TaskSpawner::Simulated(self.transport.clone())
    }

    fn bind(&self, address: SocketAddr) -> io::Result<Socket> {
        let binding = self.network.lock().bind(address).ok_or(io::ErrorKind::AddrInUse)?;
        self.binding.get_or_init(|| binding);
        Ok(Socket::Simulated(
            address,
            Arc::new(BoundSimulatedSocket(self.network.clone(), binding)),
        ))
    }

    fn resolve(&self, address: &Address) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> {
        let ips = self.network.lock().names.get(address.host()).cloned().unwrap_or_default();
        let sockets = ips.into_iter().map(|ip| SocketAddr::new(ip, address.port())).collect();
        Box::pin(std::future::ready(Ok(sockets)))
    }

    fn seed(&self) -> Option<u64> {
        Some(self.seed)
    }

    fn wall_clock(&self) -> Duration {
        self.network.lock().began.elapsed() + Duration::from_secs(self.seed % CLOCK_SKEW_SECONDS)
    }

    fn uptime(&self) -> Duration {
        self.stopped_at.get().copied().unwrap_or_else(|| self.began.elapsed())
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn stop(&self) -> BoxFuture<'static, ()> {
        self.binding.get().inspect(|binding| self.network.lock().unbind(**binding));
        self.transport.kill();
        Box::pin(std::future::ready(()))
    }
}

struct BoundSimulatedSocket(Arc<Lock<SimulatedNetwork>>, Binding);

impl SimulatedSocket for BoundSimulatedSocket {
    fn send(&self, to: SocketAddr, datagram: &[u8]) {
        self.0.lock().send(self.1, to, datagram);
    }

    fn poll_receive(&self, cx: &mut Context<'_>) -> Poll<(SocketAddr, Vec<u8>)> {
        self.0.lock().poll_receive(self.1, cx)
    }
}
