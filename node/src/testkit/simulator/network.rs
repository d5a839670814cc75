//! An in-memory network, with datagrams and DNS.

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
/// How many bytes a socket holds, in datagrams that are in flight or that its node has not read.
const SOCKET_BYTES: usize = 8 << 20;

/// The addresses of a sender and a receiver, in that order.
type NetworkPath = (SocketAddr, SocketAddr);

/// The sockets, paths and DNS names of one simulation.
pub(super) struct SimulatedNetwork {
    pub(super) random: fastrand::Rng,
    pub(super) started_at: Instant,
    /// The conditions of every path that is not in `path_conditions`.
    pub(super) default_conditions: Conditions,
    pub(super) path_conditions: BTreeMap<NetworkPath, Conditions>,
    /// The paths that lose every datagram.
    pub(super) cuts: BTreeSet<NetworkPath>,
    pub(super) dns: BTreeMap<String, Vec<IpAddr>>,
    /// A hash of the time, path and length of every datagram.
    pub(super) fingerprint: DefaultHasher,
    /// When each path with limited bandwidth will have sent the datagrams that it has queued.
    busy_until: BTreeMap<NetworkPath, Instant>,
    sockets: BTreeMap<SocketAddr, SocketState>,
    /// The last serial number that was given to a socket or a datagram.
    serial: u64,
}

/// Identifies a socket. The serial number tells it from earlier sockets at the same address.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    address: SocketAddr,
    serial: u64,
}

/// The receiving side of a bound socket.
struct SocketState {
    serial: u64,
    /// Each datagram with its sender, ordered by arrival time and then by serial number.
    arriving: BTreeMap<(Instant, u64), (SocketAddr, Vec<u8>)>,
    /// The total length of the datagrams in `arriving`.
    bytes: usize,
    timer: Pin<Box<Sleep>>,
    reader: Option<Waker>,
}

impl SimulatedNetwork {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            started_at: Instant::now(),
            default_conditions: Conditions::default(),
            path_conditions: BTreeMap::new(),
            cuts: BTreeSet::new(),
            dns: BTreeMap::new(),
            fingerprint: DefaultHasher::default(),
            busy_until: BTreeMap::new(),
            sockets: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Binds a socket. Returns `None` if the address is in use.
    pub(super) fn bind(&mut self, address: SocketAddr) -> Option<Binding> {
        if self.sockets.contains_key(&address) {
            return None;
        }
        self.serial += 1;
        let socket = SocketState {
            serial: self.serial,
            arriving: BTreeMap::new(),
            bytes: 0,
            timer: Box::pin(sleep_until(self.started_at)),
            reader: None,
        };
        self.sockets.insert(address, socket);
        Some(Binding { address, serial: self.serial })
    }

    pub(super) fn unbind(&mut self, binding: Binding) {
        if self.socket(binding).is_some() {
            self.sockets.remove(&binding.address);
        }
    }

    /// The socket of `binding`, unless it has been unbound.
    fn socket(&mut self, binding: Binding) -> Option<&mut SocketState> {
        self.sockets.get_mut(&binding.address).filter(|socket| socket.serial == binding.serial)
    }

    pub(super) fn send(&mut self, from: Binding, to: SocketAddr, datagram: &[u8]) {
        if self.socket(from).is_none() {
            return;
        }
        (self.started_at.elapsed(), from.address, to, datagram.len()).hash(&mut self.fingerprint);
        let Some(due) = self.arrival_time((from.address, to), datagram.len()) else { return };
        let Some(socket) = self.sockets.get_mut(&to) else { return };
        if socket.bytes >= SOCKET_BYTES {
            return;
        }
        let is_next = socket.arriving.first_key_value().is_none_or(|((next, _), _)| due < *next);
        self.serial += 1;
        socket.arriving.insert((due, self.serial), (from.address, datagram.to_vec()));
        socket.bytes += datagram.len();
        // The reader's timer is set for the first datagram, so only an earlier one has to wake it.
        if is_next && let Some(reader) = socket.reader.take() {
            reader.wake();
        }
    }

    /// The time at which a datagram that is sent now arrives, or `None` if it is lost.
    fn arrival_time(&mut self, path: NetworkPath, len: usize) -> Option<Instant> {
        let conditions = self.path_conditions.get(&path).unwrap_or(&self.default_conditions);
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
        binding: Binding,
        cx: &mut Context<'_>,
    ) -> Poll<(SocketAddr, Vec<u8>)> {
        let Some(socket) = self.socket(binding) else { return Poll::Pending };
        if let Some(next) = socket.arriving.first_entry() {
            let due = next.key().0;
            if due <= Instant::now() {
                socket.bytes -= next.get().1.len();
                return Poll::Ready(next.remove());
            }
            socket.timer.as_mut().reset(due);
            if socket.timer.as_mut().poll(cx).is_ready() {
                cx.waker().wake_by_ref();
            }
        }
        socket.reader = Some(cx.waker().clone());
        Poll::Pending
    }
}
