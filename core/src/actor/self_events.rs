//! Self events: the results of an actor's own timers, pipes and watches, and the failures that its
//! children escalate.
//!
//! The actor's own task polls them between messages. So a cancellation takes effect at once, and no
//! stale message can be on its way.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{AbortHandle, Abortable, BoxFuture};
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use super::timer_key::TimerKey;
use crate::actor_registry::Children;
use crate::error::Failure;
use crate::reference::ActorId;

/// The output of one of the futures in [`SelfEvents`].
enum SelfEvent<M> {
    Piped(M),
    Timer { key: Arc<dyn TimerKey>, due: Instant },
    Terminated { watch: WatchId, message: M },
    Escalated(String),
}

/// What a timer delivers when it fires.
pub(super) enum TimerMessage<M> {
    Once(M),
    Every { period: Duration, make: Box<dyn FnMut() -> M + Send> },
}

/// A timer that has not been cancelled, and whose message is still to come.
struct ActiveTimer<M> {
    abort: AbortHandle,
    message: TimerMessage<M>,
}

/// Identifies one call of `watch`. A later call for the same actor gets another number.
#[derive(Clone, Copy)]
struct WatchId {
    actor: ActorId,
    number: u64,
}

/// The current watch of one actor.
struct ActiveWatch {
    abort: AbortHandle,
    number: u64,
}

/// The message for a `Terminated`, which waits until the actor has handled the messages that were
/// queued before it.
struct PendingTerminated<M> {
    watch: WatchId,
    /// The message is due when `SelfEvents::mailbox_messages` reaches this count.
    due: u64,
    message: M,
}

/// The timers, pipes and watches of one instance of an actor.
pub(super) struct SelfEvents<M> {
    futures: FuturesUnordered<Abortable<BoxFuture<'static, SelfEvent<M>>>>,
    /// Sets `Signal::SelfEvent`, and wakes the actor.
    waker: Waker,
    timers: HashMap<Arc<dyn TimerKey>, ActiveTimer<M>>,
    watches: HashMap<ActorId, ActiveWatch>,
    last_watch_number: u64,
    pending_terminated: VecDeque<PendingTerminated<M>>,
    /// Counts the messages that the actor takes from its mailbox while a signal is set. A signal is
    /// always set while a `Terminated` is pending.
    mailbox_messages: u64,
    watches_escalations: bool,
    /// How many pipes have not delivered their result yet.
    pipes: usize,
}

impl<M: Send + 'static> SelfEvents<M> {
    pub(super) fn new(waker: Waker) -> Self {
        Self {
            futures: FuturesUnordered::new(),
            waker,
            timers: HashMap::new(),
            watches: HashMap::new(),
            last_watch_number: 0,
            pending_terminated: VecDeque::new(),
            mailbox_messages: 0,
            watches_escalations: false,
            pipes: 0,
        }
    }

    fn start(&mut self, event: impl Future<Output = SelfEvent<M>> + Send + 'static) -> AbortHandle {
        let (abort, registration) = AbortHandle::new_pair();
        self.futures.push(Abortable::new(Box::pin(event), registration));
        abort
    }

    pub(super) fn pipe(&mut self, result: impl Future<Output = M> + Send + 'static) {
        self.start(async { SelfEvent::Piped(result.await) });
        self.pipes += 1;
    }

    pub(super) fn pipes(&self) -> usize {
        self.pipes
    }

    /// Returns how many timers that fire only once have not fired yet.
    pub(super) fn one_shot_timers(&self) -> usize {
        self.timers.values().filter(|timer| matches!(timer.message, TimerMessage::Once(_))).count()
    }

    /// Starts a timer, and cancels any timer with the same `key`.
    pub(super) fn set_timer(
        &mut self,
        key: Arc<dyn TimerKey>,
        due: Instant,
        message: TimerMessage<M>,
    ) {
        let event_key = key.clone();
        let abort = self.start(async move {
            sleep_until(due).await;
            SelfEvent::Timer { key: event_key, due }
        });
        if let Some(replaced) = self.timers.insert(key, ActiveTimer { abort, message }) {
            replaced.abort.abort();
        }
    }

    /// Cancels the timer with `key`, and returns whether there was one.
    pub(super) fn cancel_timer(&mut self, key: &dyn TimerKey) -> bool {
        let Some(timer) = self.timers.remove(key) else { return false };
        timer.abort.abort();
        true
    }

    /// Replaces any watch of `actor`. `message` must resolve once that actor has terminated.
    pub(super) fn watch(
        &mut self,
        actor: ActorId,
        message: impl Future<Output = M> + Send + 'static,
    ) {
        self.unwatch(actor);
        self.last_watch_number += 1;
        let watch = WatchId { actor, number: self.last_watch_number };
        let abort =
            self.start(async move { SelfEvent::Terminated { watch, message: message.await } });
        self.watches.insert(actor, ActiveWatch { abort, number: watch.number });
    }

    /// Ends the watch of `actor`. A pending `Terminated` stays queued, and is dropped when it is
    /// due.
    pub(super) fn unwatch(&mut self, actor: ActorId) {
        if let Some(watch) = self.watches.remove(&actor) {
            watch.abort.abort();
        }
    }

    /// Makes a failure that one of `children` escalates end this instance.
    pub(super) fn watch_escalations(&mut self, children: &Arc<Children>) {
        if !self.watches_escalations {
            self.watches_escalations = true;
            let children = children.clone();
            self.start(async move { SelfEvent::Escalated(children.escalated().await) });
        }
    }

    pub(super) fn has_pending_terminated(&self) -> bool {
        !self.pending_terminated.is_empty()
    }

    pub(super) fn count_mailbox_message(&mut self) {
        self.mailbox_messages += 1;
    }

    /// Returns the message of the next self event that is ready, or a failure that a child has
    /// escalated. `queued` returns how many mailbox messages must come before a new `Terminated`.
    pub(super) fn next(&mut self, queued: impl Fn() -> usize) -> Result<Option<M>, Failure> {
        loop {
            if let Some(message) = self.next_due_terminated() {
                return Ok(Some(message));
            }
            let event = match self.futures.poll_next_unpin(&mut Context::from_waker(&self.waker)) {
                Poll::Pending | Poll::Ready(None) => return Ok(None),
                Poll::Ready(Some(Err(_cancelled))) => continue,
                Poll::Ready(Some(Ok(event))) => event,
            };
            match event {
                SelfEvent::Piped(message) => {
                    self.pipes -= 1;
                    return Ok(Some(message));
                }
                SelfEvent::Timer { key, due } => return Ok(self.fire_timer(key, due)),
                SelfEvent::Escalated(cause) => return Err(cause.into()),
                SelfEvent::Terminated { watch, message } => {
                    let due = self.mailbox_messages + queued() as u64;
                    self.pending_terminated.push_back(PendingTerminated { watch, due, message });
                }
            }
        }
    }

    /// Returns the next `Terminated` that is due. It skips those whose watch has ended or has been
    /// replaced.
    fn next_due_terminated(&mut self) -> Option<M> {
        while let Some(pending) =
            self.pending_terminated.pop_front_if(|pending| pending.due <= self.mailbox_messages)
        {
            let WatchId { actor, number } = pending.watch;
            if self.watches.get(&actor).is_some_and(|current| current.number == number) {
                self.watches.remove(&actor);
                return Some(pending.message);
            }
        }
        None
    }

    /// Returns the message of the timer with `key`, and starts the timer again if it is periodic.
    fn fire_timer(&mut self, key: Arc<dyn TimerKey>, due: Instant) -> Option<M> {
        match self.timers.remove(&key)?.message {
            TimerMessage::Once(message) => Some(message),
            TimerMessage::Every { period, mut make } => {
                // Missed ticks are skipped, and the later ticks keep their phase.
                let late = due.elapsed();
                let into_period =
                    Duration::from_nanos((late.as_nanos() % period.as_nanos()) as u64);
                let message = make();
                let next_due = due + late + (period - into_period);
                self.set_timer(key, next_due, TimerMessage::Every { period, make });
                Some(message)
            }
        }
    }
}
