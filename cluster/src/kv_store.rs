//! The key-value store that holds a voter's data: a file, or memory in a simulation.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::Failure;
use airside_core::internal::util::Observable;
use tokio::time::{Instant, timeout};

pub(crate) type Rows = BTreeMap<String, Vec<u8>>;
/// The new value for each key. A value of `None` removes the row.
pub(crate) type Edits = BTreeMap<String, Option<Vec<u8>>>;

/// A durable map from keys to bytes.
pub trait KvStore: Send {
    /// Returns this store if it is a simulated disk. Only such a store can be passed to
    /// `Cluster::join`.
    fn as_simulated(&self) -> Option<MemoryKvStore> {
        None
    }

    /// Makes all of `edits` durable, or none. After a failure it is unknown which, and the store
    /// must be reopened.
    fn write(&mut self, edits: Edits) -> Result<(), Failure>;

    /// Opens the store again after a failure, and durably replaces all of its rows with `rows`.
    fn reopen(&mut self, rows: Rows) -> Result<(), Failure>;
}

/// A simulated node's disk. Clones share their state.
#[derive(Clone, Default)]
pub struct MemoryKvStore(Arc<Observable<SimulatedDisk>>);

struct SimulatedDisk {
    rows: Rows,
    sync_time: Duration,
    is_failing: bool,
    writes: u64,
}

impl Default for SimulatedDisk {
    fn default() -> Self {
        Self {
            rows: Rows::new(),
            sync_time: Duration::from_millis(1),
            is_failing: false,
            writes: 0,
        }
    }
}

impl MemoryKvStore {
    /// Sets how long a sync takes, including a sync that is in progress.
    pub fn set_sync_time(&self, sync_time: Duration) {
        self.0.update(|disk| disk.sync_time = sync_time);
    }

    /// Sets whether writes fail.
    pub fn set_failing(&self, is_failing: bool) {
        self.0.update(|disk| disk.is_failing = is_failing);
    }

    /// The number of writes so far, including those that failed.
    pub fn writes(&self) -> u64 {
        self.0.read(|disk| disk.writes)
    }

    #[cfg_attr(not(feature = "entities"), expect(dead_code))]
    pub(crate) fn rows(&self) -> Rows {
        self.0.read(|disk| disk.rows.clone())
    }

    /// Waits for as long as one sync takes.
    #[cfg_attr(not(feature = "entities"), expect(dead_code))]
    pub(crate) async fn sync(&self) {
        let started_at = Instant::now();
        loop {
            let sync_time = self.0.read(|disk| disk.sync_time);
            let changed = self.0.until(|disk| (disk.sync_time != sync_time).then_some(()));
            if timeout(sync_time.saturating_sub(started_at.elapsed()), changed).await.is_err() {
                return;
            }
        }
    }

    fn change_rows(&self, change: impl FnOnce(&mut Rows)) -> Result<(), Failure> {
        self.0.update(|disk| {
            disk.writes += 1;
            // A real write can reach the disk although it reports a failure. So every second write
            // to a failing disk takes effect.
            if !disk.is_failing || disk.writes.is_multiple_of(2) {
                change(&mut disk.rows);
            }
            if disk.is_failing { Err("the simulated disk fails".into()) } else { Ok(()) }
        })
    }
}

impl KvStore for MemoryKvStore {
    fn as_simulated(&self) -> Option<MemoryKvStore> {
        Some(self.clone())
    }

    fn write(&mut self, edits: Edits) -> Result<(), Failure> {
        self.change_rows(|rows| {
            for (key, value) in edits {
                match value {
                    Some(value) => rows.insert(key, value),
                    None => rows.remove(&key),
                };
            }
        })
    }

    fn reopen(&mut self, rows: Rows) -> Result<(), Failure> {
        self.change_rows(|old_rows| *old_rows = rows)
    }
}
