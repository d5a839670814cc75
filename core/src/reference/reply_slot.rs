//! The place where the answer to one ask is left.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use crate::error::{DeliveryError, ErrorKind};
use crate::sync::Lock;

/// An answer from another node. The asker decodes it, so that the network thread runs no user code.
type EncodedReply<T> = Box<dyn FnOnce() -> Result<T, DeliveryError> + Send>;

pub(crate) struct ReplySlot<T> {
    state: Lock<SlotState<T>>,
    pub(crate) deadline: Instant,
}

struct SlotState<T> {
    value: Option<T>,
    waker: Option<Waker>,
    /// How many `ReplyTo`s could still answer.
    copies: u32,
    copied: bool,
    closed: bool,
    cold: Option<Box<SlotColdState<T>>>,
}

/// What a local ask that succeeds never needs.
struct SlotColdState<T> {
    error: Option<DeliveryError>,
    encoded: VecDeque<EncodedReply<T>>,
    on_close: Vec<Box<dyn FnOnce() + Send>>,
}

impl<T> SlotState<T> {
    fn cold(&mut self) -> &mut SlotColdState<T> {
        let empty =
            || SlotColdState { error: None, encoded: VecDeque::new(), on_close: Vec::new() };
        self.cold.get_or_insert_with(|| Box::new(empty()))
    }

    fn record(&mut self, error: DeliveryError) {
        let cold = self.cold();
        cold.error = Some(error.merge(cold.error.take()));
    }
}

impl<T> ReplySlot<T> {
    /// A slot with one copy of its reply.
    #[inline]
    pub(super) fn new(deadline: Instant, waker: Waker) -> Arc<Self> {
        let state = SlotState {
            value: None,
            waker: Some(waker),
            copies: 1,
            copied: false,
            closed: false,
            cold: None,
        };
        Arc::new(Self { state: Lock::new(state), deadline })
    }

    /// Tells this ask from every other that is alive.
    pub(crate) fn token(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub(super) fn add_copy(&self) {
        let mut state = self.state.lock();
        state.copies += 1;
        state.copied = true;
    }

    /// Counts a copy that stands in for another, which is about to be dropped.
    pub(crate) fn add_forwarded_copy(&self) {
        self.state.lock().copies += 1;
    }

    pub(super) fn was_copied(&self) -> bool {
        self.state.lock().copied
    }

    pub(crate) fn drop_copy(&self, error: Option<DeliveryError>) {
        self.change(|state| {
            state.copies -= 1;
            error.into_iter().for_each(|error| state.record(error));
            state.copies == 0
        });
    }

    pub(crate) fn record(&self, error: DeliveryError) {
        self.state.lock().record(error);
    }

    /// A loser's value is dropped after the lock is released.
    #[inline]
    pub(super) fn answer(&self, value: T) {
        let mut state = self.state.lock();
        if !state.closed {
            (state.value, state.closed) = (Some(value), true);
            let waker = state.waker.take();
            drop(state);
            waker.into_iter().for_each(Waker::wake);
        }
    }

    pub(crate) fn answer_encoded(&self, decode: EncodedReply<T>) {
        self.change(|state| {
            state.cold().encoded.push_back(decode);
            true
        });
    }

    /// Applies `change` if the ask is open, and wakes the asker if it returns true.
    fn change(&self, change: impl FnOnce(&mut SlotState<T>) -> bool) {
        let mut state = self.state.lock();
        if state.closed || !change(&mut state) {
            return;
        }
        let waker = state.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let (cold, _value, _waker) = (state.cold.take(), state.value.take(), state.waker.take());
        drop(state);
        cold.into_iter().flat_map(|cold| cold.on_close).for_each(|hook| hook());
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Calls `hook` when the asker stops waiting.
    pub(crate) fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        let mut state = self.state.lock();
        if !state.closed {
            return state.cold().on_close.push(hook);
        }
        drop(state);
        hook();
    }
}

/// The asker's end of a slot. Dropping it closes the ask.
pub(super) struct ReplyReceiver<T> {
    pub(super) slot: Arc<ReplySlot<T>>,
    /// The slot is closed and holds nothing, so `drop` need not lock it.
    spent: bool,
}

impl<T> ReplyReceiver<T> {
    pub(super) fn new(slot: Arc<ReplySlot<T>>) -> Self {
        Self { slot, spent: false }
    }

    /// False if the ask has surely ended.
    #[inline]
    pub(super) fn has_copies(&self) -> bool {
        Arc::strong_count(&self.slot) > 1
    }

    /// The answer, if it came from this node and nothing else is to be done.
    #[inline]
    pub(super) fn take_plain(&mut self) -> Option<T> {
        let mut state = self.slot.state.lock();
        let value = if state.cold.is_none() { state.value.take() } else { None };
        self.spent = value.is_some();
        value
    }

    pub(super) fn poll(&mut self, cx: &Context<'_>) -> Poll<Result<T, DeliveryError>> {
        loop {
            let mut state = self.slot.state.lock();
            if let Some(decode) = state.cold.as_mut().and_then(|cold| cold.encoded.pop_front()) {
                drop(state);
                match decode() {
                    Ok(value) => return Poll::Ready(Ok(value)),
                    Err(error) => self.slot.record(error.or_delivered(true)),
                }
            } else if let Some(value) = state.value.take() {
                self.spent = state.cold.is_none();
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
        if !self.spent {
            self.slot.close();
        }
    }
}
