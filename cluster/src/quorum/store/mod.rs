//! What a voter keeps: its identity, its ballot, its log and a snapshot.
//!
//! It is small, so all of it is read at the start and kept in memory. The disk is only written to.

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
use crate::kv_store::KvStore;

pub(super) struct VoterStore {
    contents: Lock<StoreContents>,
    disk: Lock<Option<Box<dyn KvStore>>>,
}

impl VoterStore {
    /// Opens or creates the store in `folder`. One that is refused has not been written to.
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let (disk, contents) = RedbStore::open(folder, StoreContents::read)?;
        Ok(Self { contents: Lock::new(contents), disk: Lock::new(Some(Box::new(disk))) })
    }

    pub(super) fn exists(folder: &Path) -> bool {
        folder.join(file::FILE).exists()
    }

    pub(super) fn load(disk: Box<dyn KvStore>) -> Result<Self, StoreError> {
        let contents =
            StoreContents::read(&disk.rows()).map_err(|it| it.at(Path::new("memory")))?;
        Ok(Self { contents: Lock::new(contents), disk: Lock::new(Some(disk)) })
    }

    pub(super) fn read<R>(&self, read: impl FnOnce(&StoreContents) -> R) -> R {
        read(&self.contents.lock())
    }

    /// Makes `change` durable, and then visible. It blocks.
    fn write(&self, change: StoreChange) -> Result<(), Failure> {
        let mut disk = self.disk.lock();
        if self.read(|contents| contents.supersede(&change)) {
            return Ok(());
        }
        let rows = self.read(|contents| contents.rows_of(&change));
        disk.as_mut().ok_or("the store is closed")?.write(rows)?;
        self.contents.lock().apply(change);
        Ok(())
    }

    /// As `write`, but off the network thread.
    pub(super) async fn save(
        self: &Arc<Self>,
        platform: &dyn Platform,
        change: StoreChange,
    ) -> Result<(), Failure> {
        let (store, (done, outcome)) = (self.clone(), oneshot::channel());
        platform.run_blocking(Box::new(move || drop(done.send(store.write(change)))));
        outcome.await?
    }

    pub(super) fn close(&self) {
        self.disk.lock().take();
    }
}
