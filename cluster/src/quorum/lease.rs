//! A node's own view of its lease, measured on its own clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use airside_core::internal::actors::Lease;
use airside_remote::Platform;

use super::table::LeaseId;

/// The lease that this node holds. The `LeaseClient` decides when it ends.
pub(super) struct NodeLease {
    pub(super) id: LeaseId,
    /// When the lease ends, in nanoseconds of the platform's uptime. It is 0 after `give_up`.
    ends_at: AtomicU64,
    platform: Arc<dyn Platform>,
}

impl NodeLease {
    pub(super) fn new(id: LeaseId, ends_at: Duration, platform: Arc<dyn Platform>) -> Self {
        Self { id, ends_at: AtomicU64::new(ends_at.as_nanos() as u64), platform }
    }

    pub(super) fn extend(&self, ends_at: Duration) {
        self.ends_at.store(ends_at.as_nanos() as u64, Relaxed);
    }

    pub(super) fn give_up(&self) {
        self.ends_at.store(0, Relaxed);
    }

    pub(super) fn is_valid(&self) -> bool {
        !self.time_left().is_zero()
    }

    fn time_left(&self) -> Duration {
        Duration::from_nanos(self.ends_at.load(Relaxed)).saturating_sub(self.platform.uptime())
    }
}

/// Permits one shard's entities to run while the node's lease is valid, until it is revoked.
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
