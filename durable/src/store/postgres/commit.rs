//! Committing a batch.
//!
//! Nearly always every shard is accepted, and one statement is enough. Otherwise that statement rolls
//! back, a second one finds out which shards are refused, and the others are written again.

use std::collections::BTreeMap;

use tokio_postgres::error::SqlState;

use super::columns::{number, optional_number, shard, shard_head};
use super::commit_statement;
use super::pool::Pool;
use super::statement::Statement;
use crate::store::commit::ShardRow;
use crate::store::{Batch, CommitOutcome, ShardCommit, ShardId, StoreError};

pub(super) async fn commit(pool: &Pool, batch: &Batch) -> Result<Vec<CommitOutcome>, StoreError> {
    let mut outcomes = vec![CommitOutcome::Applied; batch.shards.len()];
    // Every statement locks rows in the order of their keys, so no two can deadlock.
    let mut undecided = Vec::from_iter(batch.shards.iter().enumerate());
    undecided.sort_by_key(|(_, commit)| &commit.shard);
    while !undecided.is_empty() {
        let shards = Vec::from_iter(undecided.iter().map(|(_, commit)| *commit));
        let (sql, statement) = commit_statement::build(batch.id, shards.clone());
        match pool.commit(&sql, &statement).await? {
            Ok(_) => break,
            // This is how the statement reports that the row of some shard does not match.
            Err(error) if error.code() == Some(&SqlState::DIVISION_BY_ZERO) => {}
            Err(error) => return Err(error.into()),
        }
        let rows = lock_and_read(pool, &shards).await?;
        undecided.retain(|(index, commit)| {
            let row = rows.get(&commit.shard).copied().unwrap_or_default();
            match row.after_commit(batch.id, commit) {
                Ok(_) => true,
                Err(outcome) => {
                    outcomes[*index] = outcome;
                    false
                }
            }
        });
    }
    Ok(outcomes)
}

/// Reads the rows of `shards`. Taking their locks is a write, so this waits for an earlier attempt
/// that is still running, and for a synchronous standby to have that attempt.
async fn lock_and_read(
    pool: &Pool,
    shards: &[&ShardCommit],
) -> Result<BTreeMap<ShardId, ShardRow>, StoreError> {
    let mut statement = Statement::default();
    let types = statement.column(shards, |commit| &*commit.shard.entity_type);
    let numbers = statement.column(shards, |commit| commit.shard.number);
    let sql = format!(
        "SELECT s.* FROM unnest({types}, {numbers}) AS r (type, shard)
         JOIN airside_shards s USING (type, shard) ORDER BY s.type, s.shard FOR UPDATE OF s"
    );
    let mut rows = BTreeMap::new();
    for row in &pool.commit(&sql, &statement).await?? {
        let head = shard_head(row)?;
        let last_batch = optional_number(row, "last_batch")?;
        rows.insert(shard(row)?, ShardRow { fence: number(row, "fence")?, head, last_batch });
    }
    Ok(rows)
}
