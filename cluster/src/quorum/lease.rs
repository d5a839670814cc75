//! A node's own reckoning of its lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use airside_core::internal::actors::Lease;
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

    pub(super) fn is_valid(&self) -> bool {
        !self.time_left().is_zero()
    }

    pub(super) fn time_left(&self) -> Duration {
        Duration::from_nanos(self.ends.load(Relaxed)).saturating_sub(self.platform.uptime())
    }
}

/// The right of one shard's entities to run: the node's lease, unless it is revoked for this shard.
pub(crate) struct LeaseGuard {
    fence: u64,
    lease: Arc<NodeLease>,
    is_revoked: AtomicBool,
}

impl LeaseGuard {
    pub(super) fn new(fence: u64, lease: Arc<NodeLease>) -> Arc<Self> {
        Arc::new(Self { fence, lease, is_revoked: AtomicBool::new(false) })
    }

    pub(crate) fn revoke(&self) {
        self.is_revoked.store(true, Relaxed);
    }
}

impl Lease for LeaseGuard {
    fn is_valid(&self) -> bool {
        !self.is_revoked.load(Relaxed) && self.lease.is_valid()
    }

    fn fence(&self) -> u64 {
        self.fence
    }
}
