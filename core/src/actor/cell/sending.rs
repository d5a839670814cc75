//! Sending a message to a local actor, and waking the actor.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use super::ActorCell;
use crate::dispatch::inline;
use crate::mailbox::{
    BACKLOG_CHECK_STEP, Backlog, MailboxCell, OwnOrSharedQueue, Signal, Signals, TakeOptions,
};
use crate::reference::{
    ActorHandle, Envelope, LoadWatcher, LocalActor, Recipient, RouteeStatus, SendProgress,
    SendResult,
};

/// An actor keeps small buffers between messages once it has handled this many messages. Most
/// actors that have handled fewer stay idle for good, and there may be millions of them.
const KEEP_BUFFERS_AFTER: u64 = 16;

impl<M: Send + 'static> MailboxCell<M> for ActorCell<M> {
    #[inline(always)]
    fn mailbox(&self) -> &OwnOrSharedQueue<M> {
        &self.mailbox
    }

    #[inline(always)]
    fn signals(&self) -> &Signals {
        &self.signals
    }

    #[inline(always)]
    fn consumer_id(&self) -> u64 {
        self.serial
    }

    #[inline(always)]
    fn take_options<'a>(&self, waker: &'a Waker) -> TakeOptions<'a> {
        TakeOptions {
            consumer: self.serial,
            waker,
            keeps_buffers: self.handled() >= KEEP_BUFFERS_AFTER,
            // Only actors on tokio have a watchdog. On another executor, a needless wake-up would be
            // a turn that users see.
            may_wake_early: self.dispatch.has_watchdog,
            lingers: false,
        }
    }

    #[inline(always)]
    fn record_batch(&self, len: usize) {
        self.set_in_flight(len, false);
    }

    #[inline(always)]
    fn dispatch_wake(&self, wake: impl FnOnce()) {
        if self.dispatch.inline { inline::run_inline(wake) } else { wake() }
    }
}

impl<M: Send + 'static> ActorCell<M> {
    #[cold]
    fn check_backlog(&self, queued: usize, newest: &Envelope<M>) {
        let body_bytes = newest.serialized_asks().map_or(0, |asks| asks.body_bytes);
        self.system.backlog_warnings.check(&Backlog {
            actor: &self.path,
            serial: self.serial,
            messages: queued + self.in_flight() / 2,
            message_bytes: size_of::<Envelope<M>>() + body_bytes,
        });
    }
}

impl<M: Send + 'static> Recipient<M> for ActorCell<M> {
    #[inline(never)]
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M> {
        let queued = self.queue().len();
        if queued > 0 && queued.is_multiple_of(BACKLOG_CHECK_STEP) {
            self.check_backlog(queued, &envelope);
        }
        self.push_and_wake(envelope)
    }

    fn tell_unwrapped(&self, message: M, ask: usize) -> SendResult<M> {
        let Some(permit) = self.push_permit() else {
            return self.tell(Envelope { ask, ..Envelope::new(message) });
        };
        self.fill_and_wake(permit, message, ask);
        Ok(())
    }

    fn send_unwrapped(&self, message: M, ask: usize) -> SendProgress<'_, M> {
        let Some(permit) = self.push_permit() else {
            return self.send(Envelope { ask, ..Envelope::new(message) });
        };
        self.fill_and_wake(permit, message, ask);
        SendProgress::Done(Ok(()))
    }

    #[inline(never)]
    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        let Err(rejected) = self.tell(envelope) else { return SendProgress::Done(Ok(())) };
        match rejected.retry() {
            Ok(envelope) => SendProgress::Waiting(Box::pin(async move {
                let wakeup = self.queue().push_when_room(envelope, self.serial).await?;
                self.wake_for_message(wakeup);
                Ok(())
            })),
            Err(rejected) => SendProgress::Done(Err(rejected)),
        }
    }

    fn actor_handle(&self) -> &dyn ActorHandle {
        self
    }

    fn load(&self) -> usize {
        // The counts are read in the order in which a message moves, so that no message is missed.
        let undecoded = self.read_cold(|cold| Some(cold.pending_inbound.as_ref()?.undecoded()));
        let queued = undecoded.unwrap_or_default() + self.queue().len();
        2 * queued + self.in_flight()
    }

    fn watch_load(&self, watcher: &Weak<dyn LoadWatcher>) -> bool {
        self.pending_inbound().watch_load(watcher);
        self.queue().try_watch_load(watcher)
    }
}

/// The cell is the waker of the actor's self events.
impl<M: Send + 'static> Wake for ActorCell<M> {
    fn wake(self: Arc<Self>) {
        self.signals.set(Signal::SelfEvent);
        self.signals.wake();
    }
}
