//! The store's clock, by which all nodes set and fire reminders.

use std::time::Duration;

use airside_core::internal::util::Lock;
use tokio::time::Instant;

use crate::store::Millis;

/// Follows the store's clock between two readings of it.
#[derive(Default)]
pub(crate) struct StoreClock(Lock<Option<Reading>>);

/// The store's clock showed `time` at some moment from `asked_at` to `answered_at`.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) time: Millis,
    pub(super) asked_at: Instant,
    pub(super) answered_at: Instant,
}

impl Reading {
    fn earliest(&self) -> Millis {
        self.time + self.answered_at.elapsed().as_millis() as Millis
    }

    /// The store's clock and the elapsed time are both rounded down, by up to a millisecond each.
    fn latest(&self) -> Millis {
        self.time + self.asked_at.elapsed().as_micros().div_ceil(1000) as Millis + 1
    }
}

impl StoreClock {
    /// Uses `reading` from now on, unless it adds nothing: that is, unless its range of possible
    /// times contains the range of the current reading.
    pub(super) fn set(&self, reading: Reading) {
        let mut current = self.0.lock();
        let adds_nothing = current.is_some_and(|current| {
            reading.earliest() <= current.earliest() && current.latest() <= reading.latest()
        });
        if !adds_nothing {
            *current = Some(reading);
        }
    }

    /// Returns a time that the store's clock has reached. Reminders fire by this time.
    pub(crate) fn earliest(&self) -> Millis {
        self.0.lock().map_or(0, |reading| reading.earliest())
    }

    /// Returns a time that the store's clock has not passed. Reminders are set by this time, so none
    /// fires early.
    pub(crate) fn latest(&self) -> Millis {
        self.0.lock().map_or(0, |reading| reading.latest())
    }

    /// Returns how long it takes until `earliest` returns `time`.
    pub(super) fn until(&self, time: Millis) -> Duration {
        Duration::from_millis(time.saturating_sub(self.earliest()))
    }
}
