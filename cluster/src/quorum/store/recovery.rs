//! Beginning a new quorum after most voters have lost their disks.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::error::{Flaw, StoreError};
use super::{Change, Contents, Store};
use crate::quorum::records::{Content, Identity, Stage};
use crate::quorum::register::Register;

/// More grants than the lost voters can have made without this one.
const LEAP: u64 = 1_000_000;

/// A store that is locked, and about to be replaced.
pub struct Recovery {
    store: Store,
    folder: PathBuf,
    /// How long the longest lease that the store knows of can still run.
    pub longest_lease: Duration,
    /// Every later fence exceeds this.
    pub fence: u64,
}

impl Recovery {
    /// Opens the store in `folder`, which may be empty.
    pub fn prepare(folder: &Path) -> Result<Self, StoreError> {
        let store = Store::open(folder)?;
        let register = store.read(latest_register);
        let millis = register.leases.values().map(|terms| terms.millis).max().unwrap_or_default();
        // The clock stands in for what is lost: no quorum makes a grant every microsecond.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
        let fence = now.max(register.table.last_fence + LEAP);
        let (folder, longest_lease) = (folder.to_owned(), Duration::from_millis(millis));
        Ok(Self { store, folder, longest_lease, fence })
    }

    /// Makes it the store of the first voter of a new quorum. No lease of the old may be running.
    pub fn finish(self) -> Result<(), StoreError> {
        let stage = Stage::Recovered { group: fastrand::u64(..), fence: self.fence };
        let written = self.store.write(Change::Begin(Identity { voter: fastrand::u64(..), stage }));
        written.map_err(|why| Flaw::Unusable(why.to_string()).at(&self.folder))
    }
}

/// With every record applied, committed or not.
fn latest_register(contents: &Contents) -> Register {
    let snapshot = contents.snapshot.clone().unwrap_or_default();
    let mut register = snapshot.register;
    for (index, record) in contents.log.range(snapshot.last.map_or(0, |it| it.index + 1)..) {
        if let Content::Commands(commands) = &record.content {
            commands.iter().for_each(|command| register.apply(*index, command.clone()));
        }
    }
    register
}
