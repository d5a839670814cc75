//! The bounded buffer that all the subscribers of one topic share.
//!
//! A message is stored once, until each reader has taken it. A full buffer drops its oldest
//! messages, so a writer never waits, and a reader that had not taken them gets a gap.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{Context, Poll, Waker, ready};
use std::vec;

use airside_core::internal::trace::TraceParent;
use airside_core::internal::util::Lock;
use slab::Slab;
use tokio::sync::Notify;
use tokio::task::coop;

use super::gap::Gap;
use super::settings::TopicSettings;

/// The most bytes in one buffer while all of a node's buffers together are over their limit.
const REDUCED_SIZE: usize = 256 << 10;
/// An empty buffer keeps room for at most this many entries.
const IDLE_CAPACITY: usize = 16;

/// The limits and the counters that all of a node's buffers share.
pub(super) struct BufferBudget {
    max_messages: usize,
    max_bytes: usize,
    max_total_bytes: usize,
    pub(super) total_bytes: AtomicUsize,
    /// Is notified when a push has taken `total_bytes` over its limit.
    pub(super) exceeded: Notify,
    /// How many gaps readers have taken.
    pub(super) gaps: AtomicU64,
}

impl BufferBudget {
    pub(super) fn new(settings: &TopicSettings) -> Self {
        Self {
            max_messages: settings.buffer,
            max_bytes: settings.buffer_size,
            max_total_bytes: settings.total_buffer_size,
            total_bytes: AtomicUsize::new(0),
            exceeded: Notify::new(),
            gaps: AtomicU64::new(0),
        }
    }

    fn is_exceeded(&self) -> bool {
        self.total_bytes.load(Relaxed) > self.max_total_bytes
    }
}

/// A queue of messages and gaps, each of which goes to every [`Reader`].
pub(super) struct Buffer<T> {
    budget: Arc<BufferBudget>,
    state: Lock<BufferState<T>>,
}

struct BufferState<T> {
    entries: VecDeque<Entry<T>>,
    /// The position of the first entry. Positions count all the entries that were ever pushed.
    first: u64,
    messages: usize,
    bytes: usize,
    readers: usize,
    /// The wakers of the readers that wait at the end. Each push takes them all.
    waiting: Slab<Waker>,
    is_closed: bool,
}

/// Messages that were pushed together.
struct Batch<T> {
    messages: Vec<T>,
    trace: Option<Box<TraceParent>>,
}

struct Entry<T> {
    content: Result<Arc<Batch<T>>, Gap>,
    bytes: usize,
    /// How many readers have yet to take this entry.
    unread: usize,
}

impl<T> Entry<T> {
    fn messages(&self) -> usize {
        self.content.as_ref().map_or(1, |batch| batch.messages.len())
    }
}

/// What a change to a buffer leaves to do. Dropping it wakes readers and drops users' messages, and
/// both can run users' code, so it must be dropped while no lock is held.
#[must_use]
pub(super) struct Wakeups<T> {
    wakers: Slab<Waker>,
    removed: Vec<Entry<T>>,
}

impl<T> Default for Wakeups<T> {
    fn default() -> Self {
        Self { wakers: Slab::new(), removed: Vec::new() }
    }
}

impl<T> Drop for Wakeups<T> {
    fn drop(&mut self) {
        self.wakers.drain().for_each(Waker::wake);
    }
}

impl<T> BufferState<T> {
    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    /// Drops the oldest entries, until the rest are within `max_bytes` and the limit on messages. The
    /// newest always stays, so that a reader which keeps up gets a message of any size.
    fn shrink(&mut self, max_bytes: usize, budget: &BufferBudget, wakeups: &mut Wakeups<T>) {
        while self.entries.len() > 1
            && (self.messages > budget.max_messages || self.bytes > max_bytes)
        {
            wakeups.removed.extend(self.pop_front(budget));
        }
    }

    fn pop_front(&mut self, budget: &BufferBudget) -> Option<Entry<T>> {
        let entry = self.entries.pop_front()?;
        self.first += 1;
        self.messages -= entry.messages();
        self.bytes -= entry.bytes;
        budget.total_bytes.fetch_sub(entry.bytes, Relaxed);
        if self.entries.is_empty() && self.entries.capacity() > IDLE_CAPACITY {
            self.entries = VecDeque::new();
        }
        Some(entry)
    }
}

impl<T> Buffer<T> {
    pub(super) fn new(budget: Arc<BufferBudget>) -> Arc<Self> {
        let state = BufferState {
            entries: VecDeque::new(),
            first: 0,
            messages: 0,
            bytes: 0,
            readers: 0,
            waiting: Slab::new(),
            is_closed: false,
        };
        Arc::new(Self { budget, state: Lock::new(state) })
    }

    /// Adds messages whose encoded size is `encoded_size` in total. There must be at least one.
    pub(super) fn push(&self, batch: Vec<T>, encoded_size: usize) -> Wakeups<T> {
        self.push_traced(batch, encoded_size, None)
    }

    /// Does the same as `push`, for messages that may have been published in a trace.
    pub(super) fn push_traced(
        &self,
        messages: Vec<T>,
        encoded_size: usize,
        trace: Option<TraceParent>,
    ) -> Wakeups<T> {
        debug_assert!(!messages.is_empty());
        let trace_size = trace.as_ref().map_or(0, TraceParent::size);
        let bytes = encoded_size + messages.capacity() * size_of::<T>() + trace_size;
        self.push_entry(Ok(Arc::new(Batch { messages, trace: trace.map(Box::new) })), bytes)
    }

    pub(super) fn push_gap(&self, gap: Gap) -> Wakeups<T> {
        self.push_entry(Err(gap), 0)
    }

    fn push_entry(&self, content: Result<Arc<Batch<T>>, Gap>, bytes: usize) -> Wakeups<T> {
        let mut wakeups = Wakeups::default();
        let mut state = self.state.lock();
        let entry = Entry { content, bytes: bytes + size_of::<Entry<T>>(), unread: state.readers };
        // A gap adds nothing if the same gap is the last entry, and no reader has taken that yet.
        let repeats_unread_gap = state.entries.back().is_some_and(|last| {
            let is_same_gap = matches!((&last.content, &entry.content), (Err(a), Err(b)) if a == b);
            is_same_gap && last.unread == entry.unread
        });
        if state.readers == 0 || state.is_closed || repeats_unread_gap {
            wakeups.removed.push(entry);
            return wakeups;
        }
        state.messages += entry.messages();
        state.bytes += entry.bytes;
        self.budget.total_bytes.fetch_add(entry.bytes, Relaxed);
        state.entries.push_back(entry);
        if self.budget.is_exceeded() {
            self.budget.exceeded.notify_one();
            state.shrink(REDUCED_SIZE, &self.budget, &mut wakeups);
        }
        state.shrink(self.budget.max_bytes, &self.budget, &mut wakeups);
        wakeups.wakers = std::mem::take(&mut state.waiting);
        wakeups
    }

    /// Shrinks the buffer to the size that it may have while the node's total is exceeded.
    pub(super) fn trim(&self) -> Wakeups<T> {
        let mut wakeups = Wakeups::default();
        self.state.lock().shrink(REDUCED_SIZE, &self.budget, &mut wakeups);
        wakeups
    }

    /// Makes each reader end after the entries that are in the buffer now.
    pub(super) fn close(&self) -> Wakeups<T> {
        let mut state = self.state.lock();
        state.is_closed = true;
        Wakeups { wakers: std::mem::take(&mut state.waiting), removed: Vec::new() }
    }

    /// Returns a reader of everything that is pushed from now on.
    pub(super) fn reader(self: &Arc<Self>) -> Reader<T> {
        let mut state = self.state.lock();
        state.readers += 1;
        Reader {
            buffer: self.clone(),
            next: state.end(),
            batch: None,
            waker_key: None,
            first_gap: None,
        }
    }
}

/// One subscriber's position in a [`Buffer`].
pub(super) struct Reader<T> {
    buffer: Arc<Buffer<T>>,
    /// The position of the next entry.
    next: u64,
    /// The messages of the previous entry, if some are left.
    batch: Option<TakenBatch<T>>,
    /// This reader's key in `waiting`. It is valid while `next` is the end of an open buffer.
    waker_key: Option<usize>,
    /// A gap for this reader alone, which comes before the next entry.
    first_gap: Option<Gap>,
}

impl<T> Reader<T> {
    /// Passes over everything that is in the buffer now.
    pub(super) fn skip_to_end(&mut self) {
        drop(self.release(false));
    }

    /// Makes `gap` the first thing that this reader takes.
    pub(super) fn begin_with(&mut self, gap: Gap) {
        self.first_gap = Some(gap);
    }

    /// Counts every entry as taken by this reader, and stops waiting. If `is_leaving`, the buffer
    /// also stops counting this reader. The result is for the caller to drop after the unlock.
    fn release(&mut self, is_leaving: bool) -> (Wakeups<T>, Option<Waker>) {
        let mut wakeups = Wakeups::default();
        let mut state = self.buffer.state.lock();
        let is_waiting = self.next == state.end() && !state.is_closed;
        let waker = match self.waker_key.take() {
            Some(key) if is_waiting => Some(state.waiting.remove(key)),
            _ => None,
        };
        let start = self.next.saturating_sub(state.first) as usize;
        for entry in state.entries.range_mut(start..) {
            entry.unread -= 1;
        }
        while state.entries.front().is_some_and(|entry| entry.unread == 0) {
            wakeups.removed.extend(state.pop_front(&self.buffer.budget));
        }
        self.next = state.end();
        if is_leaving {
            state.readers -= 1;
        }
        (wakeups, waker)
    }

    fn poll_entry(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Arc<Batch<T>>, Gap>>> {
        if let Some(gap) = self.first_gap.take() {
            return Poll::Ready(Some(Err(gap)));
        }
        let mut state = self.buffer.state.lock();
        if self.next == state.end() {
            if state.is_closed {
                return Poll::Ready(None);
            }
            match self.waker_key {
                Some(key) => state.waiting[key].clone_from(cx.waker()),
                None => self.waker_key = Some(state.waiting.insert(cx.waker().clone())),
            }
            return Poll::Pending;
        }
        self.waker_key = None;
        if self.next < state.first {
            self.next = state.first;
            return Poll::Ready(Some(Err(Gap::Lagged)));
        }
        let index = (self.next - state.first) as usize;
        self.next += 1;
        let entry = &mut state.entries[index];
        entry.unread -= 1;
        let content = entry.content.clone();
        // Readers take entries in order, so the last reader of an entry finds it at the front.
        if entry.unread == 0 {
            debug_assert_eq!(index, 0);
            state.pop_front(&self.buffer.budget);
        }
        Poll::Ready(Some(content))
    }
}

/// The messages of one entry that a reader has yet to return.
enum TakenBatch<T> {
    /// Other readers have the batch too, so each message is cloned.
    Shared {
        batch: Arc<Batch<T>>,
        next: usize,
    },
    Owned(Box<vec::IntoIter<T>>),
}

impl<T: Clone> TakenBatch<T> {
    fn new(batch: Arc<Batch<T>>) -> Self {
        match Arc::try_unwrap(batch) {
            Ok(batch) => Self::Owned(Box::new(batch.messages.into_iter())),
            Err(batch) => Self::Shared { batch, next: 0 },
        }
    }

    /// Returns the next message, and whether it is the last.
    #[inline]
    fn take(&mut self) -> (T, bool) {
        match self {
            Self::Shared { batch, next } => {
                *next += 1;
                (batch.messages[*next - 1].clone(), *next == batch.messages.len())
            }
            Self::Owned(messages) => {
                (messages.next().expect("an empty batch is not kept"), messages.len() == 0)
            }
        }
    }
}

impl<T: Clone> Reader<T> {
    /// Returns the next message or gap, or `None` at the end of a closed buffer.
    #[inline]
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<T, Gap>>> {
        self.poll_traced(cx, |_| {})
    }

    /// Does the same as `poll_next`, and calls `on_trace` if the message was published in a trace.
    #[inline]
    pub(super) fn poll_traced(
        &mut self,
        cx: &mut Context<'_>,
        on_trace: impl FnOnce(&TraceParent),
    ) -> Poll<Option<Result<T, Gap>>> {
        let batch = match &mut self.batch {
            Some(batch) => batch,
            None => {
                // A reader that always finds messages must still let other tasks run.
                let task_budget = ready!(coop::poll_proceed(cx));
                let content = ready!(self.poll_entry(cx));
                task_budget.made_progress();
                match content {
                    Some(Ok(batch)) => {
                        if let Some(trace) = &batch.trace {
                            on_trace(trace);
                        }
                        self.batch.insert(TakenBatch::new(batch))
                    }
                    Some(Err(gap)) => {
                        self.buffer.budget.gaps.fetch_add(1, Relaxed);
                        return Poll::Ready(Some(Err(gap)));
                    }
                    None => return Poll::Ready(None),
                }
            }
        };
        let (message, is_last) = batch.take();
        if is_last {
            self.batch = None;
        }
        Poll::Ready(Some(Ok(message)))
    }
}

impl<T> Drop for Reader<T> {
    fn drop(&mut self) {
        drop(self.release(true));
    }
}
