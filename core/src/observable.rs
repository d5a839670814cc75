//! A value that tasks can wait on.

use std::pin::pin;

use tokio::sync::Notify;

use crate::sync::Lock;

/// A shared value with waiters.
///
/// Unlike tokio's `watch`, which spreads its waiters at random, it wakes them in the order in
/// which they came. A seeded simulation depends on that.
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

    /// Looks at the value.
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.value.lock())
    }

    /// Changes the value, then wakes every waiter.
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.value.lock());
        self.changed.notify_waiters();
        result
    }

    /// Waits until `found` returns something.
    pub async fn until<R>(&self, mut found: impl FnMut(&T) -> Option<R>) -> R {
        wait_for(&self.changed, || self.read(&mut found)).await
    }
}

/// Calls `found` now and after each `notify_waiters`, until it returns something.
pub async fn wait_for<R>(changed: &Notify, mut found: impl FnMut() -> Option<R>) -> R {
    loop {
        // Made before the look, so that a change between the look and the wait is not missed.
        let notified = pin!(changed.notified());
        if let Some(result) = found() {
            return result;
        }
        notified.await;
    }
}
