//! The writes that are not part of any shard's commit.

use super::columns::{get, number, only_row};
use super::pool::Pool;
use super::statement::Statement;
use crate::store::{MessageKey, Millis, ROWS_PER_CALL, StoreError};

pub(super) async fn delete_events(
    pool: &Pool,
    entity_type: &str,
    up_to: &[(u16, u64)],
    before: Millis,
) -> Result<(), StoreError> {
    let mut statement = Statement::default();
    let (entity_type, before) = (statement.value(entity_type), statement.value(before));
    let shards = statement.column(up_to, |(shard, _)| *shard);
    let numbers = statement.column(up_to, |(_, number)| *number);
    let sql = format!(
        "DELETE FROM airside_events WHERE ctid = ANY(ARRAY(
           SELECT found.ctid FROM unnest({shards}, {numbers}) AS r (of_shard, last), LATERAL (
             SELECT ctid FROM airside_events
             WHERE type = {entity_type} AND shard = of_shard AND number <= last AND time < {before}
             FOR UPDATE SKIP LOCKED
           ) AS found))"
    );
    pool.query(&sql, &statement).await.map(|_| ())
}

pub(super) async fn forget_projection(pool: &Pool, name: &str) -> Result<bool, StoreError> {
    let mut statement = Statement::default();
    let name = statement.value(name);
    let sql = format!(
        "WITH positions AS (DELETE FROM airside_positions WHERE projection = {name} RETURNING 1),
         states AS (DELETE FROM airside_states WHERE type = {name} AND EXISTS (SELECT FROM positions))
         SELECT EXISTS (SELECT FROM positions) AS existed"
    );
    get(only_row(&pool.query(&sql, &statement).await?)?, "existed")
}

pub(super) async fn expire_requests(pool: &Pool, now: Millis) -> Result<usize, StoreError> {
    let mut statement = Statement::default();
    let now = statement.value(now);
    // Several nodes may do this at once, and `SKIP LOCKED` keeps them from waiting for each other.
    let sql = format!(
        "WITH expired AS (DELETE FROM airside_requests WHERE ctid = ANY(ARRAY(
           SELECT ctid FROM airside_requests WHERE expires <= {now}
           ORDER BY expires LIMIT {ROWS_PER_CALL} FOR UPDATE SKIP LOCKED
         )) RETURNING 1) SELECT count(*) FROM expired"
    );
    Ok(number(only_row(&pool.query(&sql, &statement).await?)?, "count")? as usize)
}

pub(super) async fn remove_dead_letter(
    pool: &Pool,
    key: &MessageKey,
    retry: bool,
) -> Result<bool, StoreError> {
    let mut statement = Statement::default();
    let sequence = statement.value(key.sequence);
    let (sender_type, sender_shard) =
        (statement.value(&*key.sender.entity_type), statement.value(key.sender.number));
    let sql = format!(
        "WITH letter AS (
           DELETE FROM airside_dead_letters
           WHERE (sequence, sender_type, sender_shard) = ({sequence}, {sender_type}, {sender_shard})
           RETURNING type, shard, entity, sequence, sender_type, sender_shard, sent_at, version, value
         ), retried AS (INSERT INTO airside_messages SELECT * FROM letter WHERE {retry})
         SELECT EXISTS (SELECT FROM letter) AS existed"
    );
    get(only_row(&pool.query(&sql, &statement).await?)?, "existed")
}

pub(super) async fn adopt(pool: &Pool, version: u64) -> Result<(), StoreError> {
    let mut statement = Statement::default();
    let version = statement.value(version);
    let sql = format!(
        "WITH freed AS (UPDATE airside_store SET quorum = NULL)
         UPDATE airside_shards SET fence = 0, version = greatest(version + 1, {version})"
    );
    pool.query(&sql, &statement).await.map(|_| ())
}
