//! Implements openraft's storage traits with the voter's store and the state machine.

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::sync::Arc;

use airside_core::internal::util::Observable;
use airside_remote::Platform;
use openraft::storage::{LogFlushed, RaftLogStorage, RaftStateMachine};
use openraft::{
    AnyError, Entry, LogState, RaftLogReader, RaftSnapshotBuilder, SnapshotMeta, StorageError,
    StorageIOError, StoredMembership,
};

use super::convert::{self, NodeAddress, RaftTypes};
use crate::quorum::records::{EntryPayload, LogEntry, Snapshot, VoterId};
use crate::quorum::store::{StoreChange, VoterStore};

type StorageResult<T> = Result<T, StorageError<VoterId>>;

/// openraft's log storage, state machine and snapshot builder, in one type.
#[derive(Clone)]
pub(super) struct RaftStorage {
    pub(super) store: Arc<VoterStore>,
    pub(super) platform: Arc<dyn Platform>,
    /// The state that results from the entries that have been applied so far. After a restart, it
    /// starts from the stored snapshot.
    pub(super) applied: Arc<Observable<Snapshot>>,
}

impl RaftStorage {
    async fn save(&self, change: StoreChange) -> StorageResult<()> {
        let saved = self.store.save(&*self.platform, change).await;
        saved.map_err(|error| StorageIOError::write(AnyError::error(error)).into())
    }
}

impl RaftLogReader<RaftTypes> for RaftStorage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> StorageResult<Vec<Entry<RaftTypes>>> {
        Ok(self.store.read(|contents| {
            contents.log.range(range).map(|(_, entry)| convert::to_entry(entry.clone())).collect()
        }))
    }
}

impl RaftLogStorage<RaftTypes> for RaftStorage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> StorageResult<LogState<RaftTypes>> {
        Ok(self.store.read(|contents| LogState {
            last_purged_log_id: contents.purged.map(convert::to_log_id),
            last_log_id: contents.last_log_id().map(convert::to_log_id),
        }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &openraft::Vote<VoterId>) -> StorageResult<()> {
        let vote = convert::from_vote(*vote);
        if self.store.mark_won(vote) {
            return Ok(());
        }
        self.save(StoreChange::Vote(vote)).await
    }

    async fn read_vote(&mut self) -> StorageResult<Option<openraft::Vote<VoterId>>> {
        Ok(self.store.read(|contents| contents.vote.map(convert::to_vote)))
    }

    async fn append<I>(&mut self, entries: I, flushed: LogFlushed<RaftTypes>) -> StorageResult<()>
    where
        I: IntoIterator<Item = Entry<RaftTypes>, IntoIter: Send> + Send,
    {
        self.save(StoreChange::Append(entries.into_iter().map(convert::from_entry).collect()))
            .await?;
        flushed.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: openraft::LogId<VoterId>) -> StorageResult<()> {
        self.save(StoreChange::Truncate(first.index)).await
    }

    async fn purge(&mut self, last: openraft::LogId<VoterId>) -> StorageResult<()> {
        // openraft can ask for a purge while the snapshot that replaces the entries is still being
        // written. A crash at that point would lose both, so wait until the snapshot is stored.
        let last = convert::from_log_id(last);
        let is_covered = |snapshot: &Snapshot| snapshot.last_applied >= Some(last);
        self.store
            .until(|contents| contents.snapshot.as_ref().is_some_and(is_covered).then_some(()))
            .await;
        self.save(StoreChange::Purge(last)).await?;
        tracing::debug!(last_purged_index = last.index, "compacted the Raft log");
        Ok(())
    }
}

impl RaftSnapshotBuilder<RaftTypes> for RaftStorage {
    async fn build_snapshot(&mut self) -> StorageResult<openraft::Snapshot<RaftTypes>> {
        let snapshot = self.applied.read(Snapshot::clone);
        self.save(StoreChange::Snapshot(Box::new(snapshot.clone()))).await?;
        Ok(convert::to_snapshot(snapshot))
    }
}

impl RaftStateMachine<RaftTypes> for RaftStorage {
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> StorageResult<(Option<openraft::LogId<VoterId>>, StoredMembership<VoterId, NodeAddress>)>
    {
        let meta = convert::to_snapshot(self.applied.read(Snapshot::clone)).meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<I>(&mut self, entries: I) -> StorageResult<Vec<()>>
    where
        I: IntoIterator<Item = Entry<RaftTypes>, IntoIter: Send> + Send,
    {
        // openraft expects one response for each entry.
        let mut responses = Vec::new();
        self.applied.update(|applied| {
            for entry in entries {
                apply_entry(applied, convert::from_entry(entry));
                responses.push(());
            }
        });
        Ok(responses)
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> StorageResult<Box<Snapshot>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMeta<VoterId, NodeAddress>,
        snapshot: Box<Snapshot>,
    ) -> StorageResult<()> {
        self.save(StoreChange::Snapshot(snapshot.clone())).await?;
        let last_applied_index = snapshot.last_applied.map(|log_id| log_id.index);
        self.applied.update(|applied| *applied = *snapshot);
        tracing::debug!(last_applied_index, "installed a snapshot from the leader");
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> StorageResult<Option<openraft::Snapshot<RaftTypes>>> {
        Ok(self.store.read(|contents| contents.snapshot.clone()).map(convert::to_snapshot))
    }
}

fn apply_entry(applied: &mut Snapshot, entry: LogEntry) {
    applied.last_applied = Some(entry.log_id);
    match entry.payload {
        EntryPayload::Blank => {}
        EntryPayload::Commands(commands) => {
            for command in commands {
                applied.state_machine.apply(entry.log_id.index, command);
            }
        }
        EntryPayload::Membership(membership) => {
            applied.membership = membership;
            applied.membership_log_id = Some(entry.log_id);
        }
    }
}
