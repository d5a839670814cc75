//! The contents of `format-1.sqlite` and `format-1.sql`, which every later release must open.

use airside_cluster::{SHARDS, shard_of};

use super::samples::{GROUP, apply};
use crate::store::*;

const TIME: Millis = 1_790_000_000_000;

fn value(hex: &str) -> StoredValue {
    StoredValue { version: 1, bytes: hex::decode(hex).unwrap() }
}

/// Returns a commit with a row in every table. The rows are those of the built-in type `account`.
fn contents() -> ShardCommit {
    // `{"balance": 70, "later_deposits": 1}`, and `{"Credit": 5}`.
    let state = value("a26762616c616e636518466e6c617465725f6465706f7369747301");
    let credit = value("a16643726564697405");
    let shard = ShardId { entity_type: "account".into(), number: shard_of("ann", SHARDS) };
    let message = |sequence| Message {
        shard: shard.clone(),
        entity: "ann".into(),
        key: MessageKey { sequence, sender: shard.clone() },
        sent_at: TIME,
        value: credit.clone(),
    };
    let reminder = Reminder {
        shard: shard.clone(),
        entity: "ann".into(),
        name: "deposit-1".into(),
        due: TIME,
        period: None,
        sequence: 3,
        value: credit.clone(),
    };
    let repeating = Reminder {
        name: "yearly".into(),
        due: 4 * TIME,
        period: Some(TIME),
        sequence: 4,
        ..reminder.clone()
    };
    let by_name =
        |reminder: Reminder| ((reminder.entity.clone(), reminder.name.clone()), Some(reminder));
    ShardCommit {
        head: ShardHead { version: 6, last_event: 1 },
        states: [("ann".into(), Some(state))].into(),
        reminders: [reminder, repeating].map(by_name).into(),
        sent: vec![message(5)],
        dead_letters: vec![DeadLetter { message: message(6), cause: "it failed".into() }],
        events: vec![EventRow {
            shard: shard.clone(),
            number: 1,
            entity: "ann".into(),
            time: TIME,
            value: value("f6"),
        }],
        requests: vec![AppliedRequest {
            key: [1; 32],
            fingerprint: Some(vec![2; 32]),
            reply: Some(vec![1, 0, 0, 0, 0, 0xf6]),
            expires: 4 * TIME,
        }],
        positions: vec![Position { projection: "totals".into(), source: shard.clone(), number: 1 }],
        ..ShardCommit::new(shard.clone(), 1, ShardHead { version: 1, last_event: 0 })
    }
}

/// Writes the contents into an empty store, which is how the fixtures were made.
pub(super) async fn write(store: &dyn Store) {
    let commit = contents();
    store.claim(GROUP, vec![ShardClaim { shard: commit.shard.clone(), fence: 1 }]).await.unwrap();
    apply(store, commit).await;
}

/// Checks that `store` has the contents, and can be written to.
pub(super) async fn check(store: &dyn Store) {
    let expected = contents();
    let ShardId { entity_type, number } = expected.shard.clone();
    fn scan<C>(shard: &ShardId, cursor: C) -> Scan<C> {
        Scan { entity_type: shard.entity_type.clone(), cursors: vec![(shard.number, cursor)] }
    }
    let key = StateKey { entity_type: entity_type.clone(), entity: "ann".into() };
    assert_eq!(store.load_states(vec![key]).await.unwrap(), [expected.states["ann"].clone()]);
    assert_eq!(store.scan_messages(scan(&expected.shard, "".into())).await.unwrap(), expected.sent);
    let reminders =
        store.scan_reminders(scan(&expected.shard, ReminderCursor::default()), 4 * TIME).await;
    assert_eq!(reminders.unwrap(), Vec::from_iter(expected.reminders.into_values().flatten()));
    assert_eq!(store.scan_events(scan(&expected.shard, 1)).await.unwrap(), expected.events);
    assert_eq!(store.dead_letters().await.unwrap(), expected.dead_letters);
    assert_eq!(store.positions().await.unwrap(), expected.positions);
    assert_eq!(
        store.look_up_requests(vec![[1; 32]]).await.unwrap(),
        [expected.requests.first().cloned()]
    );

    let shard = ShardId { entity_type, number };
    let heads =
        store.claim(GROUP, vec![ShardClaim { shard: shard.clone(), fence: 2 }]).await.unwrap();
    assert_eq!(heads, [Some(ShardHead { version: 7, last_event: 1 })]);
    apply(store, ShardCommit::new(shard, 2, heads[0].unwrap())).await;
}
