//! The queue of one actor, or of a team that shares it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::Waker;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, TryAcquireError};

use super::Mailbox;
use super::buffer::{MessageBatch, MessageBuffer};
use crate::error::{DeliveryError, ErrorKind};
use crate::reference::{Envelope, Rejected};
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::sync::{Lock, MutexGuard};

/// Whom a sender must wake, now that the lock is released.
pub(crate) enum Wakeup {
    Nobody,
    /// The actor that has the queue to itself, through its signals.
    Owner,
    Consumer(Waker),
}

pub(crate) type PushResult<M> = Result<Wakeup, Box<Rejected<M>>>;

pub(crate) struct MessageQueue<M> {
    state: Lock<QueueState<M>>,
    /// A copy of the number of messages in `state`, to be read without the lock.
    len: AtomicUsize,
    bound: Option<Box<CapacityLimit>>,
}

/// A permit is taken for each message, and returned when its handler starts.
struct CapacityLimit {
    room: Semaphore,
    timeout: Option<Duration>,
}

struct QueueState<M> {
    store: MessageBuffer<M>,
    /// The actor that has this queue to itself waits for a message.
    is_idle: bool,
    consumers: Option<Box<Consumers>>,
    closed: bool,
}

#[derive(Default)]
struct Consumers {
    /// Those who accept messages.
    members: BTreeSet<u64>,
    /// Those who may still take one: the members, and former ones that have not yet drained.
    draining: BTreeSet<u64>,
    idle: BTreeMap<u64, Waker>,
    teamwork: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum TakeResult {
    /// The batch now holds at least one message.
    Messages,
    /// The batch holds the only message, and the actor will be woken for the next. So while the
    /// queue's length is 0 it can go idle without locking again.
    Last,
    /// The actor will be woken when there is one.
    Nothing,
    /// There never will be one.
    Closed,
}

/// A locked queue that is sure to take one message. So that is written straight to its place.
pub(crate) struct PushPermit<'a, M> {
    state: MutexGuard<'a, QueueState<M>>,
    len: &'a AtomicUsize,
}

impl<M: 'static> PushPermit<'_, M> {
    #[inline(always)]
    pub(crate) fn fill(mut self, message: M, ask: usize) -> Wakeup {
        self.state.store.push(Envelope { message, ask, metadata: None });
        self.len.store(self.state.store.len(), Ordering::Release);
        if mem::take(&mut self.state.is_idle) { Wakeup::Owner } else { Wakeup::Nobody }
    }
}

impl Consumers {
    fn any_idle(&mut self) -> Option<Waker> {
        self.idle.pop_first().map(|(_, waker)| waker)
    }

    /// Whom to wake for a message that was addressed to `to`.
    fn idle_for(&mut self, to: u64) -> Option<Waker> {
        let is_for_anyone = self.teamwork || !self.members.contains(&to);
        self.idle.remove(&to).or_else(|| is_for_anyone.then(|| self.any_idle())?)
    }

    fn admit(&mut self, member: u64) {
        self.members.insert(member);
        self.draining.insert(member);
    }
}

impl<M: Send + 'static> MessageQueue<M> {
    pub(crate) fn new(order: Option<Box<dyn Mailbox>>) -> Self {
        let state = QueueState {
            store: MessageBuffer::new(order),
            is_idle: false,
            consumers: None,
            closed: false,
        };
        Self { state: Lock::new(state), len: AtomicUsize::new(0), bound: None }
    }

    pub(crate) fn bounded(self, capacity: usize, timeout: Option<Duration>) -> Self {
        Self {
            bound: Some(Box::new(CapacityLimit { room: Semaphore::new(capacity), timeout })),
            ..self
        }
    }

    /// Makes this the queue of a team whose first member is `member`.
    pub(crate) fn shared(self, member: u64, teamwork: bool) -> Self {
        let mut team = Consumers { teamwork, ..Consumers::default() };
        team.admit(member);
        self.state.lock().consumers = Some(Box::new(team));
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    /// Adds `envelope`, which was addressed to the member `to`, if there is room.
    #[inline]
    pub(crate) fn try_push(&self, envelope: Envelope<M>, to: u64) -> PushResult<M> {
        let kind = match self.bound.as_ref().map(|bound| bound.room.try_acquire()).transpose() {
            Ok(permit) => return self.push(envelope, to, permit),
            Err(TryAcquireError::NoPermits) => ErrorKind::Full,
            Err(TryAcquireError::Closed) => ErrorKind::Stopped,
        };
        Err(envelope.reject(DeliveryError::before_delivery(kind)))
    }

    /// The short way in, if the queue is open, unbounded and FIFO, and its buffer need not grow.
    /// It is not for a shared queue.
    #[inline(always)]
    pub(crate) fn push_permit(&self) -> Option<PushPermit<'_, M>> {
        let state = self.bound.is_none().then(|| self.state.lock())?;
        (!state.closed && state.store.has_spare_room())
            .then_some(PushPermit { state, len: &self.len })
    }

    /// Whether a send would have to wait.
    pub(crate) fn is_bounded(&self) -> bool {
        self.bound.is_some()
    }

    /// Adds `envelope` once there is room. A message from another node was accepted there, so it
    /// waits without a limit.
    pub(crate) async fn push_when_room(&self, envelope: Envelope<M>, to: u64) -> PushResult<M> {
        let Some(bound) = &self.bound else { return self.push(envelope, to, None) };
        let permit = match bound.timeout.filter(|_| !envelope.is_from_another_node()) {
            Some(patience) => tokio::time::timeout(patience, bound.room.acquire()).await,
            None => Ok(bound.room.acquire().await),
        };
        match permit {
            Ok(Ok(permit)) => self.push(envelope, to, Some(permit)),
            Ok(Err(_)) => Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped))),
            Err(_) => Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Full))),
        }
    }

    #[inline]
    fn push(
        &self,
        envelope: Envelope<M>,
        to: u64,
        permit: Option<SemaphorePermit<'_>>,
    ) -> PushResult<M> {
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            return Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped)));
        }
        state.store.push(envelope);
        permit.into_iter().for_each(SemaphorePermit::forget);
        self.len.store(state.store.len(), Ordering::Release);
        let was_idle = mem::take(&mut state.is_idle);
        Ok(match &mut state.consumers {
            Some(team) => team.idle_for(to).map_or(Wakeup::Nobody, Wakeup::Consumer),
            None if was_idle => Wakeup::Owner,
            None => Wakeup::Nobody,
        })
    }

    /// Returns the room of a message whose handler starts.
    #[inline]
    pub(crate) fn free_one(&self) {
        if let Some(bound) = &self.bound {
            bound.room.add_permits(1);
        }
    }

    /// Fills the empty `batch`: with the whole queue if it is FIFO and not shared, otherwise with
    /// one message. `count` is told the batch's size before the queue stops counting it.
    #[inline]
    pub(crate) fn take(
        &self,
        batch: &mut MessageBatch<M>,
        (member, waker): (u64, &Waker),
        (keeps_buffers, may_wake_early): (bool, bool),
        count: impl FnOnce(usize),
    ) -> TakeResult {
        let state = &mut *self.state.lock();
        if state.store.len() > 0 {
            state.store.fill(batch, state.consumers.is_none());
            count(batch.len());
            self.len.store(state.store.len(), Ordering::Release);
            match &mut state.consumers {
                Some(team) => drop(team.idle.remove(&member)),
                None if may_wake_early && keeps_buffers && state.store.is_spent_by(batch) => {
                    state.is_idle = true;
                    return TakeResult::Last;
                }
                None => {}
            }
            return TakeResult::Messages;
        }
        if state.closed {
            return TakeResult::Closed;
        }
        match &mut state.consumers {
            Some(team) => drop(team.idle.insert(member, waker.clone())),
            None => state.is_idle = true,
        }
        state.store.shrink(batch, keeps_buffers);
        TakeResult::Nothing
    }

    /// Takes `member` off a team's idle list, and passes on a wake-up that it may have absorbed.
    pub(crate) fn unregister_idle(&self, member: u64) {
        let mut state = self.state.lock();
        let waiting = state.store.len() > 0;
        let Some(team) = &mut state.consumers else { return };
        team.idle.remove(&member);
        let other = waiting.then(|| team.any_idle()).flatten();
        drop(state);
        other.into_iter().for_each(Waker::wake);
    }

    /// Adds a member to the team, unless the queue has closed.
    pub(crate) fn join(&self, member: u64) -> bool {
        let state = &mut *self.state.lock();
        state.consumers.as_mut().filter(|_| !state.closed).map(|team| team.admit(member)).is_some()
    }

    /// Closes the queue, unless other members of its team remain. The caller wakes the actor.
    pub(crate) fn leave(&self, member: u64) {
        let mut state = self.state.lock();
        if let Some(team) = &mut state.consumers {
            team.members.remove(&member);
            if !team.members.is_empty() {
                return;
            }
        }
        state.closed = true;
        drop(state);
        self.bound.iter().for_each(|bound| bound.room.close());
    }

    /// Whether `member` is the one of its team that the queue is counted for.
    pub(crate) fn is_first_consumer(&self, member: u64) -> bool {
        self.state
            .lock()
            .consumers
            .as_ref()
            .is_some_and(|team| team.members.first() == Some(&member))
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Called by a `member` that has left and will handle no more. The last gets what is left.
    pub(crate) fn drain(&self, member: u64) -> Vec<Envelope<M>> {
        let mut state = self.state.lock();
        if let Some(team) = &mut state.consumers {
            team.draining.remove(&member);
            if !team.draining.is_empty() {
                return Vec::new();
            }
        }
        self.len.store(0, Ordering::Release);
        state.store.drain()
    }
}
