//! The right of some actors to run, which can end at any moment.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Something that runs out, such as a lease.
pub trait Tenure: Send + Sync + 'static {
    /// Whether it still lasts. It is asked before each poll and each message.
    fn holds(&self) -> bool;
}

/// An actor under a warrant is aborted, with its children and pipes, in place of running any code
/// once the warrant no longer holds.
pub struct Warrant {
    fence: u64,
    tenure: Arc<dyn Tenure>,
    is_revoked: AtomicBool,
}

impl Warrant {
    /// One that lasts as long as `tenure`, and that its actors know by the number `fence`.
    pub fn new(fence: u64, tenure: Arc<dyn Tenure>) -> Arc<Self> {
        Arc::new(Self { fence, tenure, is_revoked: AtomicBool::new(false) })
    }

    /// Its number.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Whether its actors may run.
    pub fn holds(&self) -> bool {
        !self.is_revoked.load(Relaxed) && self.tenure.holds()
    }

    pub(crate) fn revoke(&self) {
        self.is_revoked.store(true, Relaxed);
    }
}
