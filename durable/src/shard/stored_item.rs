//! The rows that are delivered to entities.

use std::sync::Arc;

use crate::store::{EntityId, Message, MessageKey, Reminder, StoredValue};

/// About how many bytes a queued row takes besides its id and its value.
const ITEM_OVERHEAD: usize = 256;

/// A stored message, or a reminder that is due.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StoredItem {
    Message(Message),
    Reminder(Reminder),
}

impl StoredItem {
    pub(crate) fn value(&self) -> &StoredValue {
        match self {
            Self::Message(message) => &message.value,
            Self::Reminder(reminder) => &reminder.value,
        }
    }

    pub(crate) fn key(&self) -> MessageKey {
        match self {
            Self::Message(message) => message.key.clone(),
            Self::Reminder(it) => MessageKey { sequence: it.sequence, sender: it.shard.clone() },
        }
    }

    pub(super) fn entity(&self) -> &EntityId {
        match self {
            Self::Message(message) => &message.entity,
            Self::Reminder(reminder) => &reminder.entity,
        }
    }

    pub(super) fn row(&self) -> RowName {
        match self {
            Self::Message(message) => RowName::Message(message.key.clone()),
            Self::Reminder(reminder) => RowName::Reminder(reminder.name.clone()),
        }
    }

    pub(super) fn size(&self) -> usize {
        ITEM_OVERHEAD + self.entity().len() + self.value().bytes.len()
    }
}

/// Names one or more of an entity's rows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowName {
    Message(MessageKey),
    Reminder(Arc<str>),
    AllReminders,
}
