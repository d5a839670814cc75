//! The queries that only read. SQLite's integers are signed, so a `u64` is stored with the same bits.

use std::sync::Arc;

use rusqlite::{Connection, OptionalExtension, Params, Row};

use crate::store::scan::{PageBuilder, ScannedRow};
use crate::store::{
    AppliedRequest, BACKLOGS_QUERY, Backlog, DeadLetter, EntityId, EventRange, EventRow, Hash,
    Message, MessageKey, Millis, Position, ROWS_PER_CALL, Reminder, ReminderCursor, Scan, ShardId,
    StateKey, StoreError, StoredValue,
};

type RowResult<T> = rusqlite::Result<T>;

pub(super) fn number(row: &Row<'_>, column: &str) -> RowResult<u64> {
    row.get(column).map(i64::cast_unsigned)
}

pub(super) fn optional_number(row: &Row<'_>, column: &str) -> RowResult<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(i64::cast_unsigned))
}

fn shard(row: &Row<'_>) -> RowResult<ShardId> {
    Ok(ShardId { entity_type: row.get("type")?, number: row.get("shard")? })
}

fn value(row: &Row<'_>) -> RowResult<StoredValue> {
    Ok(StoredValue::from_columns(row.get("version")?, row.get("value")?))
}

fn message(row: &Row<'_>) -> RowResult<Message> {
    let sender = ShardId { entity_type: row.get("sender_type")?, number: row.get("sender_shard")? };
    Ok(Message {
        shard: shard(row)?,
        entity: row.get("entity")?,
        key: MessageKey { sequence: number(row, "sequence")?, sender },
        sent_at: number(row, "sent_at")?,
        value: value(row)?,
    })
}

fn all_rows<T>(
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl FnMut(&Row<'_>) -> RowResult<T>,
) -> Result<Vec<T>, StoreError> {
    Ok(db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
}

/// Adds the rows of a query to `page`, and stops the query when the page has no more room.
fn fill<R: ScannedRow>(
    page: &mut PageBuilder<R>,
    db: &Connection,
    sql: &str,
    params: impl Params,
    read: impl Fn(&Row<'_>) -> RowResult<R>,
) -> Result<(), StoreError> {
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = statement.query(params)?;
    while page.has_room()
        && let Some(row) = rows.next()?
    {
        page.push(read(row)?);
    }
    Ok(())
}

pub(super) fn state(db: &Connection, key: &StateKey) -> Result<Option<StoredValue>, StoreError> {
    let sql = "SELECT version, value FROM airside_states WHERE type = ? AND entity = ?";
    Ok(db.prepare_cached(sql)?.query_row((&key.entity_type, &key.entity), value).optional()?)
}

pub(super) fn request(db: &Connection, key: Hash) -> Result<Option<AppliedRequest>, StoreError> {
    let read = |row: &Row<'_>| {
        Ok(AppliedRequest {
            key,
            fingerprint: row.get("fingerprint")?,
            reply: row.get("reply")?,
            expires: number(row, "expires")?,
        })
    };
    let sql = "SELECT * FROM airside_requests WHERE key = ?";
    Ok(db.prepare_cached(sql)?.query_row([&key[..]], read).optional()?)
}

pub(super) fn messages(db: &Connection, scan: &Scan<EntityId>) -> Result<Vec<Message>, StoreError> {
    let sql = "SELECT * FROM airside_messages WHERE type = ? AND shard = ? AND entity >= ?
               ORDER BY entity, sequence, sender_type, sender_shard";
    scan.collect(|shard, from, page| fill(page, db, sql, (&scan.entity_type, shard, from), message))
}

pub(super) fn reminders(
    db: &Connection,
    scan: &Scan<ReminderCursor>,
    now: Millis,
) -> Result<Vec<Reminder>, StoreError> {
    let sql = "SELECT * FROM airside_reminders
               WHERE type = ? AND shard = ? AND (due, entity, name) >= (?, ?, ?) AND due <= ?
               ORDER BY due, entity, name";
    let read = |row: &Row<'_>| {
        Ok(Reminder {
            shard: shard(row)?,
            entity: row.get("entity")?,
            name: row.get("name")?,
            due: number(row, "due")?,
            period: optional_number(row, "period")?,
            sequence: number(row, "sequence")?,
            value: value(row)?,
        })
    };
    scan.collect(|shard, ReminderCursor { due, entity, name }, page| {
        let params = (&scan.entity_type, shard, due.cast_signed(), entity, name, now.cast_signed());
        fill(page, db, sql, params, read)
    })
}

pub(super) fn next_reminder(
    db: &Connection,
    entity_type: &str,
    shard: u16,
    now: Millis,
) -> Result<Option<Millis>, StoreError> {
    let sql =
        "SELECT min(due) AS due FROM airside_reminders WHERE type = ? AND shard = ? AND due > ?";
    let params = (entity_type, shard, now.cast_signed());
    Ok(db.prepare_cached(sql)?.query_row(params, |row| optional_number(row, "due"))?)
}

pub(super) fn events(db: &Connection, scan: &Scan<u64>) -> Result<Vec<EventRow>, StoreError> {
    let sql =
        "SELECT * FROM airside_events WHERE type = ? AND shard = ? AND number >= ? ORDER BY number";
    let read = |row: &Row<'_>| {
        Ok(EventRow {
            shard: shard(row)?,
            number: number(row, "number")?,
            entity: row.get("entity")?,
            time: number(row, "time")?,
            value: value(row)?,
        })
    };
    scan.collect(|shard, from, page| {
        fill(page, db, sql, (&scan.entity_type, shard, from.cast_signed()), read)
    })
}

pub(super) fn event_ranges(
    db: &Connection,
    entity_type: &str,
) -> Result<Vec<EventRange>, StoreError> {
    let sql = "SELECT s.shard, s.last_event, e.number, e.time FROM airside_shards s
               LEFT JOIN airside_events e ON e.type = s.type AND e.shard = s.shard AND e.number =
                 (SELECT min(number) FROM airside_events WHERE type = s.type AND shard = s.shard)
               WHERE s.type = ? AND s.last_event > 0 ORDER BY s.shard";
    all_rows(db, sql, [entity_type], |row| {
        let first = optional_number(row, "number")?.zip(optional_number(row, "time")?);
        Ok(EventRange { shard: row.get("shard")?, first, last: number(row, "last_event")? })
    })
}

pub(super) fn positions(db: &Connection) -> Result<Vec<Position>, StoreError> {
    all_rows(db, "SELECT * FROM airside_positions ORDER BY projection, type, shard", [], |row| {
        let projection: Arc<str> = row.get("projection")?;
        Ok(Position { projection, source: shard(row)?, number: number(row, "number")? })
    })
}

pub(super) fn backlogs(db: &Connection) -> Result<Vec<Backlog>, StoreError> {
    all_rows(db, BACKLOGS_QUERY, [], |row| {
        Ok(Backlog {
            entity_type: row.get("type")?,
            messages: number(row, "messages")?,
            oldest_sent_at: optional_number(row, "oldest")?,
            dead_letters: number(row, "dead_letters")?,
        })
    })
}

pub(super) fn dead_letters(db: &Connection) -> Result<Vec<DeadLetter>, StoreError> {
    let sql = "SELECT * FROM airside_dead_letters ORDER BY sent_at, sequence LIMIT ?";
    all_rows(db, sql, [ROWS_PER_CALL as i64], |row| {
        Ok(DeadLetter { message: message(row)?, cause: row.get("cause")? })
    })
}
