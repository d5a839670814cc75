//! Beginning a new quorum after most voters have lost their disks.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::error::{StoreError, StoreErrorKind};
use super::{StoreChange, StoreContents, VoterStore};
use crate::quorum::records::{BootstrapState, EntryPayload, VoterIdentity};
use crate::quorum::state_machine::StateMachine;

/// More grants than the lost voters can have made without this one.
const FENCE_MARGIN: u64 = 1_000_000;

/// A store that is locked, and about to be replaced.
pub struct Recovery {
    store: VoterStore,
    folder: PathBuf,
    /// How long the longest lease that the store knows of can still run.
    pub longest_lease: Duration,
    /// Every later fence exceeds this.
    pub fence: u64,
}

impl Recovery {
    /// Opens the store in `folder`, which may be empty.
    pub fn prepare(folder: &Path) -> Result<Self, StoreError> {
        let store = VoterStore::open(folder)?;
        let state_machine = store.read(latest_state);
        let millis =
            state_machine.leases.values().map(|terms| terms.millis).max().unwrap_or_default();
        // The clock stands in for what is lost: no quorum makes a grant every microsecond.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let fence = now.max(state_machine.table.last_fence + FENCE_MARGIN);
        let (folder, longest_lease) = (folder.to_owned(), Duration::from_millis(millis));
        Ok(Self { store, folder, longest_lease, fence })
    }

    /// Makes it the store of the first voter of a new quorum. No lease of the old may be running.
    pub fn finish(self) -> Result<(), StoreError> {
        let bootstrap = BootstrapState::Recovered { group: fastrand::u64(..), fence: self.fence };
        let written = self
            .store
            .write(StoreChange::Begin(VoterIdentity { voter: fastrand::u64(..), bootstrap }));
        written.map_err(|why| StoreErrorKind::Unusable(why.to_string()).at(&self.folder))
    }
}

/// With every record applied, committed or not.
fn latest_state(contents: &StoreContents) -> StateMachine {
    let snapshot = contents.snapshot.clone().unwrap_or_default();
    let mut state_machine = snapshot.state_machine;
    for (index, record) in contents.log.range(snapshot.last_applied.map_or(0, |it| it.index + 1)..)
    {
        if let EntryPayload::Commands(commands) = &record.payload {
            commands.iter().for_each(|command| state_machine.apply(*index, command.clone()));
        }
    }
    state_machine
}
