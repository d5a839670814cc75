//! A link's life: connections come and go, and in the end its node may be lost.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};

use airside_core::internal::{DeadLetters, Fault, Lock};
use airside_core::{ErrorKind, StopReason};
use tokio::sync::Notify;

use super::asks::Asks;
use super::interest::Interest;
use super::ledger::Ledger;
use super::outbox::{Outbox, Outgoing, SEGMENT};
use crate::address::NodeId;
use crate::frame::{Head, Lane};
use crate::quic::Connection;

pub(crate) struct Link {
    pub(crate) peer: NodeId,
    pub(super) state: Lock<State>,
    /// Told when credit returns, or waiting for it has lost its point.
    pub(super) room: Notify,
    pub(super) next_ask: AtomicU64,
    /// The lower of the two nodes' limits, once the peer's is known.
    pub(super) max_message: AtomicUsize,
    /// Whether membership decides when the peer is lost. Otherwise giving up does.
    pub(crate) is_member: AtomicBool,
    pub(crate) traffic: Traffic,
    dead_letters: Arc<DeadLetters>,
}

/// Bytes on a link's streams.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) sent: AtomicU64,
    pub(crate) received: AtomicU64,
}

/// Stands for one connection of a link. What is said under an older one is ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Epoch(u64);

#[derive(Default)]
pub(super) enum Phase {
    /// Messages are queued, within their credit.
    #[default]
    Connecting,
    Connected(Connection),
    /// Connecting has failed for too long. Messages are refused, and watches stand.
    Severed,
    /// Messages are refused, and watches have fired.
    Lost,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) phase: Phase,
    epoch: Epoch,
    pub(super) outbox: Outbox,
    control: Vec<u8>,
    pub(super) ledger: Ledger,
    pub(super) asks: Asks,
    pub(super) interest: Interest,
    /// The writers of the two streams, while they have nothing to write.
    data_writer: Option<Waker>,
    control_writer: Option<Waker>,
}

impl State {
    pub(super) fn is_connected(&self) -> bool {
        matches!(self.phase, Phase::Connected(_))
    }

    pub(super) fn refuses(&self) -> bool {
        matches!(self.phase, Phase::Severed | Phase::Lost)
    }

    /// Accounts for a message that has been queued.
    #[inline]
    pub(super) fn count(&mut self, target: u64, cost: usize) {
        self.ledger.charge(target, cost);
        if let Some(gauge) = self.interest.gauges.get_mut(&target) {
            gauge.sent += 1;
        }
    }

    /// Queues a frame for the control stream of the present connection, if there is one.
    pub(super) fn say(&mut self, head: &Head, body: &[u8]) {
        if self.is_connected() {
            head.write(body, &mut self.control);
        }
    }

    /// As `say`, but in line with the messages for `target`.
    pub(super) fn say_in_lane(&mut self, target: u64, head: Head) {
        if self.is_connected() {
            self.outbox.push(Outgoing::new(Lane::Target(target), head, &[]), None);
        }
    }

    fn restate_interest(&mut self) {
        let mut interest = mem::take(&mut self.interest);
        for (&target, watch) in &interest.watches {
            self.say(&Head::Watch { target }, &[]);
            if let Some(kill) = watch.kill {
                self.outbox.push_barrier(&Head::End { target, kill });
            }
        }
        for (&target, gauge) in &mut interest.gauges {
            gauge.restart();
            self.say_in_lane(target, Head::Follow { target });
        }
        self.interest = interest;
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
            traffic: Traffic::default(),
            dead_letters,
        }
    }

    /// Changes the state, and then wakes the writers that have work.
    #[inline]
    pub(super) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let result = change(state);
        let data = state.data_writer.take_if(|_| !state.outbox.is_empty());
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
    pub(super) fn during<R>(
        &self,
        epoch: Epoch,
        change: impl FnOnce(&mut State) -> R,
    ) -> Option<R> {
        self.change(|state| (state.epoch == epoch).then(|| change(state)))
    }

    pub(crate) fn connection(&self) -> Option<Connection> {
        match &self.state.lock().phase {
            Phase::Connected(connection) => Some(connection.clone()),
            _ => None,
        }
    }

    pub(crate) fn is_lost(&self) -> bool {
        matches!(self.state.lock().phase, Phase::Lost)
    }

    /// Starts to use `connection`, on which messages may have up to `max_message` bytes.
    pub(crate) fn connected(&self, connection: Connection, max_message: usize) -> Epoch {
        self.max_message.store(max_message, Relaxed);
        self.change(|state| {
            state.phase = Phase::Connected(connection);
            state.restate_interest();
            state.epoch
        })
    }

    pub(crate) fn disconnected(&self, why: &str) {
        self.break_off(Phase::Connecting, why);
    }

    pub(crate) fn sever(&self, why: &str) {
        self.break_off(Phase::Severed, why);
    }

    pub(super) fn lose(&self, why: &str) {
        self.is_member.store(false, Relaxed);
        self.break_off(Phase::Lost, why);
        let watches = mem::take(&mut self.state.lock().interest.watches);
        for watch in watches.into_values() {
            watch.outcome.update(|outcome| *outcome = Some(StopReason::NodeLost));
        }
    }

    /// Ends the connection, and all that was queued for it or waited on it.
    fn break_off(&self, next: Phase, why: &str) {
        let (phase, outbox, asks) = self.change(|state| {
            state.epoch.0 += 1;
            state.control = Vec::new();
            state.ledger.clear();
            let phase = mem::replace(&mut state.phase, next);
            (phase, mem::take(&mut state.outbox), mem::take(&mut state.asks))
        });
        if let Phase::Connected(connection) = phase {
            connection.close();
        }
        let unsent = outbox.into_unsent();
        let fault = Fault::before_delivery(ErrorKind::Unreachable).because(why);
        for (to, count) in &unsent.messages {
            (0..*count).for_each(|_| self.dead_letters.record(&to.path, to.message, &fault));
        }
        asks.fail(&unsent.asks, why);
        self.room.notify_waiters();
    }

    /// What is waiting for the data stream. It never resolves once `epoch` is over.
    pub(crate) async fn next_data(&self, epoch: Epoch) -> Vec<Vec<u8>> {
        let mut pieces = Vec::new();
        poll_fn(|cx| {
            let mut state = self.state.lock();
            if state.epoch == epoch {
                state.outbox.take(&mut pieces);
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
    pub(crate) async fn next_control(&self, epoch: Epoch) -> Vec<u8> {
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
