//! The state of a link, which changes as connections start and end, and when the peer is lost.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};

use airside_core::internal::delivery::{DeadLetters, DeliveryError};
use airside_core::internal::util::Lock;
use airside_core::{ErrorKind, StopReason};
use tokio::sync::Notify;

use super::asks::PendingAsks;
use super::credit::SendCredit;
use super::send_queue::{OutgoingFrame, SEGMENT_SIZE, SendQueue};
use super::subscriptions::Subscriptions;
use crate::address::NodeId;
use crate::frame::{FrameHeader, Substream};
use crate::quic::Connection;

/// Everything that this node sends to one incarnation of a peer, or waits for from it.
pub(crate) struct Link {
    pub(crate) peer: NodeId,
    pub(super) state: Lock<LinkState>,
    /// Wakes the senders that wait for credit. It is notified when credit returns, when the link is
    /// reset, and when a target is told to stop.
    pub(super) room: Notify,
    pub(super) next_ask: AtomicU64,
    /// The lower of the two nodes' limits, once the peer's is known.
    pub(super) max_message: AtomicUsize,
    /// Whether the peer is a member. Membership decides when a member is lost. Any other peer is
    /// lost when the link's driver gives up connecting.
    pub(crate) is_member: AtomicBool,
    pub(crate) traffic: ByteCounters,
    dead_letters: Arc<DeadLetters>,
}

/// The numbers of bytes that were sent and received on a link's streams.
#[derive(Default)]
pub(crate) struct ByteCounters {
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

/// Identifies one connection of a link. A frame that is queued for an older epoch is discarded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ConnectionEpoch(u64);

/// Whether a link has a connection, and what happens to messages while it has none.
#[derive(Default)]
pub(super) enum LinkPhase {
    /// Messages are queued, within their credit.
    #[default]
    Connecting,
    Connected(Connection),
    /// Connecting has failed for too long. Messages are refused, but watches remain.
    Unreachable,
    /// The peer is lost. Messages are refused, and watches have ended with `NodeLost`.
    Lost,
}

/// The part of a link that its lock protects.
#[derive(Default)]
pub(super) struct LinkState {
    pub(super) phase: LinkPhase,
    epoch: ConnectionEpoch,
    pub(super) send_queue: SendQueue,
    /// The encoded frames that wait for the control stream.
    control: Vec<u8>,
    pub(super) credit: SendCredit,
    pub(super) asks: PendingAsks,
    pub(super) subscriptions: Subscriptions,
    /// The wakers of the tasks that write the two streams, while those tasks have nothing to write.
    data_writer: Option<Waker>,
    control_writer: Option<Waker>,
}

impl LinkState {
    pub(super) fn is_connected(&self) -> bool {
        matches!(self.phase, LinkPhase::Connected(_))
    }

    pub(super) fn refuses_messages(&self) -> bool {
        matches!(self.phase, LinkPhase::Unreachable | LinkPhase::Lost)
    }

    /// Charges a queued message to the target's credit, and adds it to the target's load.
    #[inline]
    pub(super) fn record_sent(&mut self, target: u64, cost: usize) {
        self.credit.charge(target, cost);
        if let Some(remote_load) = self.subscriptions.loads.get_mut(&target) {
            remote_load.sent += 1;
        }
    }

    /// Queues a frame for the control stream of the present connection, if there is one.
    pub(super) fn send_control(&mut self, header: &FrameHeader, body: &[u8]) {
        if self.is_connected() {
            header.write(body, &mut self.control);
        }
    }

    /// Queues a frame in order with the messages for `target`, if there is a connection.
    pub(super) fn send_in_substream(&mut self, target: u64, header: FrameHeader) {
        if self.is_connected() {
            self.send_queue.push(OutgoingFrame::new(Substream::Target(target), header, &[]), None);
        }
    }

    /// Repeats all watches, stop requests and load subscriptions on a new connection. The peer
    /// keeps watches and subscriptions only for the connection on which it received them.
    fn resend_subscriptions(&mut self) {
        let mut subscriptions = mem::take(&mut self.subscriptions);
        for (&target, watch) in &subscriptions.watches {
            self.send_control(&FrameHeader::Watch { target }, &[]);
            if let Some(kill) = watch.kill {
                self.send_queue.push_barrier(&FrameHeader::Stop { target, kill });
            }
        }
        for (&target, remote_load) in &mut subscriptions.loads {
            remote_load.reset_counts();
            self.send_in_substream(target, FrameHeader::SubscribeLoad { target });
        }
        self.subscriptions = subscriptions;
    }
}

impl Link {
    pub(super) fn new(peer: NodeId, max_message: usize, dead_letters: Arc<DeadLetters>) -> Self {
        Self {
            peer,
            state: Lock::default(),
            room: Notify::new(),
            next_ask: AtomicU64::new(0),
            max_message: AtomicUsize::new(max_message),
            is_member: AtomicBool::new(false),
            traffic: ByteCounters::default(),
            dead_letters,
        }
    }

    /// Runs `change` under the link's lock. Then it unlocks, and wakes the writers that have work.
    #[inline]
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut LinkState) -> R) -> R {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let result = change(state);
        let data = state.data_writer.take_if(|_| !state.send_queue.is_empty());
        let control = state.control_writer.take_if(|_| !state.control.is_empty());
        drop(guard);
        if let Some(writer) = data {
            writer.wake();
        }
        if let Some(writer) = control {
            writer.wake();
        }
        result
    }

    /// Works like `change`, but does nothing if the connection of `epoch` has ended.
    pub(super) fn if_epoch<R>(
        &self,
        epoch: ConnectionEpoch,
        change: impl FnOnce(&mut LinkState) -> R,
    ) -> Option<R> {
        self.change(|state| if state.epoch == epoch { Some(change(state)) } else { None })
    }

    pub(crate) fn connection(&self) -> Option<Connection> {
        match &self.state.lock().phase {
            LinkPhase::Connected(connection) => Some(connection.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        matches!(self.state.lock().phase, LinkPhase::Lost)
    }

    /// Starts to use `connection`, on which messages may have up to `max_message` bytes.
    pub(crate) fn connected(&self, connection: Connection, max_message: usize) -> ConnectionEpoch {
        self.max_message.store(max_message, Relaxed);
        let epoch = self.change(|state| {
            state.phase = LinkPhase::Connected(connection);
            state.resend_subscriptions();
            state.epoch
        });
        self.log_state("connected", "the handshake succeeded");
        epoch
    }

    pub(crate) fn disconnected(&self, why: &str) {
        self.reset(LinkPhase::Connecting, why);
        self.log_state("disconnected", why);
    }

    pub(crate) fn mark_unreachable(&self, why: &str) {
        self.reset(LinkPhase::Unreachable, why);
        self.log_state("unreachable", why);
    }

    /// Marks the link as lost, and ends all its watches with `NodeLost`.
    pub(super) fn lose(&self, why: &str) {
        self.is_member.store(false, Relaxed);
        self.reset(LinkPhase::Lost, why);
        self.log_state("lost", why);
        let watches = mem::take(&mut self.state.lock().subscriptions.watches);
        for watch in watches.into_values() {
            watch.outcome.update(|outcome| *outcome = Some(StopReason::NodeLost));
        }
    }

    /// Logs a change of the link's state. The caller must not hold the link's lock.
    pub(super) fn log_state(&self, state: &str, reason: &str) {
        tracing::debug!(
            peer = %self.peer.address,
            incarnation = self.peer.incarnation,
            reason,
            "the link is {state}"
        );
    }

    /// Closes the connection, and enters the phase `next`. The queued messages become dead letters,
    /// and all pending asks fail.
    fn reset(&self, next: LinkPhase, why: &str) {
        let (phase, send_queue, asks) = self.change(|state| {
            state.epoch.0 += 1;
            state.control = Vec::new();
            state.credit.clear();
            let phase = mem::replace(&mut state.phase, next);
            (phase, mem::take(&mut state.send_queue), mem::take(&mut state.asks))
        });
        // The rest runs without the lock, because failing an ask can lock this link again.
        if let LinkPhase::Connected(connection) = phase {
            connection.close();
        }
        let unsent = send_queue.into_unsent();
        let error = DeliveryError::before_delivery(ErrorKind::Unreachable).because(why);
        for (destination, count) in &unsent.messages {
            for _ in 0..*count {
                self.dead_letters.record(&destination.path, destination.message_name, &error);
            }
        }
        asks.fail(&unsent.asks, why);
        self.room.notify_waiters();
    }

    /// Waits for the next bytes to write to the data stream. The future never resolves after the
    /// connection of `epoch` has ended.
    pub(crate) async fn next_data(&self, epoch: ConnectionEpoch) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.epoch == epoch {
                state.send_queue.take(&mut pieces);
                state.data_writer = pieces.is_empty().then(|| cx.waker().clone());
            }
            if pieces.is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
        // Writing many small pieces is slow, so join them. Large pieces are not worth the copy.
        let are_small =
            pieces.iter().map(Vec::len).sum::<usize>() < pieces.len() * SEGMENT_SIZE / 4;
        if pieces.len() > 1 && are_small { vec![pieces.concat()] } else { pieces }
    }

    /// Waits for the next bytes to write to the control stream. The future never resolves after the
    /// connection of `epoch` has ended.
    pub(crate) async fn next_control(&self, epoch: ConnectionEpoch) -> Vec<u8> {
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.epoch != epoch {
                return Poll::Pending;
            }
            if state.control.is_empty() {
                state.control_writer = Some(cx.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(mem::take(&mut state.control))
        })
        .await
    }
}
