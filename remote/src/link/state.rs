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
use super::receive_credit::ReceiveCredit;
use super::send_queue::{OutgoingFrame, SEGMENT_SIZE, SendQueue, UnsentMessages};
use super::subscriptions::{StopRequest, Subscriptions};
use crate::address::NodeId;
use crate::frame::{Capabilities, FrameHeader, Substream};
use crate::quic::Connection;
use crate::traffic_class::TrafficClass;

/// Everything that this node sends to one incarnation of a peer, or waits for from it.
pub(crate) struct Link {
    pub(crate) peer: NodeId,
    pub(super) state: Lock<LinkState>,
    /// Wakes the senders that wait for credit. It is notified when credit returns, when the link is
    /// reset, and when a target is told to stop.
    pub(super) room: Notify,
    pub(super) receive_credit: Lock<ReceiveCredit>,
    /// Wakes the task that sends reports, when there is a first pending refund or changed load.
    pub(crate) wake_reporter: Notify,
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
pub(super) enum LinkPhase {
    /// Messages are queued, within their credit.
    Connecting,
    Connected(Connection),
    /// Connecting has failed for too long. Messages are refused, but watches remain.
    Unreachable,
    /// The peer is lost. Messages are refused, and watches have ended with `NodeLost`.
    Lost,
}

/// The part of a link that its lock protects.
pub(super) struct LinkState {
    pub(super) phase: LinkPhase,
    epoch: ConnectionEpoch,
    /// The features that the peer announced on the latest connection.
    pub(super) peer_capabilities: Capabilities,
    /// One element for each of `TrafficClass::ALL`.
    pub(super) outbound: [Outbound; 2],
    /// The encoded frames that wait for the control stream.
    pub(super) control: Vec<u8>,
    /// The waker of the task that writes the control stream, while it has nothing to write.
    control_writer: Option<Waker>,
    pub(super) asks: PendingAsks,
    pub(super) subscriptions: Subscriptions,
}

/// The queue and the credit of one class of traffic.
pub(super) struct Outbound {
    pub(super) send_queue: SendQueue,
    pub(super) credit: SendCredit,
    /// The waker of the task that writes the queue, while it has nothing to write.
    writer: Option<Waker>,
}

impl Outbound {
    fn new(class: TrafficClass) -> Self {
        Self { send_queue: SendQueue::default(), credit: SendCredit::new(class), writer: None }
    }

    #[inline]
    fn take_due_writer(&mut self) -> Option<Waker> {
        self.writer.take_if(|_| !self.send_queue.is_empty())
    }
}

impl LinkState {
    fn new() -> Self {
        Self {
            phase: LinkPhase::Connecting,
            epoch: ConnectionEpoch::default(),
            peer_capabilities: Capabilities::default(),
            outbound: TrafficClass::ALL.map(Outbound::new),
            control: Vec::new(),
            control_writer: None,
            asks: PendingAsks::default(),
            subscriptions: Subscriptions::default(),
        }
    }

    #[inline]
    pub(super) fn outbound(&mut self, class: TrafficClass) -> &mut Outbound {
        &mut self.outbound[class as usize]
    }

    pub(super) fn is_connected(&self) -> bool {
        matches!(self.phase, LinkPhase::Connected(_))
    }

    pub(super) fn refuses_messages(&self) -> bool {
        matches!(self.phase, LinkPhase::Unreachable | LinkPhase::Lost)
    }

    /// Charges a queued message to the target's credit, and adds it to the target's load.
    #[inline]
    pub(super) fn record_sent(&mut self, class: TrafficClass, target: u64, cost: usize) {
        self.outbound(class).credit.charge(target, cost);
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

    /// Queues a frame in order with the messages for a user's actor, if there is a connection.
    pub(super) fn send_in_substream(&mut self, target: u64, header: FrameHeader) {
        if self.is_connected() {
            let frame = OutgoingFrame::new(Substream::Target(target), header, &[]);
            self.outbound(TrafficClass::User).send_queue.push(frame, None);
        }
    }

    /// Queues `request` behind the messages for `target`.
    pub(super) fn send_stop(&mut self, target: u64, request: StopRequest) {
        let header = request.header(target, self.peer_capabilities);
        self.outbound(request.class).send_queue.push_barrier(&header);
    }

    /// Refunds the credit from earlier connections, except the amounts that the peer still holds.
    pub(super) fn refund_carried_credit(&mut self, held: &[(u64, u64)]) {
        for outbound in &mut self.outbound {
            outbound.credit.refund_carried(held);
        }
    }

    /// Repeats all watches, stop requests and load subscriptions on a new connection. The peer
    /// keeps watches and subscriptions only for the connection on which it received them.
    fn resend_subscriptions(&mut self) {
        let mut subscriptions = mem::take(&mut self.subscriptions);
        for (&target, watch) in &subscriptions.watches {
            self.send_control(&FrameHeader::Watch { target }, &[]);
            if let Some(request) = watch.stop {
                self.send_stop(target, request);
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
            state: Lock::new(LinkState::new()),
            room: Notify::new(),
            receive_credit: Lock::default(),
            wake_reporter: Notify::new(),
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
        let [system, user] = state.outbound.each_mut().map(Outbound::take_due_writer);
        let control = state.control_writer.take_if(|_| !state.control.is_empty());
        drop(guard);
        for writer in [control, system, user].into_iter().flatten() {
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
    pub(crate) fn connected(
        &self,
        connection: Connection,
        max_message: usize,
        peer_capabilities: Capabilities,
    ) -> ConnectionEpoch {
        self.max_message.store(max_message, Relaxed);
        let mut receive_credit = self.receive_credit.lock();
        let held_credit = receive_credit.start_connection();
        let epoch = self.change(|state| {
            state.phase = LinkPhase::Connected(connection);
            state.peer_capabilities = peer_capabilities;
            if peer_capabilities.has(Capabilities::HELD_CREDIT) {
                state.send_control(&held_credit, &[]);
            } else {
                // Such a peer never refunds the credit of an earlier connection.
                state.refund_carried_credit(&[]);
            }
            state.resend_subscriptions();
            state.epoch
        });
        drop(receive_credit);
        self.room.notify_waiters();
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
        let (phase, send_queues, asks) = self.change(|state| {
            state.epoch.0 += 1;
            state.control = Vec::new();
            let send_queues = state.outbound.each_mut().map(|outbound| {
                outbound.credit.carry_over();
                mem::take(&mut outbound.send_queue)
            });
            let phase = mem::replace(&mut state.phase, next);
            (phase, send_queues, mem::take(&mut state.asks))
        });
        // The rest runs without the lock, because failing an ask can lock this link again.
        if let LinkPhase::Connected(connection) = phase {
            connection.close();
        }
        let mut unsent = UnsentMessages::default();
        for send_queue in send_queues {
            send_queue.drain_into(&mut unsent);
        }
        // The caller of a router does not know which node its request went to.
        let why = &format!("{}: {why}", self.peer.address);
        let error = DeliveryError::before_delivery(ErrorKind::Unreachable).because(why);
        for (destination, count) in &unsent.messages {
            for _ in 0..*count {
                self.dead_letters.record(&destination.path, destination.message_name, &error);
            }
        }
        asks.fail(&unsent.asks, why);
        self.room.notify_waiters();
    }

    /// Waits for about `write_size` bytes of frames from the first of `classes` that has any. The
    /// future never resolves after the connection of `epoch` has ended.
    pub(crate) async fn next_frames(
        &self,
        epoch: ConnectionEpoch,
        classes: &[TrafficClass],
        write_size: usize,
    ) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.epoch != epoch {
                return Poll::Pending;
            }
            for class in classes {
                let outbound = state.outbound(*class);
                outbound.send_queue.take(write_size, &mut pieces);
                if !pieces.is_empty() {
                    outbound.writer = None;
                    return Poll::Ready(());
                }
                if !outbound.writer.as_ref().is_some_and(|writer| writer.will_wake(cx.waker())) {
                    outbound.writer = Some(cx.waker().clone());
                }
            }
            Poll::Pending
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
