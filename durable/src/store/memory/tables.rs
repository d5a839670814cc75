//! The tables of the store in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::store::commit::ShardRow;
use crate::store::scan::{PageBuilder, ScannedRow};
use crate::store::{
    AppliedRequest, Backlog, CommitOutcome, DeadLetter, EntityId, EventRange, EventRow, Hash,
    Message, MessageKey, Millis, Position, ROWS_PER_CALL, Reminder, ReminderCursor, Scan,
    ShardClaim, ShardCommit, ShardHead, ShardId, StateKey, StoreError, StoredValue, TypeName,
};

#[derive(Default)]
pub(super) struct Tables {
    pub(super) group: Option<u64>,
    shards: BTreeMap<TypeName, BTreeMap<u16, ShardTables>>,
    pub(super) states: BTreeMap<StateKey, StoredValue>,
    pub(super) requests: BTreeMap<Hash, AppliedRequest>,
    pub(super) positions: BTreeMap<(TypeName, ShardId), Position>,
    pub(super) dead_letters: BTreeMap<MessageKey, DeadLetter>,
}

/// The rows that belong to one shard.
#[derive(Default)]
struct ShardTables {
    row: ShardRow,
    messages: BTreeMap<EntityId, BTreeMap<MessageKey, Message>>,
    reminders: BTreeMap<ReminderCursor, Reminder>,
    /// When each reminder is due, by entity and name.
    due_times: BTreeMap<EntityId, BTreeMap<Arc<str>, Millis>>,
    events: BTreeMap<u64, EventRow>,
}

impl ShardTables {
    fn delete_reminder(&mut self, entity: &EntityId, name: &Arc<str>) {
        if let Some(due) = self.due_times.get_mut(entity).and_then(|names| names.remove(name)) {
            self.reminders.remove(&ReminderCursor {
                due,
                entity: entity.clone(),
                name: name.clone(),
            });
        }
    }

    fn apply(&mut self, commit: &ShardCommit) {
        for entity in &commit.cleared_reminders {
            for (name, due) in self.due_times.remove(entity).unwrap_or_default() {
                self.reminders.remove(&ReminderCursor { due, entity: entity.clone(), name });
            }
        }
        for ((entity, name), reminder) in &commit.reminders {
            self.delete_reminder(entity, name);
            if let Some(reminder) = reminder {
                let due = reminder.due;
                self.due_times.entry(entity.clone()).or_default().insert(name.clone(), due);
                let cursor = ReminderCursor { due, entity: entity.clone(), name: name.clone() };
                self.reminders.insert(cursor, reminder.clone());
            }
        }
        for (entity, key) in &commit.handled {
            if let Some(messages) = self.messages.get_mut(entity) {
                messages.remove(key);
                if messages.is_empty() {
                    self.messages.remove(entity);
                }
            }
        }
        self.events.extend(commit.events.iter().map(|event| (event.number, event.clone())));
    }
}

fn fill<'a, R: ScannedRow + Clone + 'a>(
    page: &mut PageBuilder<R>,
    rows: impl Iterator<Item = &'a R>,
) {
    for row in rows {
        if !page.has_room() {
            break;
        }
        page.push(row.clone());
    }
}

impl Tables {
    fn shard(&self, entity_type: &str, number: u16) -> Option<&ShardTables> {
        self.shards.get(entity_type)?.get(&number)
    }

    fn shard_mut(&mut self, shard: &ShardId) -> &mut ShardTables {
        self.shards.entry(shard.entity_type.clone()).or_default().entry(shard.number).or_default()
    }

    pub(super) fn claim(&mut self, claim: ShardClaim) -> Option<ShardHead> {
        let row = &mut self.shard_mut(&claim.shard).row;
        *row = row.after_claim(claim.fence)?;
        Some(row.head)
    }

    pub(super) fn commit(&mut self, batch: u64, commit: &ShardCommit) -> CommitOutcome {
        let shard = self.shard_mut(&commit.shard);
        match shard.row.after_commit(batch, commit) {
            Ok(row) => shard.row = row,
            Err(outcome) => return outcome,
        }
        shard.apply(commit);
        for (entity, state) in &commit.states {
            let entity_type = commit.shard.entity_type.clone();
            let key = StateKey { entity_type, entity: entity.clone() };
            match state {
                Some(state) => self.states.insert(key, state.clone()),
                None => self.states.remove(&key),
            };
        }
        for message in &commit.sent {
            self.insert_message(message.clone());
        }
        for letter in &commit.dead_letters {
            self.dead_letters.insert(letter.message.key.clone(), letter.clone());
        }
        for request in &commit.requests {
            self.requests.insert(request.key, request.clone());
        }
        for position in &commit.positions {
            let key = (position.projection.clone(), position.source.clone());
            self.positions.insert(key, position.clone());
        }
        CommitOutcome::Applied
    }

    fn insert_message(&mut self, message: Message) {
        let messages = self.shard_mut(&message.shard).messages.entry(message.entity.clone());
        messages.or_default().insert(message.key.clone(), message);
    }

    pub(super) fn scan_messages(&self, scan: &Scan<EntityId>) -> Result<Vec<Message>, StoreError> {
        scan.collect(|number, from, page| {
            if let Some(shard) = self.shard(&scan.entity_type, number) {
                let entities = shard.messages.range(from.clone()..);
                fill(page, entities.flat_map(|(_, messages)| messages.values()));
            }
            Ok(())
        })
    }

    pub(super) fn scan_reminders(
        &self,
        scan: &Scan<ReminderCursor>,
        now: Millis,
    ) -> Result<Vec<Reminder>, StoreError> {
        scan.collect(|number, from, page| {
            if let Some(shard) = self.shard(&scan.entity_type, number) {
                let reminders = shard.reminders.range(from..).map(|(_, reminder)| reminder);
                fill(page, reminders.take_while(|reminder| reminder.due <= now));
            }
            Ok(())
        })
    }

    pub(super) fn next_reminder(
        &self,
        entity_type: &str,
        number: u16,
        now: Millis,
    ) -> Option<Millis> {
        let from = ReminderCursor { due: now + 1, ..ReminderCursor::default() };
        let (first, _) = self.shard(entity_type, number)?.reminders.range(from..).next()?;
        Some(first.due)
    }

    pub(super) fn scan_events(&self, scan: &Scan<u64>) -> Result<Vec<EventRow>, StoreError> {
        scan.collect(|number, from, page| {
            if let Some(shard) = self.shard(&scan.entity_type, number) {
                fill(page, shard.events.range(from..).map(|(_, event)| event));
            }
            Ok(())
        })
    }

    pub(super) fn event_ranges(&self, entity_type: &str) -> Vec<EventRange> {
        let mut ranges = Vec::new();
        for (&shard, tables) in self.shards.get(entity_type).into_iter().flatten() {
            let first = tables.events.values().next().map(|event| (event.number, event.time));
            ranges.push(EventRange { shard, first, last: tables.row.head.last_event });
        }
        ranges.retain(|range| range.last > 0);
        ranges
    }

    pub(super) fn delete_events(
        &mut self,
        entity_type: &TypeName,
        up_to: &[(u16, u64)],
        before: Millis,
    ) {
        for &(number, last) in up_to {
            let events =
                &mut self.shard_mut(&ShardId { entity_type: entity_type.clone(), number }).events;
            events.retain(|_, event| event.number > last || event.time >= before);
        }
    }

    pub(super) fn forget_projection(&mut self, name: &TypeName) -> bool {
        let before = self.positions.len();
        self.positions.retain(|(projection, _), _| projection != name);
        let existed = self.positions.len() < before;
        if existed {
            self.states.retain(|key, _| key.entity_type != *name);
        }
        existed
    }

    pub(super) fn expire_requests(&mut self, now: Millis) -> usize {
        let expired = self.requests.extract_if(.., |_, request| request.expires <= now);
        expired.take(ROWS_PER_CALL).count()
    }

    fn messages(&self) -> impl Iterator<Item = &Message> {
        let shards = self.shards.values().flat_map(BTreeMap::values);
        shards.flat_map(|shard| shard.messages.values()).flat_map(BTreeMap::values)
    }

    pub(super) fn message_count(&self) -> usize {
        self.messages().count()
    }

    pub(super) fn backlogs(&self) -> Vec<Backlog> {
        let waiting = self.messages().map(|message| (message, true));
        let dead = self.dead_letters.values().map(|letter| (&letter.message, false));
        let mut backlogs = BTreeMap::new();
        for (message, is_waiting) in waiting.chain(dead) {
            let entity_type = &message.shard.entity_type;
            let backlog = backlogs.entry(entity_type).or_insert_with(|| Backlog {
                entity_type: entity_type.clone(),
                messages: 0,
                oldest_sent_at: None,
                dead_letters: 0,
            });
            if is_waiting {
                backlog.messages += 1;
                let oldest = backlog.oldest_sent_at.get_or_insert(message.sent_at);
                *oldest = message.sent_at.min(*oldest);
            } else {
                backlog.dead_letters += 1;
            }
        }
        backlogs.into_values().collect()
    }

    pub(super) fn dead_letters(&self) -> Vec<DeadLetter> {
        let mut letters: Vec<_> = self.dead_letters.values().cloned().collect();
        letters.sort_by_key(|letter| letter.message.sent_at);
        letters.truncate(ROWS_PER_CALL);
        letters
    }

    pub(super) fn remove_dead_letter(&mut self, key: &MessageKey, retry: bool) -> bool {
        let Some(letter) = self.dead_letters.remove(key) else { return false };
        if retry {
            self.insert_message(letter.message);
        }
        true
    }

    pub(super) fn adopt(&mut self, version: u64) {
        self.group = None;
        for shard in self.shards.values_mut().flat_map(BTreeMap::values_mut) {
            shard.row.fence = 0;
            shard.row.head.version = version.max(shard.row.head.version + 1);
        }
    }
}
