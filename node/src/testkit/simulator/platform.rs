//! The `Platform` of a simulated node.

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

/// The nodes' wall clocks differ by up to this much, so that no code can rely on their agreeing.
const CLOCK_SKEW_SECONDS: u64 = 3600;

/// The tasks, socket and clocks of one incarnation of a simulated node.
pub(super) struct SimulatedPlatform {
    pub(super) actors: Arc<TaskGroup>,
    pub(super) transport: Arc<TaskGroup>,
    pub(super) seed: u64,
    network: Arc<Lock<SimulatedNetwork>>,
    binding: OnceLock<Binding>,
    /// The value of `uptime`, after `Simulation::stop_lease_clock` has stopped that clock.
    pub(super) stopped_uptime: OnceLock<Duration>,
    started_at: Instant,
}

impl SimulatedPlatform {
    pub(super) fn new(network: Arc<Lock<SimulatedNetwork>>) -> Self {
        let seed = network.lock().random.u64(..);
        Self {
            actors: Arc::new(TaskGroup::new()),
            transport: Arc::new(TaskGroup::new()),
            seed,
            network,
            binding: OnceLock::new(),
            stopped_uptime: OnceLock::new(),
            started_at: Instant::now(),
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
        let socket = BoundSimulatedSocket { network: self.network.clone(), binding };
        Ok(Socket::Simulated(address, Arc::new(socket)))
    }

    fn resolve(&self, address: &Address) -> BoxFuture<'static, io::Result<Vec<SocketAddr>>> {
        let ips = self.network.lock().dns.get(address.host()).cloned().unwrap_or_default();
        let sockets = ips.into_iter().map(|ip| SocketAddr::new(ip, address.port())).collect();
        Box::pin(std::future::ready(Ok(sockets)))
    }

    fn seed(&self) -> Option<u64> {
        Some(self.seed)
    }

    fn wall_clock(&self) -> Duration {
        self.network.lock().started_at.elapsed()
            + Duration::from_secs(self.seed % CLOCK_SKEW_SECONDS)
    }

    fn uptime(&self) -> Duration {
        self.stopped_uptime.get().copied().unwrap_or_else(|| self.started_at.elapsed())
    }

    fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }

    fn stop(&self) -> BoxFuture<'static, ()> {
        if let Some(binding) = self.binding.get() {
            self.network.lock().unbind(*binding);
        }
        self.transport.kill();
        Box::pin(std::future::ready(()))
    }
}

struct BoundSimulatedSocket {
    network: Arc<Lock<SimulatedNetwork>>,
    binding: Binding,
}

impl SimulatedSocket for BoundSimulatedSocket {
    fn send(&self, to: SocketAddr, datagram: &[u8]) {
        self.network.lock().send(self.binding, to, datagram);
    }

    fn poll_receive(&self, cx: &mut Context<'_>) -> Poll<(SocketAddr, Vec<u8>)> {
        self.network.lock().poll_receive(self.binding, cx)
    }
}
