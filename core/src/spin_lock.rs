//! A lock for state that threads hold for a few nanoseconds, millions of times a second.
//!
//! It differs from the standard mutex in two ways. Unlocking is a plain store, because no waiter is
//! ever woken; that halves the atomic operations of a send. And a thread that finds the lock held
//! stays away for a while, in which the other thread goes on with the data in its own cache.
//!
//! A waiter that has no luck yields, and then sleeps, so it costs little if the holder has lost its
//! core or runs slow user code. Like the standard mutex, the lock is not fair. It is never poisoned.

use std::hint::spin_loop;
use std::thread;
use std::time::Duration;

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as SpinGuard;

/// How many times a waiter spins before each of its first attempts.
const SPINS: [u32; 8] = [16, 32, 64, 64, 64, 64, 64, 64];
const YIELDS: usize = 8;
const SLEEP: Duration = Duration::from_micros(50);

#[derive(Default)]
pub(crate) struct SpinLock<T>(SpinMutex<T>);

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    /// Blocks the thread until it holds the lock.
    #[inline]
    pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_with_backoff())
    }

    /// Returns `None` if the lock is held.
    #[inline]
    pub(crate) fn try_lock(&self) -> Option<SpinGuard<'_, T>> {
        self.0.try_lock()
    }

    #[cold]
    fn lock_with_backoff(&self) -> SpinGuard<'_, T> {
        let mut attempt = 0;
        loop {
            match SPINS.get(attempt) {
                Some(&spins) => (0..spins).for_each(|_| spin_loop()),
                None if attempt < SPINS.len() + YIELDS => thread::yield_now(),
                None => thread::sleep(SLEEP),
            }
            if let Some(guard) = self.try_lock() {
                return guard;
            }
            attempt += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;

    #[test]
    fn waiters_get_a_lock_whose_holders_lose_their_core_or_panic() {
        let count = SpinLock::new(0);
        let add_and_panic = || {
            for step in 0..10_000 {
                let mut count = count.lock();
                let before = *count;
                if step % 1000 == 0 {
                    thread::sleep(4 * SLEEP);
                }
                *count = before + 1;
            }
            let _held = count.lock();
            panic!("the holder fails");
        };
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert!(catch_unwind(AssertUnwindSafe(add_and_panic)).is_err()));
            }
        });
        assert_eq!(*count.lock(), 80_000);
    }
}
