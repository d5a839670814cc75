//! The queries that only read.

use tokio_postgres::Row;

use super::columns::{get, number, only_row, optional_number, shard, shard_number, text, value};
use super::pool::Pool;
use super::statement::Statement;
use crate::store::scan::PAGE_BYTES;
use crate::store::{
    AppliedRequest, BACKLOGS_QUERY, Backlog, DeadLetter, EntityId, EventRange, EventRow, Hash,
    Message, MessageKey, Millis, Position, ROWS_PER_CALL, Reminder, ReminderCursor, Scan, ShardId,
    StateKey, StoreError, StoredValue,
};

async fn all_rows<T>(
    pool: &Pool,
    sql: &str,
    statement: &Statement<'_>,
    read: impl Fn(&Row) -> Result<T, StoreError>,
) -> Result<Vec<T>, StoreError> {
    pool.query(sql, statement).await?.iter().map(read).collect()
}

pub(super) async fn now(pool: &Pool) -> Result<Millis, StoreError> {
    let sql = "SELECT floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now";
    number(only_row(&pool.query(sql, &Statement::default()).await?)?, "now")
}

pub(super) async fn states(
    pool: &Pool,
    keys: &[StateKey],
) -> Result<Vec<Option<StoredValue>>, StoreError> {
    let mut statement = Statement::default();
    let types = statement.column(keys, |key| &*key.entity_type);
    let entities = statement.column(keys, |key| key.entity.as_bytes());
    let sql = format!(
        "SELECT s.* FROM unnest({types}, {entities}) WITH ORDINALITY AS k (type, entity, place)
         LEFT JOIN LATERAL (
           SELECT version, value FROM airside_states WHERE type = k.type AND entity = k.entity LIMIT 1
         ) AS s ON true ORDER BY place"
    );
    all_rows(pool, &sql, &statement, |row| {
        optional_number(row, "version")?.map(|_| value(row)).transpose()
    })
    .await
}

pub(super) async fn requests(
    pool: &Pool,
    keys: &[Hash],
) -> Result<Vec<Option<AppliedRequest>>, StoreError> {
    let mut statement = Statement::default();
    let wanted = statement.column(keys, |key| &key[..]);
    let sql = format!(
        "SELECT r.* FROM unnest({wanted}) WITH ORDINALITY AS k (key, place)
         LEFT JOIN LATERAL (
           SELECT fingerprint, reply, expires FROM airside_requests WHERE key = k.key LIMIT 1
         ) AS r ON true ORDER BY place"
    );
    let mut found = Vec::new();
    for (row, &key) in pool.query(&sql, &statement).await?.iter().zip(keys) {
        let (fingerprint, reply) = (get(row, "fingerprint")?, get(row, "reply")?);
        let expires = optional_number(row, "expires")?;
        found.push(expires.map(|expires| AppliedRequest { key, fingerprint, reply, expires }));
    }
    Ok(found)
}

/// The parts of a scan's query that depend on the table.
struct ScanQuery<'a> {
    table: &'a str,
    /// The columns by which a shard's rows are sorted.
    order: &'a str,
    /// The arrays of the cursors, by name. They are the columns of a table `c`.
    cursors: Vec<(&'a str, String)>,
    condition: &'a str,
}

/// Returns the SQL of a scan. A running total of the values' sizes ends the page.
fn scan_sql<'a, C>(
    statement: &mut Statement<'a>,
    scan: &'a Scan<C>,
    query: ScanQuery<'_>,
) -> String {
    let ScanQuery { table, order, cursors, condition } = query;
    let (names, arrays): (Vec<_>, Vec<_>) = cursors.into_iter().unzip();
    let (names, arrays) = (names.join(", "), arrays.join(", "));
    let entity_type = statement.value(&*scan.entity_type);
    let shards = statement.column(&scan.cursors, |(shard, _)| *shard);
    let limit = scan.rows_per_shard();
    format!(
        "SELECT * FROM (
           SELECT r.*, place, sum(length(value)) OVER (ORDER BY place, {order} ROWS UNBOUNDED PRECEDING) AS total
           FROM unnest({shards}, {arrays}) WITH ORDINALITY AS c (of_shard, {names}, place),
           LATERAL (
             SELECT * FROM {table} WHERE type = {entity_type} AND shard = of_shard AND {condition}
             ORDER BY {order} LIMIT {limit}
           ) AS r
         ) AS page WHERE total - length(value) < {PAGE_BYTES} ORDER BY place, {order}"
    )
}

fn message(row: &Row) -> Result<Message, StoreError> {
    let entity_type = get::<&str>(row, "sender_type")?.into();
    let sender = ShardId { entity_type, number: shard_number(row, "sender_shard")? };
    Ok(Message {
        shard: shard(row)?,
        entity: text(row, "entity")?,
        key: MessageKey { sequence: number(row, "sequence")?, sender },
        sent_at: number(row, "sent_at")?,
        value: value(row)?,
    })
}

pub(super) async fn messages(
    pool: &Pool,
    scan: &Scan<EntityId>,
) -> Result<Vec<Message>, StoreError> {
    let mut statement = Statement::default();
    let query = ScanQuery {
        table: "airside_messages",
        order: "entity, sequence, sender_type, sender_shard",
        cursors: vec![(
            "from_entity",
            statement.column(&scan.cursors, |(_, from)| from.as_bytes()),
        )],
        condition: "entity >= from_entity",
    };
    all_rows(pool, &scan_sql(&mut statement, scan, query), &statement, message).await
}

pub(super) async fn reminders(
    pool: &Pool,
    scan: &Scan<ReminderCursor>,
    now: Millis,
) -> Result<Vec<Reminder>, StoreError> {
    let mut statement = Statement::default();
    let now = statement.value(now);
    let query = ScanQuery {
        table: "airside_reminders",
        order: "due, entity, name",
        cursors: vec![
            ("from_due", statement.column(&scan.cursors, |(_, from)| from.due)),
            ("from_entity", statement.column(&scan.cursors, |(_, from)| from.entity.as_bytes())),
            ("from_name", statement.column(&scan.cursors, |(_, from)| from.name.as_bytes())),
        ],
        condition: &format!(
            "(due, entity, name) >= (from_due, from_entity, from_name) AND due <= {now}"
        ),
    };
    let read = |row: &Row| {
        Ok(Reminder {
            shard: shard(row)?,
            entity: text(row, "entity")?,
            name: text(row, "name")?,
            due: number(row, "due")?,
            period: optional_number(row, "period")?,
            sequence: number(row, "sequence")?,
            value: value(row)?,
        })
    };
    all_rows(pool, &scan_sql(&mut statement, scan, query), &statement, read).await
}

pub(super) async fn next_reminders(
    pool: &Pool,
    entity_type: &str,
    shards: &[u16],
    now: Millis,
) -> Result<Vec<Option<Millis>>, StoreError> {
    let mut statement = Statement::default();
    let (entity_type, now) = (statement.value(entity_type), statement.value(now));
    let shards = statement.column(shards, |shard| *shard);
    let sql = format!(
        "SELECT (SELECT due FROM airside_reminders
                 WHERE type = {entity_type} AND shard = of_shard AND due > {now} ORDER BY due LIMIT 1)
         FROM unnest({shards}) WITH ORDINALITY AS s (of_shard, place) ORDER BY place"
    );
    all_rows(pool, &sql, &statement, |row| optional_number(row, "due")).await
}

pub(super) async fn events(pool: &Pool, scan: &Scan<u64>) -> Result<Vec<EventRow>, StoreError> {
    let mut statement = Statement::default();
    let query = ScanQuery {
        table: "airside_events",
        order: "number",
        cursors: vec![("from_number", statement.column(&scan.cursors, |(_, from)| *from))],
        condition: "number >= from_number",
    };
    let read = |row: &Row| {
        Ok(EventRow {
            shard: shard(row)?,
            number: number(row, "number")?,
            entity: text(row, "entity")?,
            time: number(row, "time")?,
            value: value(row)?,
        })
    };
    all_rows(pool, &scan_sql(&mut statement, scan, query), &statement, read).await
}

pub(super) async fn event_ranges(
    pool: &Pool,
    entity_type: &str,
) -> Result<Vec<EventRange>, StoreError> {
    let mut statement = Statement::default();
    let entity_type = statement.value(entity_type);
    let sql = format!(
        "SELECT s.shard, s.last_event, e.* FROM airside_shards s LEFT JOIN LATERAL (
           SELECT number, time FROM airside_events WHERE type = s.type AND shard = s.shard
           ORDER BY number LIMIT 1
         ) AS e ON true WHERE s.type = {entity_type} AND s.last_event > 0 ORDER BY s.shard"
    );
    let read = |row: &Row| {
        let first = optional_number(row, "number")?.zip(optional_number(row, "time")?);
        Ok(EventRange {
            shard: shard_number(row, "shard")?,
            first,
            last: number(row, "last_event")?,
        })
    };
    all_rows(pool, &sql, &statement, read).await
}

pub(super) async fn positions(pool: &Pool) -> Result<Vec<Position>, StoreError> {
    let sql = "SELECT * FROM airside_positions ORDER BY projection, type, shard";
    let read = |row: &Row| {
        let projection = get::<&str>(row, "projection")?.into();
        Ok(Position { projection, source: shard(row)?, number: number(row, "number")? })
    };
    all_rows(pool, sql, &Statement::default(), read).await
}

pub(super) async fn backlogs(pool: &Pool) -> Result<Vec<Backlog>, StoreError> {
    let read = |row: &Row| {
        Ok(Backlog {
            entity_type: get::<&str>(row, "type")?.into(),
            messages: number(row, "messages")?,
            oldest_sent_at: optional_number(row, "oldest")?,
            dead_letters: number(row, "dead_letters")?,
        })
    };
    all_rows(pool, BACKLOGS_QUERY, &Statement::default(), read).await
}

pub(super) async fn dead_letters(pool: &Pool) -> Result<Vec<DeadLetter>, StoreError> {
    let sql = format!(
        "SELECT * FROM airside_dead_letters ORDER BY sent_at, sequence LIMIT {ROWS_PER_CALL}"
    );
    let read = |row: &Row| {
        Ok(DeadLetter { message: message(row)?, cause: text(row, "cause")?.to_string() })
    };
    all_rows(pool, &sql, &Statement::default(), read).await
}
