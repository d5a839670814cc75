//! What one handler has done, and adding that to a shard's commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::store::{
    AppliedRequest, DeadLetter, EntityId, EventRow, Message, MessageKey, Millis, Position,
    Reminder, ShardCommit, ShardId, StoredValue,
};

/// About how many bytes a row takes besides its id and its value.
const ROW_OVERHEAD: usize = 128;
/// A batch takes no further change once it has this many rows or bytes.
const BATCH_ROWS: usize = 5000;
const BATCH_BYTES: usize = 8 << 20;

/// The writes of one handler, which are committed together.
#[derive(Debug)]
pub(crate) struct Change {
    pub(crate) entity: EntityId,
    pub(crate) time: Millis,
    pub(crate) state: StateChange,
    /// `None` deletes a reminder.
    pub(crate) reminders: BTreeMap<Arc<str>, Option<NewReminder>>,
    pub(crate) sent: Vec<OutgoingMessage>,
    pub(crate) events: Vec<StoredValue>,
    /// The stored message that the handler was given.
    pub(crate) handled: Option<MessageKey>,
    pub(crate) dead_letter: Option<Box<DeadLetter>>,
    pub(crate) request: Option<AppliedRequest>,
    pub(crate) positions: Vec<Position>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StateChange {
    Unchanged,
    Set(StoredValue),
    /// This deletes all of the entity's reminders too.
    Deleted,
}

#[derive(Debug)]
pub(crate) struct NewReminder {
    pub(crate) due: Millis,
    pub(crate) period: Option<u64>,
    pub(crate) value: StoredValue,
}

#[derive(Debug)]
pub(crate) struct OutgoingMessage {
    pub(crate) shard: ShardId,
    pub(crate) entity: EntityId,
    pub(crate) value: StoredValue,
}

/// The size of a batch that is being built.
#[derive(Default)]
pub(crate) struct BatchSize {
    rows: usize,
    bytes: usize,
}

impl BatchSize {
    pub(crate) fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS || self.bytes >= BATCH_BYTES
    }
}

impl Change {
    pub(crate) fn new(entity: EntityId, time: Millis) -> Self {
        Self {
            entity,
            time,
            state: StateChange::Unchanged,
            reminders: BTreeMap::new(),
            sent: Vec::new(),
            events: Vec::new(),
            handled: None,
            dead_letter: None,
            request: None,
            positions: Vec::new(),
        }
    }

    /// Estimates the bytes of the change, in memory and in a commit.
    pub(crate) fn size(&self) -> usize {
        let row = |value: &StoredValue| ROW_OVERHEAD + self.entity.len() + value.bytes.len();
        let mut size = ROW_OVERHEAD * (1 + self.positions.len());
        if let StateChange::Set(state) = &self.state {
            size += row(state);
        }
        for (name, reminder) in &self.reminders {
            size += name.len() + reminder.as_ref().map_or(ROW_OVERHEAD, |new| row(&new.value));
        }
        size += self.sent.iter().map(|sent| sent.entity.len() + row(&sent.value)).sum::<usize>();
        size += self.events.iter().map(row).sum::<usize>();
        size += self.dead_letter.as_ref().map_or(0, |letter| row(&letter.message.value));
        size + self.request.as_ref().and_then(|request| request.reply.as_ref()).map_or(0, Vec::len)
    }

    /// Adds the change to `commit`, where it replaces what earlier changes wrote to the same rows.
    /// Its messages, reminders and events get their numbers here.
    pub(super) fn add_to(self, commit: &mut ShardCommit, batch: &mut BatchSize) {
        let rows_before = commit.rows();
        batch.bytes += self.size();
        let Self { entity, time, .. } = self;
        let shard = commit.shard.clone();

        let replaced = match self.state {
            StateChange::Unchanged => None,
            StateChange::Set(state) => commit.states.insert(entity.clone(), Some(state)),
            StateChange::Deleted => {
                debug_assert!(self.reminders.is_empty(), "a deletion leaves no reminder");
                commit.reminders.retain(|(owner, _), _| *owner != entity);
                commit.cleared_reminders.insert(entity.clone());
                commit.states.insert(entity.clone(), None)
            }
        };
        batch.bytes -= replaced.flatten().map_or(0, |state| state.bytes.len());

        for (name, new) in self.reminders {
            let reminder = new.map(|NewReminder { due, period, value }| Reminder {
                shard: shard.clone(),
                entity: entity.clone(),
                name: name.clone(),
                due,
                period,
                sequence: next_sequence(commit),
                value,
            });
            commit.reminders.insert((entity.clone(), name), reminder);
        }
        for OutgoingMessage { shard: receiver, entity, value } in self.sent {
            let key = MessageKey { sequence: next_sequence(commit), sender: shard.clone() };
            commit.sent.push(Message { shard: receiver, entity, key, sent_at: time, value });
        }
        for value in self.events {
            commit.head.last_event += 1;
            let number = commit.head.last_event;
            commit.events.push(EventRow {
                shard: shard.clone(),
                number,
                entity: entity.clone(),
                time,
                value,
            });
        }
        commit.handled.extend(self.handled.map(|key| (entity, key)));
        commit.dead_letters.extend(self.dead_letter.map(|letter| *letter));
        commit.requests.extend(self.request);
        for position in self.positions {
            commit.positions.retain(|earlier| earlier.source != position.source);
            commit.positions.push(position);
        }
        batch.rows = batch.rows + commit.rows() - rows_before;
    }
}

fn next_sequence(commit: &mut ShardCommit) -> u64 {
    commit.head.version += 1;
    commit.head.version
}
