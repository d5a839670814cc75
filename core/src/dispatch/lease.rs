//! The right of some actors to run, which can end at any moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Something that runs out, such as a lease.
pub trait Lease: Send + Sync + 'static {
    /// Whether it still lasts. It is asked before each poll and each message.
    fn is_valid(&self) -> bool;
}

/// An actor under a warrant is aborted, with its children and pipes, in place of running any code
/// once the warrant no longer holds.
pub struct LeaseGuard {
    fence: u64,
    lease: Arc<dyn Lease>,
    is_revoked: AtomicBool,
}

impl LeaseGuard {
    /// One that lasts as long as `lease`, and that its actors know by the number `fence`.
    pub fn new(fence: u64, lease: Arc<dyn Lease>) -> Arc<Self> {
        Arc::new(Self { fence, lease, is_revoked: AtomicBool::new(false) })
    }

    /// Its number.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Whether its actors may run.
    pub fn is_valid(&self) -> bool {
        !self.is_revoked.load(Relaxed) && self.lease.is_valid()
    }

    pub(crate) fn revoke(&self) {
        self.is_revoked.store(true, Relaxed);
    }
}
