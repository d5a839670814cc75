//! Starts a new quorum after a majority of the voters have lost their disks.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::error::{StoreError, StoreErrorKind};
use super::{StoreChange, StoreContents, VoterStore};
use crate::quorum::records::{BootstrapState, EntryPayload, VoterIdentity};
use crate::quorum::state_machine::StateMachine;

/// This is more than the number of grants that the lost voters can have made without this voter.
const FENCE_MARGIN: u64 = 1_000_000;

/// A recovery in progress, which holds the lock of the store that it will replace.
pub struct Recovery {
    store: VoterStore,
    folder: PathBuf,
    /// The length of the longest lease in the store. No known lease can run for longer than this.
    pub longest_lease: Duration,
    /// Every fence of the new quorum exceeds this number.
    pub fence: u64,
}

impl Recovery {
    /// Opens the store in `folder`, which may be empty.
    pub fn prepare(folder: &Path) -> Result<Self, StoreError> {
        let store = VoterStore::open(folder)?;
        let state_machine = store.read(latest_state);
        let millis =
            state_machine.leases.values().map(|record| record.millis).max().unwrap_or_default();
        // The last fence may be lost. The clock in microseconds is a safe replacement, because a
        // quorum's fences start at the clock, and it makes less than one grant in a microsecond.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let fence = now.max(state_machine.table.last_fence.saturating_add(FENCE_MARGIN));
        let longest_lease = Duration::from_millis(millis);
        Ok(Self { store, folder: folder.to_owned(), longest_lease, fence })
    }

    /// Resets the store, so that its node starts as the first voter of a new quorum. Every lease of
    /// the old quorum must have run out before this is called.
    pub fn finish(self) -> Result<(), StoreError> {
        let bootstrap = BootstrapState::Recovered { group: fastrand::u64(..), fence: self.fence };
        let identity = VoterIdentity { voter: fastrand::u64(..), bootstrap };
        let written = self.store.write(StoreChange::Reset(identity));
        written.map_err(|error| StoreErrorKind::Unusable(error.to_string()).in_folder(&self.folder))
    }
}

/// The state machine after applying every stored log entry, whether it is committed or not.
fn latest_state(contents: &StoreContents) -> StateMachine {
    let snapshot = contents.snapshot.clone().unwrap_or_default();
    let mut state_machine = snapshot.state_machine;
    let first_unapplied = snapshot.last_applied.map_or(0, |log_id| log_id.index + 1);
    for (index, entry) in contents.log.range(first_unapplied..) {
        if let EntryPayload::Commands(commands) = &entry.payload {
            for command in commands {
                state_machine.apply(*index, command.clone());
            }
        }
    }
    state_machine
}
