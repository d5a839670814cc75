//! What an actor has set in motion: timers, pipes, watches, and an ear for its children.
//!
//! The actor's own task polls them between messages. So cancelling one is immediate, and no stale
//! message can be on its way.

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

enum SelfEvent<M> {
    Piped(M),
    Timer(Arc<dyn TimerKey>, Instant),
    Terminated(WatchId, M),
    Escalated(String),
}

pub(super) enum TimerMessage<M> {
    Once(M),
    Every(Duration, Box<dyn FnMut() -> M + Send>),
}

/// One call of `watch`. A later one for the same actor has another number.
#[derive(Clone, Copy)]
struct WatchId {
    of: ActorId,
    number: u64,
}

/// A death notice, held back until the messages that were queued before it have been handled.
struct PendingTerminated<M> {
    watch: WatchId,
    due: u64,
    message: M,
}

pub(super) struct SelfEvents<M> {
    pending: FuturesUnordered<Abortable<BoxFuture<'static, SelfEvent<M>>>>,
    waker: Waker,
    timers: HashMap<Arc<dyn TimerKey>, (AbortHandle, TimerMessage<M>)>,
    watches: HashMap<ActorId, (AbortHandle, u64)>,
    watches_made: u64,
    pending_terminated: VecDeque<PendingTerminated<M>>,
    /// Messages taken from the mailbox while a notice was held back.
    served: u64,
    watches_escalations: bool,
}

impl<M: Send + 'static> SelfEvents<M> {
    pub(super) fn new(waker: Waker) -> Self {
        let (pending, timers, watches, watches_made, pending_terminated, served) =
            Default::default();
        Self {
            pending,
            waker,
            timers,
            watches,
            watches_made,
            pending_terminated,
            served,
            watches_escalations: false,
        }
    }

    fn start(&mut self, op: impl Future<Output = SelfEvent<M>> + Send + 'static) -> AbortHandle {
        let (handle, registration) = AbortHandle::new_pair();
        self.pending.push(Abortable::new(Box::pin(op), registration));
        handle
    }

    pub(super) fn pipe(&mut self, result: impl Future<Output = M> + Send + 'static) {
        self.start(async { SelfEvent::Piped(result.await) });
    }

    pub(super) fn set_timer(
        &mut self,
        key: Arc<dyn TimerKey>,
        due: Instant,
        timer: TimerMessage<M>,
    ) {
        let name = key.clone();
        let handle = self.start(async move {
            sleep_until(due).await;
            SelfEvent::Timer(name, due)
        });
        self.timers.insert(key, (handle, timer)).inspect(|(replaced, _)| replaced.abort());
    }

    pub(super) fn cancel_timer(&mut self, key: &dyn TimerKey) -> bool {
        self.timers.remove(key).inspect(|(handle, _)| handle.abort()).is_some()
    }

    pub(super) fn watch(&mut self, id: ActorId, notice: impl Future<Output = M> + Send + 'static) {
        self.unwatch(id);
        self.watches_made += 1;
        let watch = WatchId { of: id, number: self.watches_made };
        let handle = self.start(async move { SelfEvent::Terminated(watch, notice.await) });
        self.watches.insert(id, (handle, watch.number));
    }

    /// A held notice stays in line, and is dropped when its turn comes.
    pub(super) fn unwatch(&mut self, id: ActorId) {
        self.watches.remove(&id).inspect(|(handle, _)| handle.abort());
    }

    pub(super) fn watch_escalations(&mut self, children: &Arc<Children>) {
        if !std::mem::replace(&mut self.watches_escalations, true) {
            let children = children.clone();
            self.start(async move { SelfEvent::Escalated(children.escalated().await) });
        }
    }

    pub(super) fn has_pending_terminated(&self) -> bool {
        !self.pending_terminated.is_empty()
    }

    pub(super) fn count_served(&mut self) {
        self.served += 1;
    }

    /// The next message that an errand has produced. `queued` counts those in the mailbox.
    pub(super) fn next(&mut self, queued: impl Fn() -> usize) -> Result<Option<M>, Failure> {
        loop {
            while let Some(notice) =
                self.pending_terminated.pop_front_if(|it| it.due <= self.served)
            {
                let WatchId { of, number } = notice.watch;
                if self.watches.get(&of).is_some_and(|(_, current)| *current == number) {
                    self.watches.remove(&of);
                    return Ok(Some(notice.message));
                }
            }
            match self.pending.poll_next_unpin(&mut Context::from_waker(&self.waker)) {
                Poll::Pending | Poll::Ready(None) => return Ok(None),
                Poll::Ready(Some(Err(_cancelled))) => {}
                Poll::Ready(Some(Ok(SelfEvent::Piped(message)))) => return Ok(Some(message)),
                Poll::Ready(Some(Ok(SelfEvent::Timer(key, due)))) => return Ok(self.fire(key, due)),
                Poll::Ready(Some(Ok(SelfEvent::Escalated(cause)))) => return Err(cause.into()),
                Poll::Ready(Some(Ok(SelfEvent::Terminated(watch, message)))) => {
                    let due = self.served + queued() as u64;
                    self.pending_terminated.push_back(PendingTerminated { watch, due, message });
                }
            }
        }
    }

    fn fire(&mut self, key: Arc<dyn TimerKey>, due: Instant) -> Option<M> {
        match self.timers.remove(&key)?.1 {
            TimerMessage::Once(message) => Some(message),
            TimerMessage::Every(period, mut make) => {
                // Ticks that were missed are skipped, and the rest keep their phase.
                let late = due.elapsed();
                let into_period =
                    Duration::from_nanos((late.as_nanos() % period.as_nanos()) as u64);
                let message = make();
                self.set_timer(
                    key,
                    due + late + (period - into_period),
                    TimerMessage::Every(period, make),
                );
                Some(message)
            }
        }
    }
}
