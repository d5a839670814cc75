//! The actor cell: the part of a local actor that its refs share.

mod activity;
mod cold_state;
mod handle;
mod sending;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering};

use self::cold_state::CellColdState;
use crate::dispatch::DispatchContext;
use crate::mailbox::{MessageQueue, OwnOrSharedQueue, Signals};
use crate::sync::SpinLock;
use crate::system_shared::SystemShared;

/// The bit of `ActorCell::in_flight` that is set while a handler runs.
const HANDLER_RUNS: u32 = 1 << 31;

/// How far an actor's present instance has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The actor has not run yet, waits for its children or its restart, or has terminated.
    WithoutInstance,
    /// The factory or the `started` hook runs.
    Starting,
    Ready,
    /// The `stopped` hook runs.
    Stopping,
}

/// The state that a local actor shares with its refs.
///
/// The order of the fields matters. Senders write to `mailbox` for every message, and the actor
/// uses the fields from `signals` on for every message. The fields between them keep the two groups
/// on different cache lines.
#[repr(C)]
pub(super) struct ActorCell<M> {
    mailbox: OwnOrSharedQueue<M>,
    pub(super) path: Arc<str>,
    pub(super) serial: u64,
    pub(super) system: Arc<SystemShared>,
    pub(super) dispatch: Arc<DispatchContext>,
    cold: SpinLock<Option<Box<CellColdState>>>,
    pub(super) signals: Signals,
    /// How many messages from the mailbox the actor has begun to handle.
    handled: AtomicU64,
    /// The part of the load that has left the queue, in the half messages of `Recipient::load`. Each
    /// message in the batch counts 2. The running handler counts 2, or 1 after it has replied. The
    /// top bit is `HANDLER_RUNS`. Only the actor writes this field.
    in_flight: AtomicU32,
    /// A [`Phase`].
    phase: AtomicU8,
    /// Whether any instance has been ready. It is set before `cold` is locked to notify the
    /// waiters, so a waiter that registers later sees it.
    has_started: AtomicBool,
    /// Like `has_started`, it is set before the waiters are notified.
    has_terminated: AtomicBool,
    /// Whether the actor is an instance of an entity.
    pub(super) is_entity: bool,
}

impl<M: Send + 'static> ActorCell<M> {
    pub(super) fn new(
        mailbox: OwnOrSharedQueue<M>,
        path: Arc<str>,
        serial: u64,
        system: Arc<SystemShared>,
        dispatch: Arc<DispatchContext>,
    ) -> Self {
        Self {
            mailbox,
            path,
            serial,
            system,
            dispatch,
            cold: SpinLock::new(None),
            signals: Signals::default(),
            handled: AtomicU64::new(0),
            in_flight: AtomicU32::new(0),
            phase: AtomicU8::new(Phase::WithoutInstance as u8),
            has_started: AtomicBool::new(false),
            has_terminated: AtomicBool::new(false),
            is_entity: false,
        }
    }

    #[inline]
    pub(super) fn queue(&self) -> &MessageQueue<M> {
        self.mailbox.queue()
    }

    pub(super) fn shares_mailbox(&self) -> bool {
        self.mailbox.is_shared()
    }

    /// Returns the fencing number of the lease that the actor runs under.
    pub(super) fn fence(&self) -> Option<u64> {
        self.dispatch.lease.as_ref().map(|lease| lease.fence())
    }

    /// Publishes that `batched` messages wait in the batch, and whether a handler is running.
    #[inline]
    pub(super) fn set_in_flight(&self, batched: usize, running: bool) {
        let handler = if running { HANDLER_RUNS + 2 } else { 0 };
        self.in_flight.store(2 * batched as u32 + handler, Ordering::Release);
    }

    fn in_flight(&self) -> usize {
        (self.in_flight.load(Ordering::Acquire) & !HANDLER_RUNS) as usize
    }

    /// Counts one more handled message, and returns the new count.
    #[inline]
    pub(super) fn count_message(&self) -> u64 {
        // Only the actor writes the count, so a load and a store can replace an atomic addition.
        let handled = self.handled.load(Ordering::Relaxed) + 1;
        self.handled.store(handled, Ordering::Relaxed);
        handled
    }

    #[inline]
    pub(super) fn phase(&self) -> Phase {
        match self.phase.load(Ordering::Acquire) {
            phase if phase == Phase::Ready as u8 => Phase::Ready,
            phase if phase == Phase::Starting as u8 => Phase::Starting,
            phase if phase == Phase::Stopping as u8 => Phase::Stopping,
            _ => Phase::WithoutInstance,
        }
    }

    pub(super) fn set_phase(&self, phase: Phase) {
        self.phase.store(phase as u8, Ordering::Release);
        if phase == Phase::Ready {
            self.has_started.store(true, Ordering::Release);
            self.notify_waiters();
        }
    }
}
