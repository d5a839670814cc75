//! A value that tasks can wait on.

use std::pin::pin;

use tokio::sync::Notify;

use crate::sync::Lock;

/// A shared value whose changes tasks can wait for.
///
/// Waiters are woken in the order in which they began to wait, which a seeded simulation depends
/// on. Tokio's `watch` does not do that, because it spreads its waiters over lists at random.
///
/// The closures that the methods take run while the value is locked.
#[derive(Debug, Default)]
pub struct Observable<T> {
    value: Lock<T>,
    changed: Notify,
}

impl<T> Observable<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Self { value: Lock::new(value), changed: Notify::new() }
    }

    /// Calls `read` with the value.
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    /// Changes the value, then wakes every waiter.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.value.lock());
        self.changed.notify_waiters();
        result
    }

    /// Makes a change that no waiter looks for, and wakes nobody.
    pub fn modify<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        change(&mut self.value.lock())
    }

    /// Waits until `check` returns `Some` for the value.
    pub async fn until<R>(&self, mut check: impl FnMut(&T) -> Option<R>) -> R {
        wait_for(&self.changed, || self.read(&mut check)).await
    }
}

/// Calls `check` now and after each `notify_waiters`, until it returns `Some`.
pub async fn wait_for<R>(changed: &Notify, mut check: impl FnMut() -> Option<R>) -> R {
    loop {
        // Create the future before the check, so that a change right after the check is not missed.
        let notified = pin!(changed.notified());
        if let Some(result) = check() {
            return result;
        }
        notified.await;
    }
}
