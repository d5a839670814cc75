//! The store for a cluster on several machines.
//!
//! Every transaction is one unnamed statement, and no connection has any state. So the store works
//! through pgbouncer in transaction mode, and a node that freezes between calls holds no lock. No
//! commit is ever cancelled, because one that is cancelled while it waits for a standby reports
//! success.

mod claim;
mod columns;
mod commit;
mod commit_statement;
mod maintain;
mod open;
mod pool;
mod read;
mod statement;
mod tls;
mod url;

use std::sync::Arc;

use pool::Pool;
pub(super) use url::PostgresUrl;

use super::{
    AppliedRequest, Backlog, Batch, CommitOutcome, DeadLetter, EntityId, EventRange, EventRow,
    Hash, IfMissing, Message, MessageKey, Millis, Position, Reminder, ReminderCursor, Scan,
    ShardClaim, ShardHead, StateKey, Store, StoreError, StoreFuture, StoredValue, TypeName,
};

pub(super) struct PostgresStore {
    id: String,
    pool: Pool,
}

impl PostgresStore {
    pub(super) async fn open(url: &PostgresUrl, if_missing: IfMissing) -> Result<Self, StoreError> {
        let pool = Pool::new(url)?;
        Ok(Self { id: open::open(&pool, if_missing).await?, pool })
    }
}

impl Store for PostgresStore {
    fn id(&self) -> &str {
        &self.id
    }

    fn now(&self) -> StoreFuture<'_, Millis> {
        Box::pin(read::now(&self.pool))
    }

    fn claim(
        &self,
        group: u64,
        claims: Vec<ShardClaim>,
    ) -> StoreFuture<'_, Vec<Option<ShardHead>>> {
        Box::pin(async move { claim::claim(&self.pool, &self.id, group, &claims).await })
    }

    fn commit(&self, batch: Arc<Batch>) -> StoreFuture<'_, Vec<CommitOutcome>> {
        Box::pin(async move { commit::commit(&self.pool, &batch).await })
    }

    fn load_states(&self, keys: Vec<StateKey>) -> StoreFuture<'_, Vec<Option<StoredValue>>> {
        Box::pin(async move { read::states(&self.pool, &keys).await })
    }

    fn look_up_requests(&self, keys: Vec<Hash>) -> StoreFuture<'_, Vec<Option<AppliedRequest>>> {
        Box::pin(async move { read::requests(&self.pool, &keys).await })
    }

    fn scan_messages(&self, scan: Scan<EntityId>) -> StoreFuture<'_, Vec<Message>> {
        Box::pin(async move { read::messages(&self.pool, &scan).await })
    }

    fn scan_reminders(
        &self,
        scan: Scan<ReminderCursor>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Reminder>> {
        Box::pin(async move { read::reminders(&self.pool, &scan, now).await })
    }

    fn next_reminders(
        &self,
        entity_type: TypeName,
        shards: Vec<u16>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Option<Millis>>> {
        Box::pin(async move { read::next_reminders(&self.pool, &entity_type, &shards, now).await })
    }

    fn scan_events(&self, scan: Scan<u64>) -> StoreFuture<'_, Vec<EventRow>> {
        Box::pin(async move { read::events(&self.pool, &scan).await })
    }

    fn event_ranges(&self, entity_type: TypeName) -> StoreFuture<'_, Vec<EventRange>> {
        Box::pin(async move { read::event_ranges(&self.pool, &entity_type).await })
    }

    fn delete_events(
        &self,
        entity_type: TypeName,
        up_to: Vec<(u16, u64)>,
        before: Millis,
    ) -> StoreFuture<'_, ()> {
        Box::pin(
            async move { maintain::delete_events(&self.pool, &entity_type, &up_to, before).await },
        )
    }

    fn positions(&self) -> StoreFuture<'_, Vec<Position>> {
        Box::pin(read::positions(&self.pool))
    }

    fn forget_projection(&self, name: TypeName) -> StoreFuture<'_, bool> {
        Box::pin(async move { maintain::forget_projection(&self.pool, &name).await })
    }

    fn expire_requests(&self, now: Millis) -> StoreFuture<'_, usize> {
        Box::pin(maintain::expire_requests(&self.pool, now))
    }

    fn backlogs(&self) -> StoreFuture<'_, Vec<Backlog>> {
        Box::pin(read::backlogs(&self.pool))
    }

    fn dead_letters(&self) -> StoreFuture<'_, Vec<DeadLetter>> {
        Box::pin(read::dead_letters(&self.pool))
    }

    fn remove_dead_letter(&self, key: MessageKey, retry: bool) -> StoreFuture<'_, bool> {
        Box::pin(async move { maintain::remove_dead_letter(&self.pool, &key, retry).await })
    }

    fn adopt(&self, version: u64) -> StoreFuture<'_, ()> {
        Box::pin(maintain::adopt(&self.pool, version))
    }
}
