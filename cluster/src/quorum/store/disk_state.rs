//! What a voter knows of its disk, from its own writes.

use std::time::Duration;

use tokio::time::Instant;

/// The outcome and the timing of the latest writes.
#[derive(Clone, Default)]
pub(in crate::quorum) struct DiskState {
    /// Why the latest write failed. While this is set, the store refuses every change.
    pub(in crate::quorum) failure: Option<String>,
    pub(super) is_closed: bool,
    pub(super) writing_since: Option<Instant>,
    pub(in crate::quorum) last_write: Option<FinishedWrite>,
}

/// When a write started, and how long it took.
#[derive(Clone, Copy)]
pub(in crate::quorum) struct FinishedWrite {
    pub(in crate::quorum) started_at: Instant,
    pub(in crate::quorum) took: Duration,
}

impl DiskState {
    pub(in crate::quorum) fn is_writing(&self) -> bool {
        self.writing_since.is_some()
    }

    /// How long the last write took, or the write in progress if that has already taken longer.
    pub(in crate::quorum) fn write_time(&self) -> Duration {
        let current = self.writing_since.map(|since| since.elapsed());
        current.max(self.last_write.map(|write| write.took)).unwrap_or_default()
    }
}
