//! The embedded store. Several processes on one machine can share its file.
//!
//! One thread writes and another reads, each on a connection of its own. The file is in WAL mode, so
//! reads never wait for a write. Writers queue on a lock file, because SQLite's own busy handler
//! sleeps and tries again, which can starve a process for a second.

mod open;
mod read;
mod worker;
mod write;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use rusqlite::ErrorCode;
use worker::{Reader, Writer};

use super::{
    AppliedRequest, Backlog, Batch, CommitOutcome, DeadLetter, EntityId, EventRange, EventRow,
    Hash, IfMissing, Message, MessageKey, Millis, Position, Reminder, ReminderCursor, Scan,
    ShardClaim, ShardHead, StateKey, Store, StoreError, StoreFuture, StoredValue, TypeName,
};

pub(super) struct SqliteStore {
    id: String,
    reader: Reader,
    writer: Writer,
}

impl SqliteStore {
    pub(super) async fn open(path: PathBuf, if_missing: IfMissing) -> Result<Self, StoreError> {
        let opening = tokio::task::spawn_blocking(move || open::open(&path, if_missing));
        let opened = opening.await.map_err(|error| StoreError::Failed(error.to_string()))??;
        Ok(Self {
            id: opened.id,
            reader: Reader::start(opened.reading)?,
            writer: Writer::start(opened.writing, opened.lock_file)?,
        })
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        let text = error.to_string();
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                Self::Locked("another program is writing to it".into())
            }
            Some(ErrorCode::NotADatabase) => {
                Self::Foreign("the file is not a SQLite database, or its header is damaged".into())
            }
            Some(ErrorCode::CannotOpen | ErrorCode::PermissionDenied) => Self::Unreachable(text),
            // Our own statements are valid, so a generic error means a missing table or column. An
            // error without a code means a value of the wrong type.
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::Unknown) | None => Self::Damaged(text),
            Some(_) => Self::Failed(text),
        }
    }
}

impl Store for SqliteStore {
    fn id(&self) -> &str {
        &self.id
    }

    fn now(&self) -> StoreFuture<'_, Millis> {
        Box::pin(async {
            Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as Millis)
        })
    }

    fn claim(
        &self,
        group: u64,
        claims: Vec<ShardClaim>,
    ) -> StoreFuture<'_, Vec<Option<ShardHead>>> {
        let id = self.id.clone();
        self.writer.call(move |db| write::claim(db, &id, group, &claims))
    }

    fn commit(&self, batch: Arc<Batch>) -> StoreFuture<'_, Vec<CommitOutcome>> {
        self.writer.call(move |db| write::commit(db, &batch))
    }

    fn load_states(&self, keys: Vec<StateKey>) -> StoreFuture<'_, Vec<Option<StoredValue>>> {
        self.reader.call(move |db| keys.iter().map(|key| read::state(db, key)).collect())
    }

    fn look_up_requests(&self, keys: Vec<Hash>) -> StoreFuture<'_, Vec<Option<AppliedRequest>>> {
        self.reader.call(move |db| keys.iter().map(|key| read::request(db, *key)).collect())
    }

    fn scan_messages(&self, scan: Scan<EntityId>) -> StoreFuture<'_, Vec<Message>> {
        self.reader.call(move |db| read::messages(db, &scan))
    }

    fn scan_reminders(
        &self,
        scan: Scan<ReminderCursor>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Reminder>> {
        self.reader.call(move |db| read::reminders(db, &scan, now))
    }

    fn next_reminders(
        &self,
        entity_type: TypeName,
        shards: Vec<u16>,
        now: Millis,
    ) -> StoreFuture<'_, Vec<Option<Millis>>> {
        self.reader.call(move |db| {
            shards.iter().map(|shard| read::next_reminder(db, &entity_type, *shard, now)).collect()
        })
    }

    fn scan_events(&self, scan: Scan<u64>) -> StoreFuture<'_, Vec<EventRow>> {
        self.reader.call(move |db| read::events(db, &scan))
    }

    fn event_ranges(&self, entity_type: TypeName) -> StoreFuture<'_, Vec<EventRange>> {
        self.reader.call(move |db| read::event_ranges(db, &entity_type))
    }

    fn delete_events(
        &self,
        entity_type: TypeName,
        up_to: Vec<(u16, u64)>,
        before: Millis,
    ) -> StoreFuture<'_, ()> {
        self.writer.call(move |db| write::delete_events(db, &entity_type, &up_to, before))
    }

    fn positions(&self) -> StoreFuture<'_, Vec<Position>> {
        self.reader.call(read::positions)
    }

    fn forget_projection(&self, name: TypeName) -> StoreFuture<'_, bool> {
        self.writer.call(move |db| write::forget_projection(db, &name))
    }

    fn expire_requests(&self, now: Millis) -> StoreFuture<'_, usize> {
        self.writer.call(move |db| write::expire_requests(db, now))
    }

    fn backlogs(&self) -> StoreFuture<'_, Vec<Backlog>> {
        self.reader.call(read::backlogs)
    }

    fn dead_letters(&self) -> StoreFuture<'_, Vec<DeadLetter>> {
        self.reader.call(read::dead_letters)
    }

    fn remove_dead_letter(&self, key: MessageKey, retry: bool) -> StoreFuture<'_, bool> {
        self.writer.call(move |db| write::remove_dead_letter(db, &key, retry))
    }

    fn adopt(&self, version: u64) -> StoreFuture<'_, ()> {
        self.writer.call(move |db| write::adopt(db, version))
    }
}
