//! Decides which of a shard's stored messages and due reminders are read and delivered. This is a
//! state machine without I/O.
//!
//! A row stays in the store until the commit of its handler deletes it, so scans return it again and
//! again. To deliver it only once, the queue *knows* a row from the moment that it is read, or that
//! a handler changes it, and skips known rows. It forgets a row only after that commit, and after
//! the end of any scan that began before the commit and may still return the old row.
//!
//! An entity's messages keep their order, because every scan begins at the entity's first message,
//! and the queue never takes a message after it has dropped an earlier one from the same scan.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::change::{Change, StateChange};
use super::entity_queue::{EntityQueue, LeftInStore};
use super::stored_item::{RowName, StoredItem};
use crate::store::{EntityId, Message, MessageKey, Millis, Reminder, ReminderCursor, ShardPage};

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// The failures of a row are forgotten after this long without another one. The row was probably a
/// reminder that has been cancelled.
const FORGET_FAILURES_AFTER: Duration = Duration::from_secs(3600);

/// The messages and reminders that a change writes or deletes in its own entity.
#[derive(Debug)]
pub(super) struct ChangedRows {
    entity: EntityId,
    rows: Vec<RowName>,
    first_due: Option<Millis>,
}

/// How often the handler of one row has failed.
#[derive(Clone, Debug)]
pub(crate) struct Failures {
    pub(crate) count: u32,
    pub(crate) last_cause: String,
    last_at: Instant,
}

/// The cursors from which a shard wants to be scanned.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ScanRequest {
    pub(crate) messages: Option<EntityId>,
    pub(crate) reminders: Option<ReminderCursor>,
}

/// What a scan has found. A part is `None` if it was not requested, or if the scan failed.
#[derive(Default)]
pub(crate) struct ScanResult {
    pub(crate) messages: Option<ShardPage<Message>>,
    pub(crate) reminders: Option<ShardPage<Reminder>>,
    /// When the first reminder after the scanned ones is due.
    pub(crate) next_due: Option<Millis>,
}

/// The stored messages and due reminders of one shard, between the store and the entities.
pub(crate) struct DeliveryQueue {
    entities: BTreeMap<EntityId, EntityQueue>,
    /// The size of all queued items.
    bytes: usize,
    /// The entities to which nothing is delivered at present.
    paused: BTreeSet<EntityId>,
    /// When the pause of each of those entities ends.
    resume_times: BTreeSet<(Instant, EntityId)>,
    failures: BTreeMap<MessageKey, Failures>,
    /// Where the current pass over the shard's messages goes on.
    message_cursor: Option<EntityId>,
    /// Whether another pass over the messages is needed.
    may_have_messages: bool,
    reminder_cursor: Option<ReminderCursor>,
    /// When another pass over the due reminders is needed. It skips those that were due earlier.
    next_due: Option<Millis>,
    is_scanning: bool,
    /// The rows whose commits were confirmed during the current scan.
    committed_during_scan: Vec<ChangedRows>,
}

impl DeliveryQueue {
    /// Creates the queue of a shard that has just been claimed, and may have any rows.
    pub(super) fn new() -> Self {
        Self {
            entities: BTreeMap::new(),
            bytes: 0,
            paused: BTreeSet::new(),
            resume_times: BTreeSet::new(),
            failures: BTreeMap::new(),
            message_cursor: None,
            may_have_messages: true,
            reminder_cursor: None,
            next_due: Some(0),
            is_scanning: false,
            committed_during_scan: Vec::new(),
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Notes that a node has committed a message to this shard.
    pub(crate) fn handle_nudge(&mut self) {
        self.may_have_messages = true;
    }

    /// Looks for messages, in case a nudge was lost.
    pub(crate) fn handle_poll(&mut self, now: Instant) {
        self.may_have_messages |= self.message_cursor.is_none();
        self.failures.retain(|_, failures| now - failures.last_at < FORGET_FAILURES_AFTER);
    }

    /// Returns when a pause ends, and when a reminder is due by the store's clock.
    pub(crate) fn next_deadline(&self) -> (Option<Instant>, Option<Millis>) {
        (self.resume_times.first().map(|(time, _)| *time), self.next_due)
    }

    /// Drops the items of entities that have taken none since the last call, so that stuck entities
    /// do not keep the node from reading for the others.
    pub(crate) fn make_room(&mut self) {
        for queue in self.entities.values_mut() {
            self.bytes -= queue.shrink_if_stuck();
        }
    }

    /// Requests another pass over these kinds of rows, from their beginning.
    fn rescan(&mut self, left_in_store: LeftInStore) {
        self.may_have_messages |= left_in_store.messages;
        if left_in_store.reminders {
            self.expect_reminder(Some(0));
        }
    }

    /// Returns what to scan, if anything. `end_scan` must follow.
    pub(crate) fn begin_scan(&mut self, now: Instant, store_time: Millis) -> Option<ScanRequest> {
        debug_assert!(!self.is_scanning, "a shard has one scan at a time");
        while self.resume_times.first().is_some_and(|(time, _)| *time <= now) {
            let (_, entity) = self.resume_times.pop_first()?;
            self.paused.remove(&entity);
            self.rescan(LeftInStore { messages: true, reminders: true });
        }
        if self.message_cursor.is_none() && mem::take(&mut self.may_have_messages) {
            self.message_cursor = Some(EntityId::default());
        }
        if self.reminder_cursor.is_none()
            && let Some(due) = self.next_due.take_if(|due| *due <= store_time)
        {
            self.reminder_cursor = Some(ReminderCursor { due, ..ReminderCursor::default() });
        }
        self.is_scanning = self.message_cursor.is_some() || self.reminder_cursor.is_some();
        self.is_scanning.then(|| ScanRequest {
            messages: self.message_cursor.clone(),
            reminders: self.reminder_cursor.clone(),
        })
    }

    /// Queues what a scan has found, and returns the entities that must be sent a token.
    pub(super) fn end_scan(&mut self, result: ScanResult) -> Vec<EntityId> {
        let mut woken = Vec::new();
        if let Some(ShardPage { rows, is_complete }) = result.messages {
            let last = rows.last().map(|message| message.entity.clone());
            for message in rows {
                self.add(StoredItem::Message(message), &mut woken);
            }
            if is_complete {
                self.message_cursor = None;
            } else if let Some(last) = last {
                // The pass goes on with the next entity, so that a long queue holds up no other.
                self.message_cursor = Some(successor(&last));
                if let Some(queue) = self.entities.get_mut(&last) {
                    queue.left_in_store.messages = true;
                }
            }
        }
        if let Some(ShardPage { rows, is_complete }) = result.reminders {
            if is_complete {
                self.reminder_cursor = None;
                self.expect_reminder(result.next_due);
            } else if let Some(Reminder { due, entity, name, .. }) = rows.last() {
                let cursor =
                    ReminderCursor { due: *due, entity: entity.clone(), name: successor(name) };
                self.reminder_cursor = Some(cursor);
            }
            for reminder in rows {
                self.add(StoredItem::Reminder(reminder), &mut woken);
            }
        }
        self.is_scanning = false;
        for changed in mem::take(&mut self.committed_during_scan) {
            self.handle_commit(changed);
        }
        woken
    }

    fn add(&mut self, item: StoredItem, woken: &mut Vec<EntityId>) {
        let (entity, size) = (item.entity().clone(), item.size());
        if self.paused.contains(&entity) {
            return;
        }
        let queue = self.entities.entry(entity.clone()).or_default();
        if queue.add(item) {
            self.bytes += size;
            if !mem::replace(&mut queue.has_token, true) {
                woken.push(entity);
            }
        }
    }

    /// Moves `next_due` back to `due`, if that is earlier.
    fn expect_reminder(&mut self, due: Option<Millis>) {
        self.next_due = self.next_due.into_iter().chain(due).min();
    }

    /// Gives the entity, which has the token, its next item and that item's failures. If there is
    /// none, the token is used up.
    pub(super) fn take(&mut self, entity: &EntityId) -> Option<(StoredItem, Option<Failures>)> {
        let Some(item) = self.entities.get_mut(entity)?.take() else {
            self.finish(entity);
            return None;
        };
        self.bytes -= item.size();
        let failures = self.failures.get(&item.key()).cloned();
        Some((item, failures))
    }

    /// Uses up the entity's token, after the change that deletes its item has been noted. Returns
    /// whether the entity needs another token.
    pub(super) fn finish(&mut self, entity: &EntityId) -> bool {
        let Some(queue) = self.entities.get_mut(entity) else { return false };
        let has_token = queue.has_items();
        queue.has_token = has_token;
        self.remove_if_unused(entity);
        has_token
    }

    /// Counts a failure of the running item, and pauses the entity. The pause is short after the last
    /// attempt, because the item then only has to be moved to the dead letters.
    pub(super) fn fail(
        &mut self,
        entity: &EntityId,
        now: Instant,
        cause: String,
        max_attempts: u32,
    ) {
        let mut backoff = FIRST_BACKOFF;
        if let Some(key) = self.entities.get(entity).and_then(EntityQueue::running_key) {
            let earlier = self.failures.get(key).map_or(0, |failures| failures.count);
            let failures = Failures { count: earlier + 1, last_cause: cause, last_at: now };
            if failures.count < max_attempts {
                backoff = backoff.saturating_mul(2_u32.saturating_pow(earlier)).min(MAX_BACKOFF);
            }
            self.failures.insert(key.clone(), failures);
        }
        self.pause(entity, now + backoff);
    }

    /// Uses up the entity's token, and drops its items. They are read again after `until`.
    pub(super) fn pause(&mut self, entity: &EntityId, until: Instant) {
        let Some(queue) = self.entities.get_mut(entity) else { return };
        self.bytes -= queue.drop_items(|_| true);
        queue.end_running();
        queue.has_token = false;
        queue.left_in_store = LeftInStore::default();
        self.paused.insert(entity.clone());
        self.resume_times.insert((until, entity.clone()));
        self.remove_if_unused(entity);
    }

    /// Notes the rows that `change` writes or deletes, and drops the queued reminders among them.
    /// The result must be given to `handle_commit`.
    pub(super) fn handle_change(&mut self, change: &Change) -> Option<ChangedRows> {
        let is_deletion = change.state == StateChange::Deleted;
        let mut rows: Vec<_> = change.reminders.keys().cloned().map(RowName::Reminder).collect();
        if is_deletion {
            rows.push(RowName::AllReminders);
        }
        if let Some(key) = &change.handled {
            rows.push(RowName::Message(key.clone()));
        }
        if rows.is_empty() {
            return None;
        }
        let queue = self.entities.entry(change.entity.clone()).or_default();
        // The running item ends here, and `rows` keeps its row known until the commit. If the item
        // ran until `finish`, a scan after a quick commit could skip a reminder that the handler has
        // set again.
        if let Some(key) = queue.end_running() {
            self.failures.remove(&key);
        }
        let may_be_queued = |row: &RowName| matches!(row, RowName::Reminder(_)) && queue.knows(row);
        if is_deletion || rows.iter().any(may_be_queued) {
            self.bytes -= queue.drop_items(|item| match item {
                StoredItem::Reminder(it) => is_deletion || change.reminders.contains_key(&it.name),
                StoredItem::Message(_) => false,
            });
        }
        for row in &rows {
            queue.remember(row.clone());
        }
        let first_due = change.reminders.values().flatten().map(|reminder| reminder.due).min();
        Some(ChangedRows { entity: change.entity.clone(), rows, first_due })
    }

    /// Notes that the commit of a change has been confirmed.
    pub(super) fn handle_commit(&mut self, changed: ChangedRows) {
        if self.is_scanning {
            self.committed_during_scan.push(changed);
            return;
        }
        self.expect_reminder(changed.first_due);
        if let Some(queue) = self.entities.get_mut(&changed.entity) {
            for row in changed.rows {
                queue.forget(row);
            }
            let kinds = queue.take_kinds_to_rescan();
            self.rescan(kinds);
        }
        self.remove_if_unused(&changed.entity);
    }

    /// Removes the entity's queue if nothing refers to it.
    fn remove_if_unused(&mut self, entity: &EntityId) {
        if let Entry::Occupied(queue) = self.entities.entry(entity.clone())
            && queue.get().is_unused()
        {
            let left_in_store = queue.remove().left_in_store;
            self.rescan(left_in_store);
        }
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.entities.is_empty()
            && self.bytes == 0
            && self.paused.is_empty()
            && self.failures.is_empty()
    }
}

/// Returns the first text that sorts after `text`.
fn successor(text: &str) -> Arc<str> {
    format!("{text}\0").into()
}
