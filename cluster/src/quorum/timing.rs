//! The quorum's intervals and time limits, which all scale with the length of a lease.

use std::time::Duration;

/// Derives the intervals and time limits from the configured lease.
///
/// When a leader dies, a host has at least 0.7 of a lease left. The election timeout and the random
/// delay after it take 0.23 of a lease. The four writes of an election take another 0.4, if each
/// lasts as long as `election_write`.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) lease: Duration,
}

impl Timing {
    /// How often a host renews its lease.
    pub(super) fn renew_interval(self) -> Duration {
        self.lease / 5
    }

    /// How often a leader calls each follower.
    pub(super) fn heartbeat(self) -> Duration {
        self.lease / 20
    }

    /// How often a leader checks its deadlines.
    pub(super) fn tick(self) -> Duration {
        self.lease / 50
    }

    /// How long a leader and its majority may go without hearing from each other.
    pub(super) fn election_timeout(self) -> Duration {
        self.lease / 5
    }

    /// The time limit of a call that needs no disk.
    pub(super) fn call_limit(self) -> Duration {
        self.lease / 2
    }

    /// A disk counts as slow if a write takes longer than this.
    pub(super) fn slow_write(self) -> Duration {
        self.lease / 20
    }

    /// If no write takes longer than this, an election ends before any lease runs out.
    pub(super) fn election_write(self) -> Duration {
        self.lease / 10
    }

    /// How often a slow disk is measured again.
    pub(super) fn probe_interval(self) -> Duration {
        2 * self.lease
    }
}
