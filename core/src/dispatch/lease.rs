//! The right of some actors to run, which can end at any moment.

use std::sync::Arc;

use super::DispatchContext;
use crate::sync::Lock;

/// The right of some actors to run. Once it is not valid, they are aborted with their children and
/// pipes, and none of their code is polled again.
pub trait Lease: Send + Sync + 'static {
    /// Returns whether the actors may run. It is called before each poll and each message.
    fn is_valid(&self) -> bool;

    /// Returns the fencing number that the actors get from `Context::fence`.
    fn fence(&self) -> u64;
}

/// Adds one lease to dispatch contexts. It keeps the last result, so that a million actors under
/// the same lease share one context.
pub(crate) struct LeasedContexts {
    lease: Arc<dyn Lease>,
    last: Lock<Option<CachedContext>>,
}

/// The argument and the result of the last call to `add_lease`.
struct CachedContext {
    without_lease: Arc<DispatchContext>,
    with_lease: Arc<DispatchContext>,
}

impl LeasedContexts {
    pub(crate) fn new(lease: Arc<dyn Lease>) -> Arc<Self> {
        Arc::new(Self { lease, last: Lock::new(None) })
    }

    pub(crate) fn add_lease(&self, context: Arc<DispatchContext>) -> Arc<DispatchContext> {
        let mut last = self.last.lock();
        if let Some(cached) = &*last
            && Arc::ptr_eq(&cached.without_lease, &context)
        {
            return cached.with_lease.clone();
        }
        let lease = Some(self.lease.clone());
        let with_lease = Arc::new(DispatchContext { lease, ..(*context).clone() });
        *last = Some(CachedContext { without_lease: context, with_lease: with_lease.clone() });
        with_lease
    }
}
