//! Where durable entities are kept: one narrow trait, and its three implementations.
//!
//! Each shard has a row with a fence and a version. A *claim* stores its fence and raises the
//! version, and a *commit* is applied only if it names the current fence and version. So a shard has
//! one writer, whatever the clocks do. docs/stored-format.md describes the tables.

mod commit;
mod error;
mod identity;
mod location;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod rows;
mod scan;
mod sqlite;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use commit::{Batch, CommitOutcome, ShardClaim, ShardCommit, ShardHead};
pub use error::StoreError;
use futures_util::future::BoxFuture;
pub(crate) use location::IfMissing;
pub use location::StoreLocation;
pub use memory::{MemoryStore, StoreConditions};
pub(crate) use rows::{
    AppliedRequest, Backlog, DeadLetter, EntityId, EventRange, EventRow, Hash, Message, MessageKey,
    Millis, Position, Reminder, ShardId, StateKey, StoredValue, TypeName,
};
pub(crate) use scan::{ReminderCursor, Scan, ShardPage};

/// The query behind `Store::backlogs`, which is the same in SQLite and PostgreSQL.
const BACKLOGS_QUERY: &str = "
    SELECT type, max(messages) AS messages, min(oldest) AS oldest, max(dead) AS dead_letters FROM (
      SELECT type, count(*) AS messages, min(sent_at) AS oldest, 0 AS dead
      FROM airside_messages GROUP BY type
      UNION ALL
      SELECT type, 0, NULL, count(*) FROM airside_dead_letters GROUP BY type
    ) AS counts GROUP BY type ORDER BY type";
/// The most rows that one call of `expire_requests` deletes, and that `dead_letters` returns.
pub(crate) const ROWS_PER_CALL: usize = 1000;

pub(crate) type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// A store that a node can use.
pub struct OpenStore(pub(crate) Arc<dyn Store>);

impl From<MemoryStore> for OpenStore {
    fn from(store: MemoryStore) -> Self {
        Self(Arc::new(store))
    }
}

/// A store of durable entities. A call that fails, or whose future is dropped, may still take
/// effect, at any later time.
pub(crate) trait Store: Send + Sync {
    /// The random id that the store was created with.
    fn id(&self) -> &str;

    /// Reads the store's clock.
    fn now(&self) -> StoreFuture<'_, Millis>;

    /// Makes the caller the writer of each shard, unless its row has a higher fence. The first claim
    /// ties the store to the quorum's Raft `group`, and a claim for another group is an error.
    fn claim(&self, group: u64, claims: Vec<ShardClaim>)
    -> StoreFuture<'_, Vec<Option<ShardHead>>>;

    /// Writes `batch` in one transaction, without the shards that are refused. Sending a batch again
    /// writes nothing twice, and an earlier attempt cannot take effect after a later one returned.
    fn commit(&self, batch: Arc<Batch>) -> StoreFuture<'_, Vec<CommitOutcome>>;

    fn load_states(&self, keys: Vec<StateKey>) -> StoreFuture<'_, Vec<Option<StoredValue>>>;

    fn look_up_requests(&self, keys: Vec<Hash>) -> StoreFuture<'_, Vec<Option<AppliedRequest>>>;

    /// Returns messages by entity, and then by sequence. A cursor is the first entity to include.
    fn scan_messages(&self, scan: Scan<EntityId>) -> StoreFuture<'_, Vec<Message>>;

    /// Returns the reminders that are due by `now`, in the order of their cursors.
    fn scan_reminders(
        &self,
        scan: Scan<ReminderCursor>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Reminder>>;

    /// Returns for each shard when its first reminder after `now` is due.
    fn next_reminders(
        &self,
        entity_type: TypeName,
        shards: Vec<u16>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Option<Millis>>>;

    /// Returns events by number. A cursor is the first number to include.
    fn scan_events(&self, scan: Scan<u64>) -> StoreFuture<'_, Vec<EventRow>>;

    /// Returns the range of events of each shard that has ever had one, by shard.
    fn event_ranges(&self, entity_type: TypeName) -> StoreFuture<'_, Vec<EventRange>>;

    /// Deletes the events that are older than `before`, in each shard up to the given number.
    fn delete_events(
        &self,
        entity_type: TypeName,
        up_to: Vec<(u16, u64)>,
        before: Millis,
    ) -> StoreFuture<'_, ()>;

    /// Returns the positions of all projections, by projection and shard.
    fn positions(&self) -> StoreFuture<'_, Vec<Position>>;

    /// Deletes a projection's positions and view, and returns whether it had positions.
    fn forget_projection(&self, name: TypeName) -> StoreFuture<'_, bool>;

    /// Deletes some of the applied requests that have expired by `now`, and returns how many.
    fn expire_requests(&self, now: Millis) -> StoreFuture<'_, usize>;

    /// Counts the waiting messages and the dead letters of each type that has any, by name.
    fn backlogs(&self) -> StoreFuture<'_, Vec<Backlog>>;

    /// Returns the oldest dead letters.
    fn dead_letters(&self) -> StoreFuture<'_, Vec<DeadLetter>>;

    /// Deletes a dead letter, and returns whether it existed. If `retry` is set, it becomes a
    /// message again.
    fn remove_dead_letter(&self, key: MessageKey, retry: bool) -> StoreFuture<'_, bool>;

    /// Frees the store from its group, resets the fences, and raises each version to at least
    /// `version`.
    fn adopt(&self, version: u64) -> StoreFuture<'_, ()>;
}
