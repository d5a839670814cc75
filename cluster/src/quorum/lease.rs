//! A node's own reckoning of its lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use airside_core::internal::Lease;
use airside_remote::Platform;

use super::table::LeaseId;

/// It is counted from before the quorum was asked, and a tenth short. So it ends before the quorum
/// can end it, unless the two clocks run at rates that differ by more than that.
pub(super) struct NodeLease {
    pub(super) id: LeaseId,
    /// In nanoseconds of the platform's uptime. It is 0 once the lease is given up.
    ends: AtomicU64,
    platform: Arc<dyn Platform>,
}

impl NodeLease {
    pub(super) fn new(id: LeaseId, platform: Arc<dyn Platform>) -> Self {
        Self { id, ends: AtomicU64::new(0), platform }
    }

    /// The quorum has confirmed a lease of `length`, which was asked for at the uptime `asked`.
    pub(super) fn extend(&self, asked: Duration, length: Duration) {
        self.ends.store((asked + length * 9 / 10).as_nanos() as u64, Relaxed);
    }

    pub(super) fn give_up(&self) {
        self.ends.store(0, Relaxed);
    }

    pub(super) fn time_left(&self) -> Duration {
        Duration::from_nanos(self.ends.load(Relaxed)).saturating_sub(self.platform.uptime())
    }
}

impl Lease for NodeLease {
    fn is_valid(&self) -> bool {
        !self.time_left().is_zero()
    }
}
