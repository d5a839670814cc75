//! Calls to the store, with a time limit, and the store's health.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::util::{Lock, LogThrottle};
use tokio::time::{Instant, timeout};

use super::clock::{Reading, StoreClock};
use crate::store::{Batch, CommitOutcome, Store, StoreError, StoreFuture};

/// The pause after a call has failed.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);
const WARNING_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct StoreClient {
    store: Arc<dyn Store>,
    call_timeout: Duration,
    pub(crate) clock: StoreClock,
    /// The error of the last call that has ended.
    last_error: Lock<Option<StoreError>>,
    /// The error of the last commit, and when it came. A full or read-only store still answers reads.
    commit_error: Lock<Option<(StoreError, Instant)>>,
    warnings: LogThrottle,
}

impl StoreClient {
    pub(super) fn new(store: Arc<dyn Store>, call_timeout: Duration) -> Self {
        let warnings = LogThrottle::new(1, WARNING_PERIOD);
        Self {
            store,
            call_timeout,
            clock: StoreClock::default(),
            last_error: Lock::default(),
            commit_error: Lock::default(),
            warnings,
        }
    }

    /// Makes one call. If it fails, it may still take effect.
    pub(crate) async fn call<'a, T>(
        &'a self,
        call: impl FnOnce(&'a dyn Store) -> StoreFuture<'a, T>,
    ) -> Result<T, StoreError> {
        let limit = self.call_timeout;
        let result = timeout(limit, call(&*self.store)).await;
        let result = result.unwrap_or_else(|_| {
            Err(StoreError::Unreachable(format!("no answer within {limit:?}")))
        });
        if let Err(error) = &result
            && let Some(suppressed) = self.warnings.admit()
        {
            tracing::warn!(suppressed, "durable entities have to wait, because {error}");
        }
        *self.last_error.lock() = result.as_ref().err().cloned();
        result
    }

    pub(super) async fn commit(&self, batch: Arc<Batch>) -> Result<Vec<CommitOutcome>, StoreError> {
        let result = self.call(|store| store.commit(batch)).await;
        *self.commit_error.lock() =
            result.as_ref().err().map(|error| (error.clone(), Instant::now()));
        result
    }

    pub(crate) fn last_error(&self) -> Option<StoreError> {
        // Without further commits, nothing would show that the store takes them again.
        let commit_error = self.commit_error.lock().clone();
        let recent = commit_error.filter(|(_, when)| when.elapsed() < WARNING_PERIOD);
        self.last_error.lock().clone().or(recent.map(|(error, _)| error))
    }

    pub(super) async fn read_clock(&self) -> Result<(), StoreError> {
        let asked_at = Instant::now();
        let time = self.call(|store| store.now()).await?;
        self.clock.set(Reading { time, asked_at, answered_at: Instant::now() });
        Ok(())
    }
}
