//! A link's life: connections come and go, and in the end its node may be lost.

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
use super::send_queue::{OutgoingFrame, SEGMENT, SendQueue};
use super::subscriptions::Subscriptions;
use crate::address::NodeId;
use crate::frame::{FrameHeader, Substream};
use crate::quic::Connection;

pub(crate) struct Link {
    pub(crate) peer: NodeId,
    pub(super) state: Lock<LinkState>,
    /// Told when credit returns, or waiting for it has lost its point.
    pub(super) room: Notify,
    pub(super) next_ask: AtomicU64,
    /// The lower of the two nodes' limits, once the peer's is known.
    pub(super) max_message: AtomicUsize,
    /// Whether membership decides when the peer is lost. Otherwise giving up does.
    pub(crate) is_member: AtomicBool,
    pub(crate) traffic: ByteCounters,
    dead_letters: Arc<DeadLetters>,
}

/// Bytes on a link's streams.
#[derive(Default)]
pub(crate) struct ByteCounters {
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

/// Stands for one connection of a link. What is said under an older one is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ConnectionEpoch(u64);

#[derive(Default)]
pub(super) enum LinkPhase {
    /// Messages are queued, within their credit.
    #[default]
    Connecting,
    Connected(Connection),
    /// Connecting has failed for too long. Messages are refused, and watches stand.
    Unreachable,
    /// Messages are refused, and watches have fired.
    Lost,
}

#[derive(Default)]
pub(super) struct LinkState {
    pub(super) phase: LinkPhase,
    epoch: ConnectionEpoch,
    pub(super) send_queue: SendQueue,
    control: Vec<u8>,
    pub(super) credit: SendCredit,
    pub(super) asks: PendingAsks,
    pub(super) subscriptions: Subscriptions,
    /// The writers of the two streams, while they have nothing to write.
    data_writer: Option<Waker>,
    control_writer: Option<Waker>,
}

impl LinkState {
    pub(super) fn is_connected(&self) -> bool {
        matches!(self.phase, LinkPhase::Connected(_))
    }

    pub(super) fn refuses(&self) -> bool {
        matches!(self.phase, LinkPhase::Unreachable | LinkPhase::Lost)
    }

    /// Accounts for a message that has been queued.
    #[inline]
    pub(super) fn count(&mut self, target: u64, cost: usize) {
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

    /// As `send_control`, but in line with the messages for `target`.
    pub(super) fn send_in_substream(&mut self, target: u64, header: FrameHeader) {
        if self.is_connected() {
            self.send_queue.push(OutgoingFrame::new(Substream::Target(target), header, &[]), None);
        }
    }

    fn resend_subscriptions(&mut self) {
        let mut subscriptions = mem::take(&mut self.subscriptions);
        for (&target, watch) in &subscriptions.watches {
            self.send_control(&FrameHeader::Watch { target }, &[]);
            if let Some(kill) = watch.kill {
                self.send_queue.push_barrier(&FrameHeader::Stop { target, kill });
            }
        }
        for (&target, remote_load) in &mut subscriptions.loads {
            remote_load.restart();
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

    /// Changes the state, and then wakes the writers that have work.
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

    /// As `change`, unless the connection of `epoch` has ended.
    pub(super) fn if_epoch<R>(
        &self,
        epoch: ConnectionEpoch,
        change: impl FnOnce(&mut LinkState) -> R,
    ) -> Option<R> {
        self.change(|state| (state.epoch == epoch).then(|| change(state)))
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
        self.change(|state| {
            state.phase = LinkPhase::Connected(connection);
            state.resend_subscriptions();
            state.epoch
        })
    }

    pub(crate) fn disconnected(&self, why: &str) {
        self.reset(LinkPhase::Connecting, why);
    }

    pub(crate) fn mark_unreachable(&self, why: &str) {
        self.reset(LinkPhase::Unreachable, why);
    }

    pub(super) fn lose(&self, why: &str) {
        self.is_member.store(false, Relaxed);
        self.reset(LinkPhase::Lost, why);
        let watches = mem::take(&mut self.state.lock().subscriptions.watches);
        for watch in watches.into_values() {
            watch.outcome.update(|outcome| *outcome = Some(StopReason::NodeLost));
        }
    }

    /// Ends the connection, and all that was queued for it or waited on it.
    fn reset(&self, next: LinkPhase, why: &str) {
        let (phase, send_queue, asks) = self.change(|state| {
            state.epoch.0 += 1;
            state.control = Vec::new();
            state.credit.clear();
            let phase = mem::replace(&mut state.phase, next);
            (phase, mem::take(&mut state.send_queue), mem::take(&mut state.asks))
        });
        if let LinkPhase::Connected(connection) = phase {
            connection.close();
        }
        let unsent = send_queue.into_unsent();
        let error = DeliveryError::before_delivery(ErrorKind::Unreachable).because(why);
        for (to, count) in &unsent.messages {
            (0..*count).for_each(|_| self.dead_letters.record(&to.path, to.message, &error));
        }
        asks.fail(&unsent.asks, why);
        self.room.notify_waiters();
    }

    /// What is waiting for the data stream. It never resolves once `epoch` is over.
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
        // A stream is slow with many small pieces, and copying large ones is a waste.
        let are_small = pieces.iter().map(Vec::len).sum::<usize>() < pieces.len() * SEGMENT / 4;
        if pieces.len() > 1 && are_small { vec![pieces.concat()] } else { pieces }
    }

    /// As `next_data`, for the control stream.
    pub(crate) async fn next_control(&self, epoch: ConnectionEpoch) -> Vec<u8> {
        poll_fn(|cx| match &mut *self.state.lock() {
            state if state.epoch != epoch => Poll::Pending,
            state if state.control.is_empty() => {
                state.control_writer = Some(cx.waker().clone());
                Poll::Pending
            }
            state => Poll::Ready(mem::take(&mut state.control)),
        })
        .await
    }
}
