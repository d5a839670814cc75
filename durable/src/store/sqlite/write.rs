//! The statements that write. Each function runs inside a transaction.

use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::read::{number, optional_number};
use crate::store::commit::ShardRow;
use crate::store::identity::Identity;
use crate::store::{
    Batch, CommitOutcome, Message, MessageKey, Millis, ROWS_PER_CALL, ShardClaim, ShardCommit,
    ShardHead, ShardId, StoreError,
};

/// Runs a statement, and returns how many rows it changed.
fn run(db: &Connection, sql: &str, params: impl Params) -> Result<usize, StoreError> {
    Ok(db.prepare_cached(sql)?.execute(params)?)
}

fn shard_row(db: &Connection, shard: &ShardId) -> Result<ShardRow, StoreError> {
    let read = |row: &Row<'_>| {
        let head =
            ShardHead { version: number(row, "version")?, last_event: number(row, "last_event")? };
        Ok(ShardRow {
            fence: number(row, "fence")?,
            head,
            last_batch: optional_number(row, "last_batch")?,
        })
    };
    let mut query =
        db.prepare_cached("SELECT * FROM airside_shards WHERE type = ? AND shard = ?")?;
    Ok(query.query_row((&shard.entity_type, shard.number), read).optional()?.unwrap_or_default())
}

fn set_shard_row(db: &Connection, shard: &ShardId, row: ShardRow) -> Result<(), StoreError> {
    let ShardRow { fence, head, last_batch } = row;
    let values = params![
        shard.entity_type,
        shard.number,
        fence.cast_signed(),
        head.version.cast_signed(),
        head.last_event.cast_signed(),
        last_batch.map(u64::cast_signed),
    ];
    run(db, "REPLACE INTO airside_shards VALUES (?, ?, ?, ?, ?, ?)", values).map(|_| ())
}

pub(super) fn claim(
    db: &Connection,
    id: &str,
    group: u64,
    claims: &[ShardClaim],
) -> Result<Vec<Option<ShardHead>>, StoreError> {
    let identity = db.query_row("SELECT id, quorum FROM airside_store", [], |row| {
        Ok(Identity { id: row.get("id")?, group: optional_number(row, "quorum")? })
    })?;
    identity.check(id, group)?;
    run(db, "UPDATE airside_store SET quorum = ? WHERE quorum IS NULL", [group.cast_signed()])?;
    let mut heads = Vec::new();
    for ShardClaim { shard, fence } in claims {
        let claimed = shard_row(db, shard)?.after_claim(*fence);
        if let Some(row) = claimed {
            set_shard_row(db, shard, row)?;
        }
        heads.push(claimed.map(|row| row.head));
    }
    Ok(heads)
}

pub(super) fn commit(db: &Connection, batch: &Batch) -> Result<Vec<CommitOutcome>, StoreError> {
    let mut outcomes = Vec::new();
    for commit in &batch.shards {
        match shard_row(db, &commit.shard)?.after_commit(batch.id, commit) {
            Ok(row) => {
                set_shard_row(db, &commit.shard, row)?;
                write_states(db, commit)?;
                write_reminders(db, commit)?;
                write_messages(db, commit)?;
                write_records(db, commit)?;
                outcomes.push(CommitOutcome::Applied);
            }
            Err(outcome) => outcomes.push(outcome),
        }
    }
    Ok(outcomes)
}

fn write_states(db: &Connection, commit: &ShardCommit) -> Result<(), StoreError> {
    let entity_type = &commit.shard.entity_type;
    for (entity, state) in &commit.states {
        if let Some(state) = state {
            let values = (entity_type, entity, state.version, &state.bytes);
            run(db, "REPLACE INTO airside_states VALUES (?, ?, ?, ?)", values)?;
        } else {
            let sql = "DELETE FROM airside_states WHERE type = ? AND entity = ?";
            run(db, sql, (entity_type, entity))?;
        }
    }
    Ok(())
}

fn write_reminders(db: &Connection, commit: &ShardCommit) -> Result<(), StoreError> {
    let ShardId { entity_type, number } = &commit.shard;
    for entity in &commit.cleared_reminders {
        run(
            db,
            "DELETE FROM airside_reminders WHERE type = ? AND entity = ?",
            (entity_type, entity),
        )?;
    }
    for ((entity, name), reminder) in &commit.reminders {
        if let Some(reminder) = reminder {
            let values = params![
                entity_type,
                number,
                entity,
                name,
                reminder.due.cast_signed(),
                reminder.period.map(u64::cast_signed),
                reminder.sequence.cast_signed(),
                reminder.value.version,
                reminder.value.bytes,
            ];
            run(db, "REPLACE INTO airside_reminders VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", values)?;
        } else {
            let sql = "DELETE FROM airside_reminders WHERE type = ? AND entity = ? AND name = ?";
            run(db, sql, (entity_type, entity, name))?;
        }
    }
    Ok(())
}

/// Inserts `message` as a dead letter if it has a `cause`, and otherwise as a message.
fn insert_message(
    db: &Connection,
    message: &Message,
    cause: Option<&str>,
) -> Result<usize, StoreError> {
    let Message { shard, entity, key, sent_at, value } = message;
    let values = params![
        shard.entity_type,
        shard.number,
        entity,
        key.sequence.cast_signed(),
        key.sender.entity_type,
        key.sender.number,
        sent_at.cast_signed(),
        value.version,
        value.bytes,
        cause,
    ];
    match cause {
        Some(_) => run(
            db,
            "REPLACE INTO airside_dead_letters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            values,
        ),
        None => {
            run(db, "INSERT INTO airside_messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", &values[..9])
        }
    }
}

fn write_messages(db: &Connection, commit: &ShardCommit) -> Result<(), StoreError> {
    let ShardId { entity_type, number } = &commit.shard;
    for (entity, MessageKey { sequence, sender }) in &commit.handled {
        let sql = "DELETE FROM airside_messages WHERE type = ? AND shard = ? AND entity = ?
                   AND sequence = ? AND sender_type = ? AND sender_shard = ?";
        let sequence = sequence.cast_signed();
        run(db, sql, (entity_type, number, entity, sequence, &sender.entity_type, sender.number))?;
    }
    for message in &commit.sent {
        insert_message(db, message, None)?;
    }
    for letter in &commit.dead_letters {
        insert_message(db, &letter.message, Some(&letter.cause))?;
    }
    Ok(())
}

/// Writes the events, the applied requests and the positions.
fn write_records(db: &Connection, commit: &ShardCommit) -> Result<(), StoreError> {
    for event in &commit.events {
        let values = params![
            event.shard.entity_type,
            event.shard.number,
            event.number.cast_signed(),
            event.entity,
            event.time.cast_signed(),
            event.value.version,
            event.value.bytes,
        ];
        run(db, "INSERT INTO airside_events VALUES (?, ?, ?, ?, ?, ?, ?)", values)?;
    }
    for request in &commit.requests {
        let values =
            (&request.key[..], &request.fingerprint, &request.reply, request.expires.cast_signed());
        run(db, "REPLACE INTO airside_requests VALUES (?, ?, ?, ?)", values)?;
    }
    for position in &commit.positions {
        let ShardId { entity_type, number } = &position.source;
        let values = (&position.projection, entity_type, number, position.number.cast_signed());
        run(db, "REPLACE INTO airside_positions VALUES (?, ?, ?, ?)", values)?;
    }
    Ok(())
}

pub(super) fn delete_events(
    db: &Connection,
    entity_type: &str,
    up_to: &[(u16, u64)],
    before: Millis,
) -> Result<(), StoreError> {
    let sql =
        "DELETE FROM airside_events WHERE type = ? AND shard = ? AND number <= ? AND time < ?";
    for (shard, last) in up_to {
        run(db, sql, (entity_type, shard, last.cast_signed(), before.cast_signed()))?;
    }
    Ok(())
}

pub(super) fn forget_projection(db: &Connection, name: &str) -> Result<bool, StoreError> {
    let existed = run(db, "DELETE FROM airside_positions WHERE projection = ?", [name])? > 0;
    if existed {
        run(db, "DELETE FROM airside_states WHERE type = ?", [name])?;
    }
    Ok(existed)
}

pub(super) fn expire_requests(db: &Connection, now: Millis) -> Result<usize, StoreError> {
    let sql = "DELETE FROM airside_requests
               WHERE key IN (SELECT key FROM airside_requests WHERE expires <= ? LIMIT ?)";
    run(db, sql, (now.cast_signed(), ROWS_PER_CALL as i64))
}

pub(super) fn remove_dead_letter(
    db: &Connection,
    key: &MessageKey,
    retry: bool,
) -> Result<bool, StoreError> {
    const LETTER: &str =
        "FROM airside_dead_letters WHERE sequence = ? AND sender_type = ? AND sender_shard = ?";
    let key = (key.sequence.cast_signed(), &key.sender.entity_type, key.sender.number);
    if retry {
        let sql = format!(
            "INSERT INTO airside_messages SELECT type, shard, entity, sequence, sender_type,
             sender_shard, sent_at, version, value {LETTER}"
        );
        run(db, &sql, key)?;
    }
    Ok(run(db, &format!("DELETE {LETTER}"), key)? > 0)
}

pub(super) fn adopt(db: &Connection, version: u64) -> Result<(), StoreError> {
    run(db, "UPDATE airside_store SET quorum = NULL", [])?;
    let sql = "UPDATE airside_shards SET fence = 0, version = max(version + 1, ?)";
    run(db, sql, [version.cast_signed()]).map(|_| ())
}
