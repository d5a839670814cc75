//! Claiming shards, even from an owner that is frozen in the middle of a commit.

use std::collections::BTreeMap;

use super::columns::{get, only_row, optional_number, shard, shard_head};
use super::pool::{Pool, STATEMENT_MARK};
use super::statement::Statement;
use crate::store::identity::Identity;
use crate::store::{ShardClaim, ShardHead, StoreError};

/// How long a claim waits for an earlier owner's commit, before it ends that owner's connection.
const LOCK_TIMEOUT: &str = "1s";

pub(super) async fn claim(
    pool: &Pool,
    id: &str,
    group: u64,
    claims: &[ShardClaim],
) -> Result<Vec<Option<ShardHead>>, StoreError> {
    bind_to_group(pool, id, group).await?;
    match raise_fences(pool, group, claims).await {
        Err(StoreError::Locked(_)) => {
            end_blocking_connections(pool, claims).await?;
            raise_fences(pool, group, claims).await
        }
        result => result,
    }
}

async fn bind_to_group(pool: &Pool, id: &str, group: u64) -> Result<(), StoreError> {
    let mut statement = Statement::default();
    let (id_value, group_value) = (statement.value(id), statement.value(group));
    // The `SELECT` sees the row as it was before the `UPDATE`. If another group wins the row at the
    // same moment, `raise_fences` finds that out.
    let sql = format!(
        "WITH bound AS (UPDATE airside_store SET quorum = {group_value} WHERE id = {id_value} AND quorum IS NULL)
         SELECT id, quorum FROM airside_store"
    );
    let rows = pool.query(&sql, &statement).await?;
    let row = only_row(&rows)?;
    Identity { id: get(row, "id")?, group: optional_number(row, "quorum")? }.check(id, group)
}

fn claims_table<'a>(statement: &mut Statement<'a>, claims: &'a [ShardClaim]) -> String {
    let types = statement.column(claims, |claim| &*claim.shard.entity_type);
    let shards = statement.column(claims, |claim| claim.shard.number);
    let fences = statement.column(claims, |claim| claim.fence);
    format!("unnest({types}, {shards}, {fences}) AS c (type, shard, fence)")
}

async fn raise_fences(
    pool: &Pool,
    group: u64,
    claims: &[ShardClaim],
) -> Result<Vec<Option<ShardHead>>, StoreError> {
    let mut statement = Statement::default();
    let table = claims_table(&mut statement, claims);
    let group = statement.value(group);
    // Rows are locked in the same order as in a commit, so the two cannot deadlock.
    let sql = format!(
        r#"INSERT INTO airside_shards AS s
           SELECT type, shard, fence, 1, 0, NULL FROM {table}
           WHERE (SELECT set_config('lock_timeout', '{LOCK_TIMEOUT}', true)) IS NOT NULL
             AND (SELECT quorum FROM airside_store) = {group}
           ORDER BY type COLLATE "C", shard
           ON CONFLICT (type, shard) DO UPDATE SET fence = excluded.fence, version = s.version + 1
           WHERE s.fence <= excluded.fence
           RETURNING type, shard, version, last_event"#
    );
    let mut heads = BTreeMap::new();
    for row in &pool.query(&sql, &statement).await? {
        heads.insert(shard(row)?, shard_head(row)?);
    }
    Ok(claims.iter().map(|claim| heads.remove(&claim.shard)).collect())
}

/// Ends the connections of earlier owners that hold the lock of a claimed row. The `xmax` of a locked
/// row is the transaction that holds the lock.
async fn end_blocking_connections(pool: &Pool, claims: &[ShardClaim]) -> Result<(), StoreError> {
    let mut statement = Statement::default();
    let table = claims_table(&mut statement, claims);
    let mark = statement.value(STATEMENT_MARK);
    let sql = format!(
        "SELECT pg_terminate_backend(pid) FROM (
           SELECT DISTINCT a.pid FROM {table}
           JOIN airside_shards s USING (type, shard)
           JOIN pg_stat_activity a ON a.backend_xid = s.xmax
           WHERE s.fence <= c.fence AND starts_with(a.query, {mark})
         ) AS blocking"
    );
    let ended = pool.query(&sql, &statement).await?.len();
    if ended > 0 {
        tracing::warn!(
            ended,
            "ended connections to PostgreSQL that kept shards locked after a move"
        );
    }
    Ok(())
}
