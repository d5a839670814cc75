//! The state that the caller of one ask shares with every copy of its `ReplyTo`.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use crate::error::{DeliveryError, ErrorKind};
use crate::sync::SpinLock;

/// A reply from another node that is not yet decoded. The asking task decodes it, so that the
/// network thread runs no user code.
type EncodedReply<T> = Box<dyn FnOnce() -> Result<T, DeliveryError> + Send>;

/// Holds the reply to one ask, or the reason why there is none, until the asking task takes it.
pub(crate) struct ReplySlot<T> {
    state: SpinLock<SlotState<T>>,
    pub(crate) deadline: Instant,
    token: usize,
}

/// The part of a [`ReplySlot`] that its lock guards.
struct SlotState<T> {
    value: Option<T>,
    /// The oldest reply that has not been decoded.
    encoded: Option<EncodedReply<T>>,
    waker: Option<Waker>,
    /// How many `ReplyTo`s could still answer.
    copies: u32,
    /// True if a `ReplyTo` of this ask was ever cloned, as it is in a broadcast.
    copied: bool,
    /// True once the ask has a local reply, or the asking task has stopped waiting.
    closed: bool,
    cold: Option<Box<SlotColdState<T>>>,
}

/// The state that a successful ask with one reply never needs. It is allocated on first use.
struct SlotColdState<T> {
    error: Option<DeliveryError>,
    /// The encoded replies that have come while `SlotState::encoded` was taken.
    later_encoded: VecDeque<EncodedReply<T>>,
    on_close: Vec<Box<dyn FnOnce() + Send>>,
}

impl<T> SlotState<T> {
    fn cold(&mut self) -> &mut SlotColdState<T> {
        let empty =
            || SlotColdState { error: None, later_encoded: VecDeque::new(), on_close: Vec::new() };
        self.cold.get_or_insert_with(|| Box::new(empty()))
    }

    fn record(&mut self, error: DeliveryError) {
        let cold = self.cold();
        cold.error = Some(error.merge(cold.error.take()));
    }
}

impl<T> ReplySlot<T> {
    /// Creates a slot for which one `ReplyTo` exists.
    #[inline]
    pub(super) fn new(token: usize, deadline: Instant, waker: Waker) -> Arc<Self> {
        let state = SlotState {
            value: None,
            encoded: None,
            waker: Some(waker),
            copies: 1,
            copied: false,
            closed: false,
            cold: None,
        };
        Arc::new(Self { state: SpinLock::new(state), deadline, token })
    }

    /// Returns a number that distinguishes this ask from every other ask in progress.
    pub(crate) fn token(&self) -> usize {
        self.token
    }

    /// Counts a clone of the `ReplyTo`.
    pub(super) fn add_copy(&self) {
        let mut state = self.state.lock();
        state.copies += 1;
        state.copied = true;
    }

    /// Counts the serialized copy of a `ReplyTo` that goes to another node. It does not count as a
    /// clone, because it replaces the original, which is about to be dropped.
    pub(crate) fn add_forwarded_copy(&self) {
        self.state.lock().copies += 1;
    }

    pub(super) fn was_copied(&self) -> bool {
        self.state.lock().copied
    }

    /// Records that one copy was dropped without a reply. The last drop wakes the asking task.
    pub(crate) fn drop_copy(&self, error: Option<DeliveryError>) {
        self.change(|state| {
            debug_assert!(state.copies > 0, "each copy is counted before it is dropped");
            state.copies -= 1;
            if let Some(error) = error {
                state.record(error);
            }
            state.copies == 0
        });
    }

    /// Records why one copy of the request will not be answered.
    pub(crate) fn record(&self, error: DeliveryError) {
        self.state.lock().record(error);
    }

    /// Stores `value` if it is the first reply. A later reply is dropped after the lock is
    /// released, because its `Drop` is user code.
    #[inline]
    pub(super) fn answer(&self, value: T) {
        let mut state = self.state.lock();
        if !state.closed {
            debug_assert!(state.value.is_none(), "storing a reply closes the slot");
            state.value = Some(value);
            state.closed = true;
            let waker = state.waker.take();
            drop(state);
            if let Some(waker) = waker {
                waker.wake();
            }
        }
    }

    /// Queues a reply from another node. The slot stays open, because the reply may fail to decode
    /// and another copy of the request may still be answered.
    pub(crate) fn answer_encoded(&self, decode: EncodedReply<T>) {
        self.change(|state| {
            match state.encoded {
                None => state.encoded = Some(decode),
                Some(_) => state.cold().later_encoded.push_back(decode),
            }
            true
        });
    }

    /// Applies `change` if the ask is open, and wakes the asking task if `change` returns true.
    fn change(&self, change: impl FnOnce(&mut SlotState<T>) -> bool) {
        let mut state = self.state.lock();
        if state.closed || !change(&mut state) {
            return;
        }
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        // These are dropped after the lock is released, because a reply's `Drop` is user code.
        let cold = state.cold.take();
        let _value = state.value.take();
        let _encoded = state.encoded.take();
        let _waker = state.waker.take();
        drop(state);
        if let Some(hooks) = cold.map(|cold| cold.on_close) {
            for hook in hooks {
                hook();
            }
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Calls `hook` when the asking task stops waiting, or at once if the slot is closed.
    pub(crate) fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        let mut state = self.state.lock();
        if !state.closed {
            state.cold().on_close.push(hook);
            return;
        }
        drop(state);
        hook();
    }
}

/// The asking task's end of a [`ReplySlot`]. Dropping it closes the ask.
pub(super) struct ReplyReceiver<T> {
    pub(super) slot: Arc<ReplySlot<T>>,
    /// True if the slot is closed and empty, so that `drop` does not need to lock it.
    is_finished: bool,
}

impl<T> ReplyReceiver<T> {
    pub(super) fn new(slot: Arc<ReplySlot<T>>) -> Self {
        Self { slot, is_finished: false }
    }

    /// Returns whether anything else refers to the slot. If not, no further reply can arrive.
    #[inline]
    pub(super) fn has_copies(&self) -> bool {
        Arc::strong_count(&self.slot) > 1
    }

    /// Takes the reply in the common case: it came from this node, and the slot has no errors,
    /// encoded replies or hooks to deal with.
    #[inline]
    pub(super) fn take_local_reply(&mut self) -> Option<T> {
        let mut state = self.slot.state.lock();
        let is_plain = state.cold.is_none() && state.encoded.is_none();
        let value = if is_plain { state.value.take() } else { None };
        self.is_finished = value.is_some();
        value
    }

    pub(super) fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<T, DeliveryError>> {
        loop {
            let mut state = self.slot.state.lock();
            if let Some(decode) = state.encoded.take() {
                state.encoded = state.cold.as_mut().and_then(|cold| cold.later_encoded.pop_front());
                // Decoding runs user code, so it must not hold the lock.
                drop(state);
                match decode() {
                    Ok(value) => return Poll::Ready(Ok(value)),
                    Err(error) => self.slot.record(error.or_delivered(true)),
                }
            } else if let Some(value) = state.value.take() {
                self.is_finished = state.cold.is_none();
                return Poll::Ready(Ok(value));
            } else if state.copies == 0 {
                let dropped = || DeliveryError::after_delivery(ErrorKind::ReplyDropped);
                return Poll::Ready(Err(state.cold().error.take().unwrap_or_else(dropped)));
            } else {
                state.waker = Some(cx.waker().clone());
                return Poll::Pending;
            }
        }
    }
}

impl<T> Drop for ReplyReceiver<T> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_finished {
            self.slot.close();
        }
    }
}
