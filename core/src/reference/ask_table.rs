//! The table of the asks whose callers, in this process, are waiting.
//!
//! An actor cannot see the `ReplyTo` inside a message. It has only the token in the envelope, and
//! looks the token up here. A counted reference in each envelope would do the same, but would cost
//! every ask two atomic additions. This table costs it one lock, which other threads seldom take.
//!
//! Entries are reused and never freed, so the table is as large as the most asks that were ever in
//! progress at once, at 32 bytes each.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::time::Instant;

use crate::sync::SpinLock;

/// The lowest bit of a token. Above it are the entry's index, and then a count of the entry's
/// uses. The token of an ask from another node is an address, so it never has this bit.
const WAITING: usize = 1;
const INDEX_BITS: u32 = if usize::BITS >= 64 { 31 } else { 23 };
const ONE_USE: usize = 1 << (INDEX_BITS + 1);

/// How many free entries a thread takes from the shared list, or returns to it, at once.
const BATCH: usize = 64;

/// Chunk `n` holds the entries whose indexes are from `2^n` up to `2^(n+1)`.
static CHUNKS: [OnceLock<Box<[Entry]>>; INDEX_BITS as usize] =
    [const { OnceLock::new() }; INDEX_BITS as usize];
static SHARED_FREE_LIST: Mutex<Vec<&Entry>> = Mutex::new(Vec::new());

thread_local! {
    static FREE_LIST: RefCell<FreeList> = const { RefCell::new(FreeList(Vec::new())) };
}

/// One place in the table. Only the [`WaitingAsk`] that holds it changes its values.
struct Entry {
    token: AtomicUsize,
    deadline: SpinLock<Option<Instant>>,
}

/// The free entries of one thread.
struct FreeList(Vec<&'static Entry>);

impl FreeList {
    #[inline]
    fn pop(&mut self) -> &'static Entry {
        self.0.pop().unwrap_or_else(|| self.refill_and_pop())
    }

    #[cold]
    fn refill_and_pop(&mut self) -> &'static Entry {
        let mut shared = shared_free_list();
        while shared.len() < BATCH {
            shared.extend(add_chunk());
        }
        let kept = shared.len() - BATCH;
        self.0.extend(shared.drain(kept..));
        self.0.pop().expect("a batch is not empty")
    }

    #[inline]
    fn push(&mut self, entry: &'static Entry) {
        self.0.push(entry);
        // Asks may keep beginning on one thread and ending on another.
        if self.0.len() >= 2 * BATCH {
            shared_free_list().extend(self.0.drain(..BATCH));
        }
    }
}

impl Drop for FreeList {
    fn drop(&mut self) {
        shared_free_list().append(&mut self.0);
    }
}

fn shared_free_list() -> MutexGuard<'static, Vec<&'static Entry>> {
    SHARED_FREE_LIST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Allocates the next chunk. The caller holds the lock of the shared free list.
fn add_chunk() -> &'static [Entry] {
    let number = CHUNKS.iter().position(|chunk| chunk.get().is_none());
    let number = number.expect("memory runs out before the indexes do");
    let entry =
        |index: usize| Entry { token: AtomicUsize::new(index << 1), deadline: SpinLock::new(None) };
    CHUNKS[number].get_or_init(|| (1 << number..2 << number).map(entry).collect())
}

/// Keeps an ask in the table until it is dropped.
pub(super) struct WaitingAsk(&'static Entry);

impl WaitingAsk {
    #[inline]
    pub(super) fn new(deadline: Instant) -> Self {
        // A thread that is ending may already have dropped its list.
        let entry = FREE_LIST.try_with(|free| free.borrow_mut().pop());
        let entry = entry.unwrap_or_else(|_| FreeList(Vec::new()).pop());
        *entry.deadline.lock() = Some(deadline);
        entry.token.store(entry.token.load(Ordering::Relaxed) | WAITING, Ordering::Release);
        Self(entry)
    }

    #[inline]
    pub(super) fn token(&self) -> usize {
        self.0.token.load(Ordering::Relaxed)
    }
}

impl Drop for WaitingAsk {
    #[inline]
    fn drop(&mut self) {
        let entry = self.0;
        entry.token.store((self.token() & !WAITING).wrapping_add(ONE_USE), Ordering::Release);
        if FREE_LIST.try_with(|free| free.borrow_mut().push(entry)).is_err() {
            shared_free_list().push(entry);
        }
    }
}

/// Returns the entry of the ask `token`, if its caller is in this process and is waiting.
fn find(token: usize) -> Option<&'static Entry> {
    let index = (token % ONE_USE) >> 1;
    let number = index.checked_ilog2()?;
    let entry = CHUNKS[number as usize].get()?.get(index - (1 << number))?;
    (token & WAITING != 0 && entry.token.load(Ordering::Acquire) == token).then_some(entry)
}

/// Returns whether the caller of the ask `token` is in this process and is waiting.
pub(super) fn is_waiting(token: usize) -> bool {
    find(token).is_some()
}

/// Returns the deadline of the ask `token`, if its caller is in this process and is waiting.
pub(super) fn deadline(token: usize) -> Option<Instant> {
    let deadline = *find(token)?.deadline.lock();
    // If the ask has ended meanwhile, the deadline may be that of the entry's next ask.
    deadline.filter(|_| is_waiting(token))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_token_is_found_only_while_its_own_ask_waits() {
        let now = Instant::now();
        let deadlines: Vec<_> = (0..1_000).map(|n| now + Duration::from_nanos(n)).collect();
        let asks: Vec<_> = deadlines.iter().map(|due| WaitingAsk::new(*due)).collect();
        let tokens: Vec<_> = asks.iter().map(WaitingAsk::token).collect();
        for (token, due) in tokens.iter().zip(&deadlines) {
            assert_eq!(deadline(*token), Some(*due));
        }
        std::thread::spawn(|| drop(asks)).join().unwrap();
        let _reused: Vec<_> = deadlines.iter().map(|due| WaitingAsk::new(*due)).collect();
        assert!(!tokens.into_iter().any(is_waiting));
        assert!(![0, 1, 8, usize::MAX].into_iter().any(is_waiting));
    }
}
