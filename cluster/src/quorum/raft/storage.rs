//! The store and the register, as openraft's log and state machine.

use std::fmt::Debug;
use std::ops::RangeBounds;
use std::sync::Arc;

use airside_core::internal::Observed;
use airside_remote::Platform;
use openraft::storage::{LogFlushed, RaftLogStorage, RaftStateMachine};
use openraft::{
    AnyError, Entry, LogId, LogState, RaftLogReader, RaftSnapshotBuilder, SnapshotMeta,
    StorageError, StorageIOError, StoredMembership, Vote,
};

use super::convert::{self, Seat, Types};
use crate::quorum::records::{Content, Snapshot, VoterId};
use crate::quorum::store::{Change, Store};

type Outcome<T> = Result<T, StorageError<VoterId>>;

#[derive(Clone)]
pub(super) struct Storage {
    pub(super) store: Arc<Store>,
    pub(super) platform: Arc<dyn Platform>,
    /// What the committed records come to. After a restart it begins at the stored snapshot.
    pub(super) applied: Arc<Observed<Snapshot>>,
}

impl Storage {
    async fn save(&self, change: Change) -> Outcome<()> {
        let saved = self.store.save(&*self.platform, change).await;
        saved.map_err(|why| StorageIOError::write(AnyError::error(why)).into())
    }
}

impl RaftLogReader<Types> for Storage {
    async fn try_get_log_entries<R: RangeBounds<u64> + Clone + Debug + Send>(
        &mut self,
        range: R,
    ) -> Outcome<Vec<Entry<Types>>> {
        Ok(self
            .store
            .read(|it| it.log.range(range).map(|(_, it)| convert::entry(it.clone())).collect()))
    }
}

impl RaftLogStorage<Types> for Storage {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> Outcome<LogState<Types>> {
        Ok(self.store.read(|contents| LogState {
            last_purged_log_id: contents.purged.map(convert::log_id),
            last_log_id: contents.last_log().map(convert::log_id),
        }))
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote<VoterId>) -> Outcome<()> {
        self.save(Change::Ballot(convert::ballot(*vote))).await
    }

    async fn read_vote(&mut self) -> Outcome<Option<Vote<VoterId>>> {
        Ok(self.store.read(|contents| contents.ballot.map(convert::vote)))
    }

    async fn append<I>(&mut self, entries: I, flushed: LogFlushed<Types>) -> Outcome<()>
    where
        I: IntoIterator<Item = Entry<Types>, IntoIter: Send> + Send,
    {
        self.save(Change::Append(entries.into_iter().map(convert::record).collect())).await?;
        flushed.log_io_completed(Ok(()));
        Ok(())
    }

    async fn truncate(&mut self, first: LogId<VoterId>) -> Outcome<()> {
        self.save(Change::Truncate(first.index)).await
    }

    async fn purge(&mut self, last: LogId<VoterId>) -> Outcome<()> {
        // openraft can purge while the snapshot that it has handed over is still being written.
        // A crash in between would leave neither.
        let last = convert::position(last);
        let is_covered = || self.store.read(|it| it.snapshot.as_ref()?.last) >= Some(last);
        self.applied.until(|_| is_covered().then_some(())).await;
        self.save(Change::Purge(last)).await
    }
}

impl RaftSnapshotBuilder<Types> for Storage {
    async fn build_snapshot(&mut self) -> Outcome<openraft::Snapshot<Types>> {
        let snapshot = self.applied.read(Snapshot::clone);
        self.save(Change::Snapshot(Box::new(snapshot.clone()))).await?;
        Ok(convert::described(snapshot))
    }
}

impl RaftStateMachine<Types> for Storage {
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> Outcome<(Option<LogId<VoterId>>, StoredMembership<VoterId, Seat>)> {
        let meta = convert::described(self.applied.read(Snapshot::clone)).meta;
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<I>(&mut self, entries: I) -> Outcome<Vec<()>>
    where
        I: IntoIterator<Item = Entry<Types>, IntoIter: Send> + Send,
    {
        let apply = |applied: &mut Snapshot, entry| {
            let record = convert::record(entry);
            applied.last = Some(record.position);
            match record.content {
                Content::Blank => {}
                Content::Commands(commands) => commands
                    .into_iter()
                    .for_each(|command| applied.register.apply(record.position.index, command)),
                Content::Roll(roll) => (applied.roll, applied.roll_position) = (roll, applied.last),
            }
        };
        Ok(self
            .applied
            .update(|applied| entries.into_iter().map(|it| apply(applied, it)).collect()))
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn begin_receiving_snapshot(&mut self) -> Outcome<Box<Snapshot>> {
        Ok(Box::default())
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMeta<VoterId, Seat>,
        snapshot: Box<Snapshot>,
    ) -> Outcome<()> {
        self.save(Change::Snapshot(snapshot.clone())).await?;
        self.applied.update(|applied| *applied = *snapshot);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> Outcome<Option<openraft::Snapshot<Types>>> {
        Ok(self.store.read(|contents| contents.snapshot.clone()).map(convert::described))
    }
}
