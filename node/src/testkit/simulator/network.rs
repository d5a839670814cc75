//! Datagrams and DNS, in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash};
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

use super::Conditions;

/// The longest that a datagram waits for a path of limited bandwidth.
const MAX_QUEUEING: Duration = Duration::from_millis(50);
/// What a socket holds of datagrams that are on their way, or that its node has not read.
const SOCKET_BYTES: usize = 8 << 20;

type NetworkPath = (SocketAddr, SocketAddr);

pub(super) struct SimulatedNetwork {
    pub(super) random: fastrand::Rng,
    pub(super) began: Instant,
    pub(super) everywhere: Conditions,
    pub(super) paths: BTreeMap<NetworkPath, Conditions>,
    pub(super) cuts: BTreeSet<NetworkPath>,
    pub(super) names: BTreeMap<String, Vec<IpAddr>>,
    /// Of the time, path and length of every datagram.
    pub(super) fingerprint: DefaultHasher,
    busy_until: BTreeMap<NetworkPath, Instant>,
    ports: BTreeMap<SocketAddr, SocketState>,
    serial: u64,
}

/// A socket: its address, and which of the sockets that have had that address it is.
pub(super) type Binding = (SocketAddr, u64);

struct SocketState {
    serial: u64,
    arriving: BTreeMap<(Instant, u64), (SocketAddr, Vec<u8>)>,
    bytes: usize,
    timer: Pin<Box<Sleep>>,
    reader: Option<Waker>,
}

impl SimulatedNetwork {
    pub(super) fn new(seed: u64) -> Self {
        let (everywhere, paths, cuts, names, fingerprint, busy_until, ports, serial) =
            Default::default();
        let (random, began) = (fastrand::Rng::with_seed(seed), Instant::now());
        Self {
            random,
            began,
            everywhere,
            paths,
            cuts,
            names,
            fingerprint,
            busy_until,
            ports,
            serial,
        }
    }

    /// `None` if the address is taken.
    pub(super) fn bind(&mut self, address: SocketAddr) -> Option<Binding> {
        if self.ports.contains_key(&address) {
            return None;
        }
        self.serial += 1;
        let (serial, timer) = (self.serial, Box::pin(sleep_until(self.began)));
        self.ports.insert(
            address,
            SocketState { serial, arriving: BTreeMap::new(), bytes: 0, timer, reader: None },
        );
        Some((address, serial))
    }

    pub(super) fn unbind(&mut self, binding: Binding) {
        if self.port(binding).is_some() {
            self.ports.remove(&binding.0);
        }
    }

    fn port(&mut self, (address, serial): Binding) -> Option<&mut SocketState> {
        self.ports.get_mut(&address).filter(|port| port.serial == serial)
    }

    pub(super) fn send(&mut self, from: Binding, to: SocketAddr, datagram: &[u8]) {
        if self.port(from).is_none() {
            return;
        }
        (self.began.elapsed(), from.0, to, datagram.len()).hash(&mut self.fingerprint);
        let Some(due) = self.arrival((from.0, to), datagram.len()) else { return };
        let Some(port) = self.ports.get_mut(&to).filter(|port| port.bytes < SOCKET_BYTES) else {
            return;
        };
        let is_next = port.arriving.first_key_value().is_none_or(|((next, _), _)| due < *next);
        self.serial += 1;
        port.arriving.insert((due, self.serial), (from.0, datagram.to_vec()));
        port.bytes += datagram.len();
        port.reader.take_if(|_| is_next).into_iter().for_each(Waker::wake);
    }

    /// When a datagram that is sent now arrives, unless it is lost.
    fn arrival(&mut self, path: NetworkPath, len: usize) -> Option<Instant> {
        let conditions = self.paths.get(&path).unwrap_or(&self.everywhere);
        if self.cuts.contains(&path)
            || len > conditions.max_datagram
            || self.random.f64() < conditions.loss
        {
            return None;
        }
        let mut sent = Instant::now();
        if let Some(rate) = conditions.bytes_per_second {
            let busy_until = self.busy_until.entry(path).or_insert(sent);
            if *busy_until > sent + MAX_QUEUEING {
                return None;
            }
            sent = sent.max(*busy_until) + Duration::from_secs_f64(len as f64 / rate as f64);
            *busy_until = sent;
        }
        Some(sent + conditions.delay + conditions.jitter.mul_f64(self.random.f64()))
    }

    pub(super) fn poll_receive(
        &mut self,
        at: Binding,
        cx: &mut Context<'_>,
    ) -> Poll<(SocketAddr, Vec<u8>)> {
        let Some(port) = self.port(at) else { return Poll::Pending };
        if let Some(next) = port.arriving.first_entry() {
            let due = next.key().0;
            if due <= Instant::now() {
                port.bytes -= next.get().1.len();
                return Poll::Ready(next.remove());
            }
            port.timer.as_mut().reset(due);
            if port.timer.as_mut().poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        port.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}
