//! The message queue of one actor, or of several actors that share it.

use std::mem;
use std::sync::Weak;
use std::task::Waker;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, TryAcquireError};

use super::Mailbox;
use super::buffer::{MessageBatch, MessageBuffer};
use super::consumers::Consumers;
use crate::error::{DeliveryError, ErrorKind};
use crate::reference::{Envelope, LoadWatcher, LoadWatchers, Rejected};
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::sync::{SpinGuard, SpinLock};

/// The actor that a sender must wake after a push, once the queue's lock is released.
pub(crate) enum Wakeup {
    Nobody,
    /// The actor that owns the queue. The sender wakes it through its signals.
    Owner,
    /// One consumer of a shared queue.
    Consumer(Waker),
}

pub(crate) type PushResult<M> = Result<Wakeup, Box<Rejected<M>>>;

/// The messages that wait in a mailbox, and a record of which actors are idle.
pub(crate) struct MessageQueue<M> {
    state: SpinLock<QueueState<M>>,
    /// A copy of the number of messages in `state`, which can be read without the lock.
    len: AtomicUsize,
    limit: Option<Box<CapacityLimit>>,
}

/// The limit of a bounded queue. A queue that drops expired asks always has one, however large,
/// because a limit is what keeps senders off the fast path.
struct CapacityLimit {
    /// A sender takes one permit for each message. The permit returns when the handler starts.
    permits: Semaphore,
    /// How long a send waits for a permit. With `None`, it waits for as long as it takes.
    timeout: Option<Duration>,
    drops_expired_asks: bool,
}

/// The part of a queue that its lock guards.
struct QueueState<M> {
    buffer: MessageBuffer<M>,
    /// A shared queue does not use this field.
    owner: OwnerState,
    /// `Some` while the queue is shared or watched. Such a queue has no fast path.
    cold: Option<Box<QueueColdState>>,
    closed: bool,
}

/// The state that most queues do not have.
#[derive(Default)]
struct QueueColdState {
    /// `Some` if the queue is shared.
    consumers: Option<Consumers>,
    /// The watchers to wake when the next message arrives.
    load_watchers: LoadWatchers,
}

impl<M> QueueState<M> {
    #[inline]
    fn consumers(&mut self) -> Option<&mut Consumers> {
        self.cold.as_mut()?.consumers.as_mut()
    }

    #[inline]
    fn take_load_watchers(&mut self) -> Option<LoadWatchers> {
        let load_watchers = mem::take(&mut self.cold.as_mut()?.load_watchers);
        self.cold.take_if(|cold| cold.consumers.is_none());
        Some(load_watchers)
    }
}

/// Whether the next sender must wake the actor that owns a queue.
#[derive(Clone, Copy, PartialEq, Eq)]
enum OwnerState {
    /// The actor will look at the queue again without being woken.
    Running,
    /// The actor will look at the queue again soon. Only a tell on the fast path does not wake it.
    Lingering,
    Idle,
}

/// Who calls [`MessageQueue::take`], and how that actor wants to wait.
#[derive(Clone, Copy)]
pub(crate) struct TakeOptions<'a> {
    /// The actor's id among the consumers of a shared queue.
    pub(crate) consumer: u64,
    /// The waker that a shared queue stores if the actor goes idle.
    pub(crate) waker: &'a Waker,
    /// Whether the actor keeps small buffers while it is idle. Otherwise it frees all of them.
    pub(crate) keeps_buffers: bool,
    /// Whether a sender may wake the actor while the actor still handles its last message. This
    /// allows `TakeResult::OnlyMessage`.
    pub(crate) may_wake_early: bool,
    /// Whether the actor lingers if the queue is empty, in place of going idle.
    pub(crate) lingers: bool,
}

/// What [`MessageQueue::take`] found.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum TakeResult {
    /// The batch holds at least one message.
    Messages,
    /// The batch holds the only message, and the actor is already marked as idle. So while the
    /// queue's length is 0, the actor can go idle without locking the queue again.
    OnlyMessage,
    /// The queue is empty, and the actor is marked as idle.
    Nothing,
    /// The queue is empty, and the actor must look at it again without being woken.
    Linger,
    /// The queue is empty and closed, so no message will ever come.
    Closed,
}

/// A locked queue that is sure to accept one message.
///
/// The push cannot fail, so the sender can write the message straight into the buffer.
pub(crate) struct PushPermit<'a, M> {
    state: SpinGuard<'a, QueueState<M>>,
    len: &'a AtomicUsize,
}

impl<M: 'static> PushPermit<'_, M> {
    /// Adds `message`, and releases the queue's lock.
    #[inline(always)]
    pub(super) fn fill(mut self, message: M, ask: usize) -> Wakeup {
        self.state.buffer.push(Envelope { message, ask, metadata: None });
        self.len.store(self.state.buffer.len(), Ordering::Release);
        match self.state.owner {
            OwnerState::Running => Wakeup::Nobody,
            OwnerState::Lingering if ask == 0 => Wakeup::Nobody,
            OwnerState::Lingering | OwnerState::Idle => {
                self.state.owner = OwnerState::Running;
                Wakeup::Owner
            }
        }
    }
}

impl<M: Send + 'static> MessageQueue<M> {
    /// Creates an unbounded queue. It is FIFO unless `order` is given.
    pub(crate) fn new(order: Option<Box<dyn Mailbox>>) -> Self {
        let state = QueueState {
            buffer: MessageBuffer::new(order),
            owner: OwnerState::Running,
            cold: None,
            closed: false,
        };
        Self { state: SpinLock::new(state), len: AtomicUsize::new(0), limit: None }
    }

    pub(crate) fn bounded(self, capacity: usize, timeout: Option<Duration>) -> Self {
        let limit =
            CapacityLimit { permits: Semaphore::new(capacity), timeout, drops_expired_asks: false };
        Self { limit: Some(Box::new(limit)), ..self }
    }

    /// Makes this queue keep the deadlines of its asks, and its actor drop the asks that expire.
    pub(crate) fn dropping_expired_asks(self) -> Self {
        let mut queue =
            if self.is_bounded() { self } else { self.bounded(Semaphore::MAX_PERMITS, None) };
        if let Some(limit) = &mut queue.limit {
            limit.drops_expired_asks = true;
        }
        queue
    }

    #[inline]
    pub(crate) fn drops_expired_asks(&self) -> bool {
        self.limit.as_ref().is_some_and(|limit| limit.drops_expired_asks)
    }

    /// Turns this queue into a shared queue, with `first_consumer` as its only consumer.
    pub(crate) fn shared(self, first_consumer: u64, attempts_teamwork: bool) -> Self {
        let mut consumers = Consumers::new(attempts_teamwork);
        consumers.add(first_consumer);
        self.state.lock().cold.get_or_insert_default().consumers = Some(consumers);
        self
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    pub(crate) fn is_fifo(&self) -> bool {
        self.state.lock().buffer.is_fifo()
    }

    pub(crate) fn is_bounded(&self) -> bool {
        self.limit.is_some()
    }

    /// Adds `envelope` if there is room. Only a shared queue uses `addressee`, which is the
    /// consumer that the message was sent to.
    #[inline]
    pub(super) fn try_push(&self, mut envelope: Envelope<M>, addressee: u64) -> PushResult<M> {
        if self.drops_expired_asks() {
            envelope.keep_ask_deadline();
        }
        let permit = self.limit.as_ref().map(|limit| limit.permits.try_acquire());
        let kind = match permit.transpose() {
            Ok(permit) => return self.push(envelope, addressee, permit),
            Err(TryAcquireError::NoPermits) => ErrorKind::Full,
            Err(TryAcquireError::Closed) => ErrorKind::Stopped,
        };
        Err(envelope.reject(DeliveryError::before_delivery(kind)))
    }

    /// Locks the queue for the fast path, if the queue is open, unbounded and FIFO, is neither shared
    /// nor watched, and has a buffer that does not need to grow.
    #[inline(always)]
    pub(super) fn push_permit(&self) -> Option<PushPermit<'_, M>> {
        if self.limit.is_some() {
            return None;
        }
        let state = self.state.lock();
        if state.closed || state.cold.is_some() || !state.buffer.has_spare_capacity() {
            return None;
        }
        Some(PushPermit { state, len: &self.len })
    }

    /// Adds `envelope` once there is room. A message from another node waits without a timeout,
    /// because that node has already accepted it.
    pub(crate) async fn push_when_room(
        &self,
        envelope: Envelope<M>,
        addressee: u64,
    ) -> PushResult<M> {
        let Some(limit) = &self.limit else { return self.push(envelope, addressee, None) };
        let permit = match limit.timeout.filter(|_| !envelope.is_from_another_node()) {
            Some(timeout) => tokio::time::timeout(timeout, limit.permits.acquire()).await,
            None => Ok(limit.permits.acquire().await),
        };
        let kind = match permit {
            Ok(Ok(permit)) => return self.push(envelope, addressee, Some(permit)),
            Ok(Err(_closed)) => ErrorKind::Stopped,
            Err(_elapsed) => ErrorKind::Full,
        };
        Err(envelope.reject(DeliveryError::before_delivery(kind)))
    }

    #[inline]
    fn push(
        &self,
        envelope: Envelope<M>,
        addressee: u64,
        permit: Option<SemaphorePermit<'_>>,
    ) -> PushResult<M> {
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            return Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped)));
        }
        state.buffer.push(envelope);
        // The permit is kept only after the push, so that a panic in a user's mailbox returns it.
        if let Some(permit) = permit {
            permit.forget();
        }
        self.len.store(state.buffer.len(), Ordering::Release);
        let owner = mem::replace(&mut state.owner, OwnerState::Running);
        let wakeup = match state.consumers() {
            Some(consumers) => {
                consumers.take_idle_for(addressee).map_or(Wakeup::Nobody, Wakeup::Consumer)
            }
            None if owner == OwnerState::Running => Wakeup::Nobody,
            None => Wakeup::Owner,
        };
        Self::unlock_and_wake_load_watchers(state);
        Ok(wakeup)
    }

    /// Wakes `watcher` after the next push, unless the queue is locked. Returns whether it will.
    pub(crate) fn try_watch_load(&self, watcher: &Weak<dyn LoadWatcher>) -> bool {
        let Some(mut state) = self.state.try_lock() else { return false };
        state.cold.get_or_insert_default().load_watchers.add(watcher);
        true
    }

    /// Wakes the watchers, because the load has risen without a push.
    pub(crate) fn wake_load_watchers(&self) {
        Self::unlock_and_wake_load_watchers(self.state.lock());
    }

    #[inline]
    fn unlock_and_wake_load_watchers(mut state: SpinGuard<'_, QueueState<M>>) {
        let load_watchers = state.take_load_watchers();
        drop(state);
        if let Some(load_watchers) = load_watchers {
            load_watchers.wake();
        }
    }

    /// Makes room for one more message in a bounded queue. It is called when a handler starts.
    #[inline]
    pub(crate) fn release_permit(&self) {
        if let Some(limit) = &self.limit {
            limit.permits.add_permits(1);
        }
    }

    /// Fills the empty `batch`, or marks the actor as idle if there is no message.
    ///
    /// The batch gets the whole queue if the queue is FIFO and not shared, and otherwise one
    /// message. `record_batch` gets the batch's length before the queue's length goes down, so a
    /// reader of the actor's load misses no message.
    #[inline]
    pub(super) fn take(
        &self,
        batch: &mut MessageBatch<M>,
        options: TakeOptions<'_>,
        record_batch: impl FnOnce(usize),
    ) -> TakeResult {
        debug_assert_eq!(batch.len(), 0, "an actor finishes one batch before it takes the next");
        let TakeOptions { consumer, waker, keeps_buffers, may_wake_early, lingers } = options;
        let state = &mut *self.state.lock();
        if state.buffer.len() > 0 {
            let takes_all = state.consumers().is_none();
            state.buffer.fill(batch, takes_all);
            record_batch(batch.len());
            self.len.store(state.buffer.len(), Ordering::Release);
            state.owner = OwnerState::Running;
            if let Some(consumers) = state.consumers() {
                consumers.idle.remove(&consumer);
            } else if may_wake_early && keeps_buffers && state.buffer.can_skip_shrink(batch) {
                state.owner = OwnerState::Idle;
                return TakeResult::OnlyMessage;
            }
            return TakeResult::Messages;
        }
        if state.closed {
            return TakeResult::Closed;
        }
        if let Some(consumers) = state.consumers() {
            consumers.idle.insert(consumer, waker.clone());
        } else if lingers {
            state.owner = OwnerState::Lingering;
            return TakeResult::Linger;
        } else {
            state.owner = OwnerState::Idle;
        }
        state.buffer.shrink(batch, keeps_buffers);
        TakeResult::Nothing
    }

    /// Moves the messages in `batch` back to the front of the queue.
    pub(crate) fn put_back(&self, batch: &mut MessageBatch<M>) {
        let mut state = self.state.lock();
        state.buffer.put_back(batch);
        self.len.store(state.buffer.len(), Ordering::Release);
    }

    /// Takes the messages that are `chosen`, and returns them with the number that is left. The
    /// next sender wakes the queue's owner.
    pub(crate) fn remove_where(
        &self,
        chosen: impl FnMut(&Envelope<M>) -> bool,
    ) -> (Vec<Envelope<M>>, usize) {
        let mut state = self.state.lock();
        let removed = state.buffer.remove_where(chosen);
        let left = state.buffer.len();
        self.len.store(left, Ordering::Release);
        state.owner = OwnerState::Idle;
        drop(state);
        if let Some(limit) = &self.limit {
            limit.permits.add_permits(removed.len());
        }
        (removed, left)
    }

    /// Removes `consumer` from the idle list of a shared queue.
    ///
    /// A sender may already have woken `consumer` for a message that it will not take. So if a
    /// message waits, this wakes another idle consumer.
    pub(crate) fn unregister_idle(&self, consumer: u64) {
        let mut state = self.state.lock();
        let has_messages = state.buffer.len() > 0;
        let Some(consumers) = state.consumers() else { return };
        consumers.idle.remove(&consumer);
        let other = if has_messages { consumers.take_any_idle() } else { None };
        drop(state);
        if let Some(waker) = other {
            waker.wake();
        }
    }

    /// Adds `consumer` to a shared queue. Returns false if the queue has closed or is not shared.
    pub(super) fn join(&self, consumer: u64) -> bool {
        let state = &mut *self.state.lock();
        let is_open = !state.closed;
        match state.consumers() {
            Some(consumers) if is_open => {
                consumers.add(consumer);
                true
            }
            _ => false,
        }
    }

    /// Closes the queue, unless other consumers still accept messages. The caller must wake the
    /// actor.
    pub(super) fn leave(&self, consumer: u64) {
        self.leave_locked(self.state.lock(), consumer);
    }

    /// Does the same as `leave`, unless the queue is locked. Returns whether it did.
    pub(super) fn try_leave(&self, consumer: u64) -> bool {
        let Some(state) = self.state.try_lock() else { return false };
        self.leave_locked(state, consumer);
        true
    }

    fn leave_locked(&self, mut state: SpinGuard<'_, QueueState<M>>, consumer: u64) {
        if let Some(consumers) = state.consumers() {
            consumers.accepting.remove(&consumer);
            if !consumers.accepting.is_empty() {
                return;
            }
        }
        state.closed = true;
        drop(state);
        if let Some(limit) = &self.limit {
            limit.permits.close();
        }
    }

    /// Returns whether `consumer` has the lowest id among the consumers that accept messages.
    /// Metrics count a shared queue's messages only for that consumer.
    pub(crate) fn is_first_consumer(&self, consumer: u64) -> bool {
        let mut state = self.state.lock();
        let Some(consumers) = state.consumers() else { return false };
        consumers.accepting.first() == Some(&consumer)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().closed
    }

    /// Records that `consumer`, which has left, will handle no more messages. The last consumer to
    /// call this gets the messages that remain.
    pub(crate) fn drain(&self, consumer: u64) -> Vec<Envelope<M>> {
        let mut state = self.state.lock();
        if let Some(consumers) = state.consumers() {
            consumers.draining.remove(&consumer);
            if !consumers.draining.is_empty() {
                return Vec::new();
            }
        }
        debug_assert!(state.closed, "every consumer leaves before it drains");
        self.len.store(0, Ordering::Release);
        state.buffer.drain()
    }
}
