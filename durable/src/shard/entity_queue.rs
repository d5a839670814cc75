//! One entity's part of a [delivery queue](super::delivery_queue).

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::stored_item::{RowName, StoredItem};
use crate::store::MessageKey;

/// A queue takes no further message once its messages have this many bytes. Reminders have the same
/// limit of their own, so that a backlog of messages does not keep them from firing.
pub(super) const ENTITY_BYTES: usize = 256 << 10;

/// The kinds of rows that must be read again, because a scan has left some in the store.
#[derive(Clone, Copy, Default)]
pub(super) struct LeftInStore {
    pub(super) messages: bool,
    pub(super) reminders: bool,
}

/// Whether the entity has taken an item between two calls of `shrink_if_stuck`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    Made,
    NoneSinceLastCheck,
    /// The queue accepts no further item until the entity takes one.
    Stuck,
}

#[derive(Default)]
pub(super) struct EntityQueue {
    items: VecDeque<StoredItem>,
    message_bytes: usize,
    reminder_bytes: usize,
    /// The known rows, each with a reference count: one for its copy in `items` or `running`, and
    /// one for each uncommitted change to it.
    known: BTreeMap<RowName, u32>,
    /// The row that the entity is handling.
    running: Option<(RowName, MessageKey)>,
    progress: Progress,
    /// Whether a token has been sent to the entity, and is not yet used up.
    pub(super) has_token: bool,
    pub(super) left_in_store: LeftInStore,
}

impl EntityQueue {
    pub(super) fn has_items(&self) -> bool {
        !self.items.is_empty()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.known.is_empty() && !self.has_token
    }

    pub(super) fn knows(&self, row: &RowName) -> bool {
        self.known.contains_key(row)
    }

    pub(super) fn remember(&mut self, row: RowName) {
        *self.known.entry(row).or_default() += 1;
    }

    pub(super) fn forget(&mut self, row: RowName) {
        let Entry::Occupied(mut count) = self.known.entry(row) else {
            debug_assert!(false, "only a known row is forgotten");
            return;
        };
        *count.get_mut() -= 1;
        if *count.get() == 0 {
            count.remove();
        }
    }

    /// Returns the queued bytes of the kind of `item`, and whether that kind was left in the store.
    fn counters(&mut self, item: &StoredItem) -> (&mut usize, &mut bool) {
        match item {
            StoredItem::Message(_) => (&mut self.message_bytes, &mut self.left_in_store.messages),
            StoredItem::Reminder(_) => {
                (&mut self.reminder_bytes, &mut self.left_in_store.reminders)
            }
        }
    }

    fn subtract_bytes(&mut self, item: &StoredItem) {
        let (bytes, _) = self.counters(item);
        *bytes -= item.size();
    }

    /// Queues `item`, unless it is known or there is no room. Returns whether it did.
    pub(super) fn add(&mut self, item: StoredItem) -> bool {
        let row = item.row();
        let is_reminder = matches!(row, RowName::Reminder(_));
        if self.knows(&row) || (is_reminder && self.knows(&RowName::AllReminders)) {
            return false;
        }
        let is_stuck = self.progress == Progress::Stuck;
        let (bytes, is_left_in_store) = self.counters(&item);
        if is_stuck || *bytes >= ENTITY_BYTES {
            *is_left_in_store = true;
            return false;
        }
        *bytes += item.size();
        self.remember(row);
        self.items.push_back(item);
        true
    }

    /// Removes the first item, which is then running.
    pub(super) fn take(&mut self) -> Option<StoredItem> {
        debug_assert!(self.has_token && self.running.is_none());
        self.progress = Progress::Made;
        let item = self.items.pop_front()?;
        self.subtract_bytes(&item);
        self.running = Some((item.row(), item.key()));
        Some(item)
    }

    pub(super) fn running_key(&self) -> Option<&MessageKey> {
        self.running.as_ref().map(|(_, key)| key)
    }

    /// Forgets the running item, and returns its key.
    pub(super) fn end_running(&mut self) -> Option<MessageKey> {
        self.progress = Progress::Made;
        let (row, key) = self.running.take()?;
        self.forget(row);
        Some(key)
    }

    /// Removes the items that `is_dropped` selects, and returns their size.
    pub(super) fn drop_items(&mut self, mut is_dropped: impl FnMut(&StoredItem) -> bool) -> usize {
        let mut size = 0;
        for item in mem::take(&mut self.items) {
            if is_dropped(&item) {
                size += item.size();
                self.subtract_bytes(&item);
                self.forget(item.row());
            } else {
                self.items.push_back(item);
            }
        }
        size
    }

    /// If the entity has taken no item since the last call, drops the queued items and returns their
    /// size. An entity that has not begun on an item keeps its first, for when its token arrives.
    pub(super) fn shrink_if_stuck(&mut self) -> usize {
        if self.progress == Progress::Made {
            self.progress = Progress::NoneSinceLastCheck;
            return 0;
        }
        if !self.has_items() {
            return 0;
        }
        self.progress = Progress::Stuck;
        self.left_in_store = LeftInStore { messages: true, reminders: true };
        let kept = if self.running.is_none() { 1 } else { 0 };
        let mut seen = 0;
        self.drop_items(|_| {
            seen += 1;
            seen > kept
        })
    }

    /// Returns the kinds of rows that were left in the store, and of which the queue has run out.
    pub(super) fn take_kinds_to_rescan(&mut self) -> LeftInStore {
        LeftInStore {
            messages: self.message_bytes == 0 && mem::take(&mut self.left_in_store.messages),
            reminders: self.reminder_bytes == 0 && mem::take(&mut self.left_in_store.reminders),
        }
    }
}
