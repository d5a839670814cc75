//! A voter's persistent state: its identity, its vote, its log and a snapshot.
//!
//! The state is small, so all of it is read at the start and kept in memory. After that, the disk
//! is only written to.

mod contents;
mod error;
mod file;
mod recovery;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use airside_core::Failure;
use airside_core::internal::util::Lock;
use airside_remote::Platform;
use tokio::sync::oneshot;

pub(super) use self::contents::{StoreChange, StoreContents};
pub use self::error::StoreError;
use self::file::RedbStore;
pub use self::recovery::Recovery;
use crate::kv_store::{KvStore, MemoryKvStore};

/// A voter's persistent state, in memory and on disk.
pub(super) struct VoterStore {
    contents: Lock<StoreContents>,
    /// This is `None` after `close`. A write holds this lock throughout, which puts the writes in
    /// order. It is locked before `contents`, never after it.
    disk: Lock<Option<Box<dyn KvStore>>>,
    simulated_disk: Option<MemoryKvStore>,
}

impl VoterStore {
    /// Opens or creates the store in `folder`. A store that is refused has not been written to.
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let (disk, contents) =
            RedbStore::open(folder, StoreContents::read).map_err(|kind| kind.in_folder(folder))?;
        Ok(Self {
            contents: Lock::new(contents),
            disk: Lock::new(Some(Box::new(disk))),
            simulated_disk: None,
        })
    }

    pub(super) fn exists(folder: &Path) -> bool {
        folder.join(file::FILE).exists()
    }

    /// Reads the store from a simulated node's disk.
    pub(super) fn load(disk: Box<dyn KvStore>) -> Result<Self, StoreError> {
        let simulated_disk = disk.as_simulated();
        let rows = simulated_disk.as_ref().map(MemoryKvStore::rows).unwrap_or_default();
        let contents =
            StoreContents::read(&rows).map_err(|kind| kind.in_folder(Path::new("memory")))?;
        Ok(Self { contents: Lock::new(contents), disk: Lock::new(Some(disk)), simulated_disk })
    }

    pub(super) fn read<R>(&self, read: impl FnOnce(&StoreContents) -> R) -> R {
        read(&self.contents.lock())
    }

    /// Makes `change` durable, and only then visible to `read`. It blocks the thread.
    fn write(&self, change: StoreChange) -> Result<(), Failure> {
        let mut disk = self.disk.lock();
        if self.read(|contents| contents.is_outdated(&change)) {
            return Ok(());
        }
        let edits = self.read(|contents| contents.edits_for(&change));
        disk.as_mut().ok_or("the store is closed")?.write(edits)?;
        self.contents.lock().apply(change);
        Ok(())
    }

    /// Runs `write` on another thread, so that the network thread does not block.
    pub(super) async fn save(
        self: &Arc<Self>,
        platform: &dyn Platform,
        change: StoreChange,
    ) -> Result<(), Failure> {
        if let Some(disk) = &self.simulated_disk {
            disk.sync().await;
        }
        let store = self.clone();
        let (sender, receiver) = oneshot::channel();
        platform.run_blocking(Box::new(move || {
            let _ = sender.send(store.write(change));
        }));
        let result = receiver.await?;
        if let Some(disk) = &self.simulated_disk {
            disk.sync().await;
        }
        result
    }

    pub(super) fn close(&self) {
        self.disk.lock().take();
    }
}
