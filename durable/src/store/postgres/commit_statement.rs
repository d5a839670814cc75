//! The one statement that writes a batch.
//!
//! It has a clause for a table only if the batch has rows for it, and no joins, because the server
//! plans an unnamed statement every time.
//!
//! A row to delete is found in a `LATERAL` subquery, which forces an index lookup. A plain join
//! would be planned from statistics, which are always wrong for a table that is used as a queue.

use super::statement::Statement;
use crate::store::{Message, MessageKey, ShardCommit, StoredValue};

/// A row of the batch, with the shard that writes it.
struct BatchRow<'a, R> {
    commit: &'a ShardCommit,
    row: R,
}

impl<'a, R> BatchRow<'a, R> {
    fn entity_type(&self) -> &'a str {
        &self.commit.shard.entity_type
    }
}

struct WrittenState<'a> {
    entity: &'a str,
    state: &'a StoredValue,
}

struct DeletedReminder<'a> {
    entity: &'a str,
    name: &'a str,
}

/// A message, or a dead letter if it has a `cause`.
struct WrittenMessage<'a> {
    message: &'a Message,
    cause: Option<&'a str>,
}

struct HandledMessage<'a> {
    entity: &'a str,
    key: &'a MessageKey,
}

/// A statement that is being put together.
struct CommitStatement<'a> {
    shards: Vec<&'a ShardCommit>,
    parameters: Statement<'a>,
    /// The statements that write the rows.
    clauses: Vec<String>,
}

/// Adds an array for each named column of `$rows`, and returns the SQL of a table `r` that has those
/// columns. Returns `None` if there are no rows.
macro_rules! table {
    ($statement:expr, $rows:expr, |$row:ident| { $($name:literal => $element:expr),* $(,)? }) => {{
        let rows = &$rows;
        (!rows.is_empty()).then(|| {
            let arrays = [$($statement.parameters.column(rows, |$row| $element)),*];
            format!("unnest({}) AS r ({})", arrays.join(", "), [$($name),*].join(", "))
        })
    }};
}

/// Returns the SQL and the parameters that write `shards`, which must be sorted, for the batch `id`.
/// If the row of any shard does not match, the statement fails with a division by zero.
pub(super) fn build<'a>(id: u64, shards: Vec<&'a ShardCommit>) -> (String, Statement<'a>) {
    let mut statement =
        CommitStatement { shards, parameters: Statement::default(), clauses: Vec::new() };
    statement.add_states();
    statement.add_reminders();
    statement.add_messages();
    statement.add_records();
    (statement.finish(id), statement.parameters)
}

impl<'a> CommitStatement<'a> {
    /// Collects the rows that `of_shard` selects from each shard of the batch.
    fn rows<R, I: Iterator<Item = R>>(
        &self,
        of_shard: impl Fn(&'a ShardCommit) -> I,
    ) -> Vec<BatchRow<'a, R>> {
        let mut rows = Vec::new();
        for &commit in &self.shards {
            rows.extend(of_shard(commit).map(|row| BatchRow { commit, row }));
        }
        rows
    }

    /// Inserts `columns` of `rows`, which are all the columns of `table` in their order.
    fn insert(&mut self, table: &str, columns: &str, rows: Option<String>, on_conflict: &str) {
        if let Some(rows) = rows {
            let clause = format!("INSERT INTO {table} SELECT {columns} FROM {rows} {on_conflict}");
            self.clauses.push(clause);
        }
    }

    /// Deletes each row `t` of `table` that meets `condition` for one of `rows`.
    fn delete(&mut self, table: &str, rows: Option<String>, condition: &str) {
        if let Some(rows) = rows {
            self.clauses.push(format!(
                "DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                   SELECT found.ctid FROM {rows},
                   LATERAL (SELECT ctid FROM {table} t WHERE {condition} OFFSET 0) AS found))"
            ));
        }
    }

    fn add_states(&mut self) {
        let written = self.rows(|commit| {
            commit
                .states
                .iter()
                .filter_map(|(entity, state)| Some(WrittenState { entity, state: state.as_ref()? }))
        });
        let written = table!(self, written, |it| {
            "type" => it.entity_type(),
            "entity" => it.row.entity.as_bytes(),
            "version" => u64::from(it.row.state.version),
            "value" => &it.row.state.bytes[..],
        });
        let replace = "ON CONFLICT (type, entity) DO UPDATE SET version = excluded.version, value = excluded.value";
        self.insert("airside_states", "type, entity, version, value", written, replace);

        let deleted = self.rows(|commit| {
            commit.states.iter().filter(|(_, state)| state.is_none()).map(|(entity, _)| entity)
        });
        let deleted = table!(self, deleted, |it| {
            "type" => it.entity_type(),
            "entity" => it.row.as_bytes(),
        });
        self.delete("airside_states", deleted, "t.type = r.type AND t.entity = r.entity");
    }

    fn add_reminders(&mut self) {
        let written = self.rows(|commit| commit.reminders.values().flatten());
        let written = table!(self, written, |it| {
            "type" => it.entity_type(),
            "shard" => it.commit.shard.number,
            "entity" => it.row.entity.as_bytes(),
            "name" => it.row.name.as_bytes(),
            "due" => it.row.due,
            "period" => it.row.period,
            "sequence" => it.row.sequence,
            "version" => u64::from(it.row.value.version),
            "value" => &it.row.value.bytes[..],
        });
        let columns = "type, shard, entity, name, due, period, sequence, version, value";
        let replace = "ON CONFLICT (type, entity, name) DO UPDATE SET due = excluded.due,
            period = excluded.period, sequence = excluded.sequence, version = excluded.version,
            value = excluded.value";
        self.insert("airside_reminders", columns, written.clone(), replace);

        let deleted = self.rows(|commit| {
            let cancelled = commit.reminders.iter().filter(|(_, reminder)| reminder.is_none());
            cancelled.map(|((entity, name), _)| DeletedReminder { entity, name })
        });
        let deleted = table!(self, deleted, |it| {
            "type" => it.entity_type(),
            "entity" => it.row.entity.as_bytes(),
            "name" => it.row.name.as_bytes(),
        });
        self.delete(
            "airside_reminders",
            deleted,
            "t.type = r.type AND t.entity = r.entity AND t.name = r.name",
        );

        let cleared = self.rows(|commit| commit.cleared_reminders.iter());
        let cleared = table!(self, cleared, |it| {
            "type" => it.entity_type(),
            "entity" => it.row.as_bytes(),
        });
        // The clauses run in no particular order, so this one must spare the rows that are written.
        let spared = written.map(|written| {
            format!(
                "AND (t.type, t.entity, t.name) NOT IN (SELECT type, entity, name FROM {written})"
            )
        });
        let condition =
            format!("t.type = r.type AND t.entity = r.entity {}", spared.unwrap_or_default());
        self.delete("airside_reminders", cleared, &condition);
    }

    /// Inserts messages, or dead letters, which have a cause as well.
    fn insert_messages(
        &mut self,
        table: &str,
        rows: &[BatchRow<'a, WrittenMessage<'a>>],
        last_columns: &str,
    ) {
        let rows = table!(self, rows, |it| {
            "type" => &*it.row.message.shard.entity_type,
            "shard" => it.row.message.shard.number,
            "entity" => it.row.message.entity.as_bytes(),
            "sequence" => it.row.message.key.sequence,
            "sender_type" => &*it.row.message.key.sender.entity_type,
            "sender_shard" => it.row.message.key.sender.number,
            "sent_at" => it.row.message.sent_at,
            "version" => u64::from(it.row.message.value.version),
            "value" => &it.row.message.value.bytes[..],
            "cause" => it.row.cause.map(str::as_bytes),
        });
        let columns = format!(
            "type, shard, entity, sequence, sender_type, sender_shard, sent_at, version, {last_columns}"
        );
        self.insert(table, &columns, rows, "");
    }

    fn add_messages(&mut self) {
        let sent = self.rows(|commit| {
            commit.sent.iter().map(|message| WrittenMessage { message, cause: None })
        });
        self.insert_messages("airside_messages", &sent, "value");
        let dead = self.rows(|commit| {
            commit.dead_letters.iter().map(|letter| WrittenMessage {
                message: &letter.message,
                cause: Some(&*letter.cause),
            })
        });
        self.insert_messages("airside_dead_letters", &dead, "value, cause");

        let handled = self.rows(|commit| {
            commit.handled.iter().map(|(entity, key)| HandledMessage { entity, key })
        });
        let handled = table!(self, handled, |it| {
            "type" => it.entity_type(),
            "shard" => it.commit.shard.number,
            "entity" => it.row.entity.as_bytes(),
            "sequence" => it.row.key.sequence,
            "sender_type" => &*it.row.key.sender.entity_type,
            "sender_shard" => it.row.key.sender.number,
        });
        let condition = "(t.type, t.shard, t.entity, t.sequence, t.sender_type, t.sender_shard)
            = (r.type, r.shard, r.entity, r.sequence, r.sender_type, r.sender_shard)";
        self.delete("airside_messages", handled, condition);
    }

    /// Adds the events, the applied requests and the positions.
    fn add_records(&mut self) {
        let events = self.rows(|commit| commit.events.iter());
        let events = table!(self, events, |it| {
            "type" => it.entity_type(),
            "shard" => it.commit.shard.number,
            "number" => it.row.number,
            "entity" => it.row.entity.as_bytes(),
            "time" => it.row.time,
            "version" => u64::from(it.row.value.version),
            "value" => &it.row.value.bytes[..],
        });
        self.insert(
            "airside_events",
            "type, shard, number, entity, time, version, value",
            events,
            "",
        );

        let requests = self.rows(|commit| commit.requests.iter());
        let requests = table!(self, requests, |it| {
            "key" => &it.row.key[..],
            "fingerprint" => it.row.fingerprint.as_deref(),
            "reply" => it.row.reply.as_deref(),
            "expires" => it.row.expires,
        });
        self.insert("airside_requests", "key, fingerprint, reply, expires", requests, "");

        let positions = self.rows(|commit| commit.positions.iter());
        let positions = table!(self, positions, |it| {
            "projection" => &*it.row.projection,
            "type" => &*it.row.source.entity_type,
            "shard" => it.row.source.number,
            "number" => it.row.number,
        });
        let replace =
            "ON CONFLICT (projection, type, shard) DO UPDATE SET number = excluded.number";
        self.insert("airside_positions", "projection, type, shard, number", positions, replace);
    }

    /// Returns the whole statement.
    ///
    /// The shards' rows are updated by an upsert, which needs no join, and locks them in the order of
    /// the arrays. It carries the expected version in the column `last_batch`. A row that was missing
    /// is inserted with that value, so it does not count as accepted. The other clauses run after the
    /// main query.
    fn finish(&mut self, id: u64) -> String {
        let shards = self.rows(|_| std::iter::once(()));
        let count = shards.len();
        let shards = table!(self, shards, |it| {
            "type" => it.entity_type(),
            "shard" => it.commit.shard.number,
            "fence" => it.commit.fence,
            "version" => it.commit.head.version,
            "last_event" => it.commit.head.last_event,
            "expected" => it.commit.expected_version,
        });
        let shards = shards.expect("a batch has a shard");
        let id = self.parameters.value(id);
        let mut sql = format!(
            "WITH accepted AS (
               INSERT INTO airside_shards AS s SELECT * FROM {shards} ON CONFLICT (type, shard)
               DO UPDATE SET version = excluded.version, last_event = excluded.last_event, last_batch = {id}
               WHERE s.fence = excluded.fence AND s.version = excluded.last_batch RETURNING last_batch
             )"
        );
        for (index, clause) in self.clauses.iter().enumerate() {
            sql += &format!(", write_{index} AS ({clause})");
        }
        sql + &format!(
            " SELECT 1 / (count(*) = {count})::int /* rolls back if a shard has moved, or the batch is a repeat */
              FROM accepted WHERE last_batch = {id}"
        )
    }
}
