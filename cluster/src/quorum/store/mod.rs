//! A voter's persistent state: its identity, its vote, its log and a snapshot.
//!
//! The state is small, so all of it is read at the start and kept in memory. After that, the disk
//! is only written to.

mod contents;
mod disk_state;
mod error;
mod file;
mod recovery;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use airside_core::Failure;
use airside_core::internal::util::{Lock, Observable};
use airside_remote::Platform;
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;

pub(super) use self::contents::{StoreChange, StoreContents};
pub(super) use self::disk_state::DiskState;
use self::disk_state::FinishedWrite;
pub use self::error::StoreError;
use self::file::RedbStore;
pub use self::recovery::Recovery;
use super::records::Vote;
use crate::kv_store::{KvStore, MemoryKvStore};

/// A voter's persistent state, in memory and on disk.
pub(super) struct VoterStore {
    contents: Observable<StoreContents>,
    /// A change holds this until it is in `contents`, which puts the changes in order.
    write_turn: Mutex<()>,
    /// This is `None` after `close`. It is locked while a write blocks its thread.
    disk: Lock<Option<Box<dyn KvStore>>>,
    disk_state: Observable<DiskState>,
    simulated_disk: Option<MemoryKvStore>,
}

impl VoterStore {
    fn new(disk: Box<dyn KvStore>, contents: StoreContents) -> Self {
        Self {
            contents: Observable::new(contents),
            write_turn: Mutex::new(()),
            simulated_disk: disk.as_simulated(),
            disk: Lock::new(Some(disk)),
            disk_state: Observable::default(),
        }
    }

    /// Opens or creates the store in `folder`. A store that is refused has not been written to.
    pub(super) fn open(folder: &Path) -> Result<Self, StoreError> {
        let (disk, contents) =
            RedbStore::open(folder, StoreContents::read).map_err(|kind| kind.in_folder(folder))?;
        Ok(Self::new(Box::new(disk), contents))
    }

    pub(super) fn exists(folder: &Path) -> bool {
        folder.join(file::FILE).exists()
    }

    /// Reads the store from a simulated node's disk.
    pub(super) fn load(disk: Box<dyn KvStore>) -> Result<Self, StoreError> {
        let rows = disk.as_simulated().map(|disk| disk.rows()).unwrap_or_default();
        let contents =
            StoreContents::read(&rows).map_err(|kind| kind.in_folder(Path::new("memory")))?;
        Ok(Self::new(disk, contents))
    }

    pub(super) fn read<R>(&self, read: impl FnOnce(&StoreContents) -> R) -> R {
        self.contents.read(read)
    }

    /// Waits until `check` returns `Some` for the contents.
    pub(super) async fn until<R>(&self, check: impl FnMut(&StoreContents) -> Option<R>) -> R {
        self.contents.until(check).await
    }

    pub(super) fn disk_state(&self) -> DiskState {
        self.disk_state.read(DiskState::clone)
    }

    /// Waits until a write has failed, and returns the reason.
    pub(super) async fn failed(&self) -> String {
        self.disk_state.until(|state| state.failure.clone()).await
    }

    /// Like `save`, but it blocks the thread. It is for a store that no voter is using.
    fn write(&self, change: StoreChange) -> Result<(), Failure> {
        if !self.read(|contents| contents.is_outdated(&change)) {
            let edits = self.read(|contents| contents.edits_for(&change));
            self.with_disk(|disk| disk.write(edits))?;
            self.contents.update(|contents| contents.apply(change));
        }
        Ok(())
    }

    /// Makes `change` durable, and only then visible to `read`. After a failure, it refuses every
    /// change until `reopen` has succeeded.
    pub(super) async fn save(
        self: &Arc<Self>,
        platform: &dyn Platform,
        change: StoreChange,
    ) -> Result<(), Failure> {
        let _turn = self.write_turn.lock().await;
        if let Some(failure) = self.disk_state().failure {
            return Err(failure.into());
        }
        if !self.read(|contents| contents.is_outdated(&change)) {
            let edits = self.read(|contents| contents.edits_for(&change));
            self.run_write(platform, move |disk| disk.write(edits)).await?;
            self.contents.update(|contents| contents.apply(change));
        }
        Ok(())
    }

    /// If `vote` is the stored vote and has won, records that in memory and returns `true`.
    ///
    /// That a vote has won is no promise to anyone, so it may be lost in a crash, and is written
    /// with the next entries. This takes two of the six writes out of an election.
    pub(super) fn mark_won(&self, vote: Vote) -> bool {
        self.contents.update(|contents| {
            let is_stored = vote.won && contents.vote == Some(Vote { won: false, ..vote });
            if is_stored {
                contents.vote = Some(vote);
            }
            is_stored
        })
    }

    /// Opens the store again after a failure, and writes all of its contents anew.
    ///
    /// After a failed sync, the operating system may show data that is not on the disk. So nothing
    /// is read back. The contents in memory are everything that this voter has ever acknowledged.
    pub(super) async fn reopen(self: &Arc<Self>, platform: &dyn Platform) -> Result<(), Failure> {
        let _turn = self.write_turn.lock().await;
        let rows = self.read(StoreContents::rows);
        self.run_write(platform, move |disk| disk.reopen(rows)).await
    }

    /// Runs `write` on another thread, so that the network thread does not block, and records its
    /// outcome and its duration.
    async fn run_write(
        self: &Arc<Self>,
        platform: &dyn Platform,
        write: impl FnOnce(&mut dyn KvStore) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        let started_at = Instant::now();
        self.disk_state.update(|state| state.writing_since = Some(started_at));
        // A simulated write takes two syncs: one before its rows change, and one after.
        self.simulate_sync().await;
        let store = self.clone();
        let (sender, receiver) = oneshot::channel();
        platform.run_blocking(Box::new(move || {
            let _ = sender.send(store.with_disk(write));
        }));
        let result = receiver.await.unwrap_or_else(|_| Err("the write was abandoned".into()));
        self.simulate_sync().await;
        self.disk_state.update(|state| {
            state.writing_since = None;
            state.last_write = Some(FinishedWrite { started_at, took: started_at.elapsed() });
            state.failure = result.as_ref().err().map(ToString::to_string);
        });
        result
    }

    async fn simulate_sync(&self) {
        if let Some(disk) = &self.simulated_disk {
            disk.sync().await;
        }
    }

    fn with_disk(
        &self,
        write: impl FnOnce(&mut dyn KvStore) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        write(self.disk.lock().as_deref_mut().ok_or("the store is closed")?)
    }

    pub(super) fn close(&self) {
        self.disk_state.update(|state| state.is_closed = true);
        self.disk.lock().take();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.disk_state.read(|state| state.is_closed)
    }
}
