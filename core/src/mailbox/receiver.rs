//! The actor's side of the wake-up protocol: handle a message, go idle, or end.

use std::task::{Context, Poll, Waker};

use super::queue::TakeResult;
use super::{MailboxCell, MessageBatch, Signal};

/// What an actor does next. It fits in a register, which a `Result` with a `Failure` would not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NextStep {
    /// The actor handles the message at the front of its batch.
    Message,
    /// The actor's instance ends, because it was stopped or killed, or because it has failed.
    End,
}

/// What an actor found when it last looked at its queue.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum LastTake {
    /// The queue was empty, and the actor went idle.
    #[default]
    Nothing,
    /// The actor took the messages that had woken it.
    Messages,
    /// The actor took the only message, and was marked as idle at the same time.
    OnlyMessage,
    /// The actor took messages that had arrived while it was running, so it may linger next.
    MessagesWhileRunning,
    /// The queue was empty, and the actor began to linger.
    Linger,
}

/// The fields of a [`MailboxReceiver`] that the wake-up protocol uses.
///
/// They are borrowed from the receiver. A struct that owned them would add padding to every actor.
pub(crate) struct ReceiverParts<'a, M, C> {
    pub(crate) cell: &'a C,
    pub(crate) batch: &'a mut MessageBatch<M>,
    /// Only the protocol changes it.
    pub(crate) last_take: &'a mut LastTake,
}

/// The state with which an actor receives messages, as far as the wake-up protocol needs it.
///
/// The required methods are what the protocol asks of the actor. The provided methods are the
/// protocol, and must not be overridden.
pub(crate) trait MailboxReceiver<M: Send + 'static> {
    type Cell: MailboxCell<M>;

    fn parts(&mut self) -> ReceiverParts<'_, M, Self::Cell>;

    /// Looks for a self event, when [`Signal::SelfEvent`] is set. Returns `Message` after it has
    /// put a message at the front of the batch, `End` for a failure, and `None` if the mailbox is
    /// next. It leaves the signal set if it must be called again.
    fn poll_self_events(&mut self) -> Option<NextStep>;

    /// Records that the mailbox supplied the next step while a signal was set.
    fn record_mailbox_step(&mut self);

    /// Runs just before the actor goes idle or lingers.
    fn before_idle(&mut self);

    /// Returns whether the actor should linger, now that it has caught up with a sender.
    fn should_linger(&mut self) -> bool;

    /// Makes sure that `waker`, which is that of a lingering actor, is woken soon.
    fn begin_lingering(&mut self, waker: &Waker);

    /// Runs before an actor that has lingered looks at its queue again.
    fn end_lingering(&mut self);

    /// Decides what the actor does next. After `Pending`, the next message or signal wakes the
    /// task, provided that the task has awaited `Signals::attach_current_task`.
    ///
    /// The message stays in the batch. Returning it through `Poll` would copy it several times,
    /// which costs more than all the rest of this function.
    #[inline(always)]
    fn poll_receive(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        if self.parts().cell.signals().any() {
            self.poll_with_signals(cx)
        } else {
            self.poll_mailbox(cx)
        }
    }

    /// Looks for a message in the batch, and then in the queue.
    #[inline(always)]
    fn poll_mailbox(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        let ReceiverParts { cell, batch, last_take } = self.parts();
        if batch.len() > 0 {
            Poll::Ready(NextStep::Message)
        } else if *last_take == LastTake::OnlyMessage && cell.mailbox().queue().len() == 0 {
            // The last `take` has already marked the actor as idle, so the next sender wakes it.
            // That saves locking the queue a second time for each message.
            *last_take = LastTake::Nothing;
            self.before_idle();
            Poll::Pending
        } else {
            self.poll_queue(cx)
        }
    }

    /// Locks the queue, and either fills the batch or marks the actor as idle or lingering.
    #[inline(never)]
    fn poll_queue(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        let previous = *self.parts().last_take;
        if previous == LastTake::Linger {
            self.end_lingering();
        }
        let lingers = previous == LastTake::MessagesWhileRunning
            && self.parts().cell.mailbox().queue().len() == 0
            && self.should_linger();

        let ReceiverParts { cell, batch, last_take } = self.parts();
        let mut options = cell.take_options(cx.waker());
        options.may_wake_early &= matches!(previous, LastTake::Nothing | LastTake::Linger);
        options.lingers = lingers;
        *last_take = match cell.mailbox().queue().take(batch, options, |len| cell.record_batch(len))
        {
            TakeResult::Closed => return Poll::Ready(NextStep::End),
            TakeResult::Messages if previous == LastTake::Nothing => LastTake::Messages,
            // Lingering for a single message has gained nothing, so it is not repeated.
            TakeResult::Messages if previous == LastTake::Linger && batch.len() == 1 => {
                LastTake::Messages
            }
            TakeResult::Messages => LastTake::MessagesWhileRunning,
            TakeResult::OnlyMessage => LastTake::OnlyMessage,
            TakeResult::Linger => LastTake::Linger,
            TakeResult::Nothing => LastTake::Nothing,
        };
        if batch.len() > 0 {
            return Poll::Ready(NextStep::Message);
        }
        if *last_take == LastTake::Linger {
            self.begin_lingering(cx.waker());
        }
        self.before_idle();
        Poll::Pending
    }

    /// Serves a kill first, then the self events, and then the mailbox.
    #[inline(never)]
    fn poll_with_signals(&mut self, cx: &Context<'_>) -> Poll<NextStep> {
        let ReceiverParts { cell, last_take, .. } = self.parts();
        // The shortcut in `poll_mailbox` reads only the length, so it would miss a closed queue.
        *last_take = LastTake::Nothing;
        cell.finish_leaving();
        if cell.signals().has(Signal::Kill) {
            return Poll::Ready(NextStep::End);
        }

        let has_self_events = cell.signals().has(Signal::SelfEvent);
        if has_self_events && let Some(step) = self.poll_self_events() {
            let cell = self.parts().cell;
            if step == NextStep::Message && cell.mailbox().is_shared() {
                // This actor is about to be busy, so senders must wake another consumer.
                cell.mailbox().queue().unregister_idle(cell.consumer_id());
            }
            return Poll::Ready(step);
        }

        // An actor that stops leaves a shared queue to the other consumers. If the queue has
        // closed, all of them are stopping, so the actor helps to empty it.
        let cell = self.parts().cell;
        let is_leaving = cell.mailbox().is_shared() && cell.signals().has(Signal::Stop);
        if is_leaving && !cell.mailbox().queue().is_closed() {
            return Poll::Ready(NextStep::End);
        }

        let next = self.poll_mailbox(cx);
        if next.is_ready() {
            self.record_mailbox_step();
        } else if has_self_events && self.parts().cell.signals().has(Signal::SelfEvent) {
            // The actor skipped its self events to serve a shared mailbox, but another actor took
            // the message. So the actor must be polled again.
            cx.waker().wake_by_ref();
        }
        next
    }
}
