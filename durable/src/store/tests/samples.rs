//! Rows and calls that the stores' tests share.

use std::sync::Arc;

use crate::store::*;

pub(super) const GROUP: u64 = u64::MAX - 7;

pub(super) fn shard(number: u16) -> ShardId {
    ShardId { entity_type: "t".into(), number }
}

pub(super) fn value(bytes: impl Into<Vec<u8>>) -> StoredValue {
    StoredValue { version: 3, bytes: bytes.into() }
}

pub(super) fn message(to: u16, entity: &str, sequence: u64) -> Message {
    let key = MessageKey { sequence, sender: shard(0) };
    Message {
        shard: shard(to),
        entity: entity.into(),
        key,
        sent_at: 1000 + sequence,
        value: value("m"),
    }
}

pub(super) fn set_reminder(
    commit: &mut ShardCommit,
    entity: &str,
    name: &str,
    due: Millis,
) -> Reminder {
    let reminder = Reminder {
        shard: commit.shard.clone(),
        entity: entity.into(),
        name: name.into(),
        due,
        period: due.is_multiple_of(2).then_some(60),
        sequence: due + 1,
        value: value("r"),
    };
    commit.reminders.insert((entity.into(), name.into()), Some(reminder.clone()));
    reminder
}

pub(super) fn emit(commit: &mut ShardCommit, time: Millis) -> EventRow {
    commit.head.last_event += 1;
    let number = commit.head.last_event;
    let event = EventRow {
        shard: commit.shard.clone(),
        number,
        entity: "e".into(),
        time,
        value: value("v"),
    };
    commit.events.push(event.clone());
    event
}

pub(super) fn scan<C: Clone>(shards: &[u16], cursor: C) -> Scan<C> {
    Scan {
        entity_type: "t".into(),
        cursors: shards.iter().map(|shard| (*shard, cursor.clone())).collect(),
    }
}

pub(super) async fn claim(store: &dyn Store, number: u16, fence: u64) -> Option<ShardHead> {
    store.claim(GROUP, vec![ShardClaim { shard: shard(number), fence }]).await.unwrap()[0]
}

/// Claims a shard with the fence 1, and returns an empty commit for it.
pub(super) async fn begin(store: &dyn Store, number: u16) -> ShardCommit {
    ShardCommit::new(shard(number), 1, claim(store, number, 1).await.unwrap())
}

pub(super) fn with_state(mut commit: ShardCommit, entity: &str, text: &str) -> ShardCommit {
    commit.states.insert(entity.into(), Some(value(text)));
    commit
}

pub(super) fn batch(shards: impl IntoIterator<Item = ShardCommit>) -> Arc<Batch> {
    Arc::new(Batch { id: fastrand::u64(..), shards: shards.into_iter().collect() })
}

pub(super) async fn apply(store: &dyn Store, commit: ShardCommit) {
    assert_eq!(store.commit(batch([commit])).await.unwrap(), [CommitOutcome::Applied]);
}

pub(super) async fn state(store: &dyn Store, entity: &str) -> Option<StoredValue> {
    let key = StateKey { entity_type: "t".into(), entity: entity.into() };
    store.load_states(vec![key]).await.unwrap().remove(0)
}

pub(super) async fn messages(store: &dyn Store, shards: &[u16]) -> Vec<Message> {
    store.scan_messages(scan(shards, EntityId::default())).await.unwrap()
}

pub(super) async fn reminders(store: &dyn Store, now: Millis) -> Vec<Reminder> {
    store.scan_reminders(scan(&[0], ReminderCursor::default()), now).await.unwrap()
}
