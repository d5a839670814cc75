//! Locks that ignore poisoning, and that loom can replace.
//!
//! A panic in an actor is an ordinary event, so it must not poison the system. Code under these
//! locks keeps its data valid at every point where it can unwind.

use std::sync::PoisonError;
#[cfg(airside_loom)]
use std::sync::TryLockError;

#[cfg(airside_loom)]
pub(crate) use loom::sync::{Mutex, MutexGuard, atomic};
#[cfg(not(airside_loom))]
pub(crate) use std::sync::{Mutex, MutexGuard, atomic};

// Loom cannot explore a loop that spins, so it gets a mutex in place of the spin lock.
#[cfg(airside_loom)]
pub(crate) use self::{Lock as SpinLock, MutexGuard as SpinGuard};
#[cfg(not(airside_loom))]
pub(crate) use crate::spin_lock::{SpinGuard, SpinLock};

/// A mutex that is never poisoned.
#[derive(Debug, Default)]
pub struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    /// Blocks the thread until it holds the lock.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns `None` if the lock is held.
    #[cfg(airside_loom)]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}
