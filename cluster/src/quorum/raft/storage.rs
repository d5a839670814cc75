//! The store and the register, as openraft's log and state machine.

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
use crate::quorum::records::{EntryPayload, Snapshot, VoterId};
use crate::quorum::store::{StoreChange, VoterStore};

type StorageResult<T> = Result<T, StorageError<VoterId>>;

#[derive(Clone)]
pub(super) struct RaftStorage {
    pub(super) store: Arc<VoterStore>,
    pub(super) platform: Arc<dyn Platform>,
    /// What the committed records come to. After a restart it begins at the stored snapshot.
    pub(super) applied: Arc<Observable<Snapshot>>,
}

impl RaftStorage {
    async fn save(&self, change: StoreChange) -> StorageResult<()> {
        let saved = self.store.save(&*self.platform, change).await;
        saved.map_err(|why| StorageIOError::write(AnyError::error(why)).into())
    }
}

impl RaftLogReader<RaftTypes> for RaftStorage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> StorageResult<Vec<Entry<RaftTypes>>> {
        Ok(self
            .store
            .read(|it| it.log.range(range).map(|(_, it)| convert::to_entry(it.clone())).collect()))
    }
}

impl RaftLogStorage<RaftTypes> for RaftStorage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> StorageResult<LogState<RaftTypes>> {
        Ok(self.store.read(|contents| LogState {
            last_purged_log_id: contents.purged.map(convert::to_log_id),
            last_log_id: contents.last_log().map(convert::to_log_id),
        }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &openraft::Vote<VoterId>) -> StorageResult<()> {
        self.save(StoreChange::Vote(convert::from_vote(*vote))).await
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
        // openraft can purge while the snapshot that it has handed over is still being written.
        // A crash in between would leave neither.
        let last = convert::from_log_id(last);
        let is_covered = || self.store.read(|it| it.snapshot.as_ref()?.last_applied) >= Some(last);
        self.applied.until(|_| is_covered().then_some(())).await;
        self.save(StoreChange::Purge(last)).await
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
        let apply = |applied: &mut Snapshot, entry| {
            let record = convert::from_entry(entry);
            applied.last_applied = Some(record.log_id);
            match record.payload {
                EntryPayload::Blank => {}
                EntryPayload::Commands(commands) => commands
                    .into_iter()
                    .for_each(|command| applied.state_machine.apply(record.log_id.index, command)),
                EntryPayload::Membership(membership) => {
                    (applied.membership, applied.membership_log_id) =
                        (membership, applied.last_applied)
                }
            }
        };
        Ok(self
            .applied
            .update(|applied| entries.into_iter().map(|it| apply(applied, it)).collect()))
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
        self.applied.update(|applied| *applied = *snapshot);
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> StorageResult<Option<openraft::Snapshot<RaftTypes>>> {
        Ok(self.store.read(|contents| contents.snapshot.clone()).map(convert::to_snapshot))
    }
}
