//! The senders' side of the wake-up protocol: change the queue or the signals, then wake the actor.

use std::sync::Arc;
use std::task::Waker;

use super::queue::{PushPermit, Wakeup};
use super::{MessageQueue, Signal, Signals, TakeOptions};
use crate::dispatch::inline::is_network_thread;
use crate::error::{DeliveryError, ErrorKind};
use crate::observe::Trace;
use crate::reference::{Envelope, SendResult, StopMode};

/// An actor's queue, which the actor either owns or shares with other actors.
pub(crate) enum OwnOrSharedQueue<M> {
    Own(MessageQueue<M>),
    Shared(Arc<MessageQueue<M>>),
}

impl<M> OwnOrSharedQueue<M> {
    #[inline]
    pub(crate) fn queue(&self) -> &MessageQueue<M> {
        match self {
            Self::Own(queue) => queue,
            Self::Shared(queue) => queue,
        }
    }

    #[inline]
    pub(crate) fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_))
    }
}

/// The state that an actor shares with its senders, as far as the wake-up protocol needs it.
///
/// The required methods give access to that state. The provided methods are the protocol, and must
/// not be overridden. The implementor owns the fields, so it can choose their cache lines.
pub(crate) trait MailboxCell<M: Send + 'static> {
    fn mailbox(&self) -> &OwnOrSharedQueue<M>;

    fn signals(&self) -> &Signals;

    /// Returns the number that identifies the actor among the consumers of a shared queue.
    fn consumer_id(&self) -> u64;

    /// Returns the options with which the actor takes messages from its queue.
    fn take_options<'a>(&self, waker: &'a Waker) -> TakeOptions<'a>;

    /// Records that the actor has moved `len` messages from its queue to its batch.
    fn record_batch(&self, len: usize);

    /// Calls `wake`, which wakes the actor for a message in its own queue. A dispatcher can use
    /// this call to run the actor on the sender's thread.
    fn dispatch_wake(&self, wake: impl FnOnce());

    /// Adds `envelope` to the queue if there is room, and wakes an actor that waits for it.
    #[inline(always)]
    fn push_and_wake(&self, envelope: Envelope<M>) -> SendResult<M> {
        let wakeup = match self.mailbox() {
            OwnOrSharedQueue::Own(queue) => queue.try_push(envelope, 0)?,
            // A shared queue stays open for its other consumers, so it would accept the message.
            OwnOrSharedQueue::Shared(_) if self.signals().has(Signal::Stop) => {
                return Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped)));
            }
            OwnOrSharedQueue::Shared(queue) => queue.try_push(envelope, self.consumer_id())?,
        };
        self.wake_for_message(wakeup);
        Ok(())
    }

    /// Locks the queue for the fast path, if a message without metadata can go straight into it.
    #[inline(always)]
    fn push_permit(&self) -> Option<PushPermit<'_, M>> {
        match self.mailbox() {
            OwnOrSharedQueue::Own(queue) if !Trace::is_on() => queue.push_permit(),
            _ => None,
        }
    }

    /// Adds `message` on the fast path, and wakes the actor if it is idle.
    #[inline(always)]
    fn fill_and_wake(&self, permit: PushPermit<'_, M>, message: M, ask: usize) {
        self.wake_for_message(permit.fill(message, ask));
    }

    /// Wakes the actor that a push has chosen. The queue's lock must not be held.
    #[inline(always)]
    fn wake_for_message(&self, wakeup: Wakeup) {
        match wakeup {
            Wakeup::Nobody => {}
            Wakeup::Owner => self.dispatch_wake(|| self.signals().wake()),
            Wakeup::Consumer(waker) => waker.wake(),
        }
    }

    /// Makes the actor refuse new messages, sets the signals for `mode`, and wakes the actor.
    #[inline]
    fn leave_and_signal(&self, mode: StopMode) {
        // Leaving comes first, so that an actor that sees a signal also sees whether its queue has
        // closed.
        let queue = self.mailbox().queue();
        let signals = self.signals();
        if !is_network_thread() {
            queue.leave(self.consumer_id());
        } else if !queue.try_leave(self.consumer_id()) {
            // A priority function or a custom mailbox may hold the lock for any time.
            signals.set(Signal::Leave);
        }
        signals.set(Signal::Stop);
        if !matches!(mode, StopMode::Graceful(_)) {
            signals.set(Signal::NoGrace);
        }
        if mode.kills() {
            signals.set(Signal::Kill);
        }
        if mode == StopMode::Abort {
            signals.set(Signal::Abort);
        }
        signals.wake();
    }

    /// Leaves the queue, if `leave_and_signal` could not lock it and has set [`Signal::Leave`].
    fn finish_leaving(&self) {
        if self.signals().has(Signal::Leave) {
            self.mailbox().queue().leave(self.consumer_id());
        }
    }
}
