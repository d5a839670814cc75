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
use crate::error::Failure;
use crate::reference::{ActorId, Family};

enum Outcome<M> {
    Piped(M),
    Timer(Arc<dyn TimerKey>, Instant),
    Notice(Watch, M),
    Escalated(String),
}

pub(super) enum Timer<M> {
    Once(M),
    Every(Duration, Box<dyn FnMut() -> M + Send>),
}

/// One call of `watch`. A later one for the same actor has another number.
#[derive(Clone, Copy)]
struct Watch {
    of: ActorId,
    number: u64,
}

/// A death notice, held back until the messages that were queued before it have been handled.
struct Notice<M> {
    watch: Watch,
    due: u64,
    message: M,
}

pub(super) struct Errands<M> {
    pending: FuturesUnordered<Abortable<BoxFuture<'static, Outcome<M>>>>,
    waker: Waker,
    timers: HashMap<Arc<dyn TimerKey>, (AbortHandle, Timer<M>)>,
    watches: HashMap<ActorId, (AbortHandle, u64)>,
    watches_made: u64,
    notices: VecDeque<Notice<M>>,
    /// Messages taken from the mailbox while a notice was held back.
    served: u64,
    hears_children: bool,
}

impl<M: Send + 'static> Errands<M> {
    pub(super) fn new(waker: Waker) -> Self {
        let (pending, timers, watches, watches_made, notices, served) = Default::default();
        Self {
            pending,
            waker,
            timers,
            watches,
            watches_made,
            notices,
            served,
            hears_children: false,
        }
    }

    fn start(&mut self, errand: impl Future<Output = Outcome<M>> + Send + 'static) -> AbortHandle {
        let (handle, registration) = AbortHandle::new_pair();
        self.pending.push(Abortable::new(Box::pin(errand), registration));
        handle
    }

    pub(super) fn pipe(&mut self, result: impl Future<Output = M> + Send + 'static) {
        self.start(async { Outcome::Piped(result.await) });
    }

    pub(super) fn set_timer(&mut self, key: Arc<dyn TimerKey>, due: Instant, timer: Timer<M>) {
        let name = key.clone();
        let handle = self.start(async move {
            sleep_until(due).await;
            Outcome::Timer(name, due)
        });
        self.timers.insert(key, (handle, timer)).inspect(|(replaced, _)| replaced.abort());
    }

    pub(super) fn cancel_timer(&mut self, key: &dyn TimerKey) -> bool {
        self.timers.remove(key).inspect(|(handle, _)| handle.abort()).is_some()
    }

    pub(super) fn watch(&mut self, id: ActorId, notice: impl Future<Output = M> + Send + 'static) {
        self.unwatch(id);
        self.watches_made += 1;
        let watch = Watch { of: id, number: self.watches_made };
        let handle = self.start(async move { Outcome::Notice(watch, notice.await) });
        self.watches.insert(id, (handle, watch.number));
    }

    /// A held notice stays in line, and is dropped when its turn comes.
    pub(super) fn unwatch(&mut self, id: ActorId) {
        self.watches.remove(&id).inspect(|(handle, _)| handle.abort());
    }

    pub(super) fn hear_children(&mut self, family: &Arc<Family>) {
        if !std::mem::replace(&mut self.hears_children, true) {
            let family = family.clone();
            self.start(async move { Outcome::Escalated(family.escalated().await) });
        }
    }

    pub(super) fn holds_notices(&self) -> bool {
        !self.notices.is_empty()
    }

    pub(super) fn count_served(&mut self) {
        self.served += 1;
    }

    /// The next message that an errand has produced. `queued` counts those in the mailbox.
    pub(super) fn next(&mut self, queued: impl Fn() -> usize) -> Result<Option<M>, Failure> {
        loop {
            while let Some(notice) = self.notices.pop_front_if(|it| it.due <= self.served) {
                let Watch { of, number } = notice.watch;
                if self.watches.get(&of).is_some_and(|(_, current)| *current == number) {
                    self.watches.remove(&of);
                    return Ok(Some(notice.message));
                }
            }
            match self.pending.poll_next_unpin(&mut Context::from_waker(&self.waker)) {
                Poll::Pending | Poll::Ready(None) => return Ok(None),
                Poll::Ready(Some(Err(_cancelled))) => {}
                Poll::Ready(Some(Ok(Outcome::Piped(message)))) => return Ok(Some(message)),
                Poll::Ready(Some(Ok(Outcome::Timer(key, due)))) => return Ok(self.fire(key, due)),
                Poll::Ready(Some(Ok(Outcome::Escalated(cause)))) => return Err(cause.into()),
                Poll::Ready(Some(Ok(Outcome::Notice(watch, message)))) => {
                    let due = self.served + queued() as u64;
                    self.notices.push_back(Notice { watch, due, message });
                }
            }
        }
    }

    fn fire(&mut self, key: Arc<dyn TimerKey>, due: Instant) -> Option<M> {
        match self.timers.remove(&key)?.1 {
            Timer::Once(message) => Some(message),
            Timer::Every(period, mut make) => {
                // Ticks that were missed are skipped, and the rest keep their phase.
                let late = due.elapsed();
                let into_period =
                    Duration::from_nanos((late.as_nanos() % period.as_nanos()) as u64);
                let message = make();
                self.set_timer(
                    key,
                    due + late + (period - into_period),
                    Timer::Every(period, make),
                );
                Some(message)
            }
        }
    }
}
