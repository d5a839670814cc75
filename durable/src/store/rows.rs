//! The rows of the store's tables.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// The name of a durable type or a projection.
pub(crate) type TypeName = Arc<str>;
pub(crate) type EntityId = Arc<str>;
/// Milliseconds since 1970, by the store's clock.
pub(crate) type Millis = u64;
/// A SHA-256 hash.
pub(crate) type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShardId {
    pub(crate) entity_type: TypeName,
    pub(crate) number: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StateKey {
    pub(crate) entity_type: TypeName,
    pub(crate) entity: EntityId,
}

/// A state, message or event as CBOR, with the version of the type that wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredValue {
    pub(crate) version: u32,
    pub(crate) bytes: Vec<u8>,
}

impl StoredValue {
    /// A version that no type can have counts as too new, so that only its own row is unreadable.
    pub(super) fn from_columns(version: i64, bytes: Vec<u8>) -> Self {
        Self { version: version.try_into().unwrap_or(u32::MAX), bytes }
    }
}

/// Identifies a stored message, or one firing of a reminder. Keys sort in the order of delivery.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MessageKey {
    /// A version of the sending shard that no other message has. Versions never fall.
    pub(crate) sequence: u64,
    pub(crate) sender: ShardId,
}

impl fmt::Display for MessageKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.sender.entity_type, self.sender.number, self.sequence)
    }
}

impl FromStr for MessageKey {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let parts: Vec<_> = text.trim().split('/').collect();
        let [entity_type, number, sequence] = parts[..] else { return Err(()) };
        let sender =
            ShardId { entity_type: entity_type.into(), number: number.parse().or(Err(()))? };
        Ok(Self { sequence: sequence.parse().or(Err(()))?, sender })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Message {
    /// The receiver's shard.
    pub(crate) shard: ShardId,
    pub(crate) entity: EntityId,
    pub(crate) key: MessageKey,
    pub(crate) sent_at: Millis,
    pub(crate) value: StoredValue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Reminder {
    pub(crate) shard: ShardId,
    pub(crate) entity: EntityId,
    pub(crate) name: Arc<str>,
    pub(crate) due: Millis,
    /// The milliseconds between firings, if the reminder repeats.
    pub(crate) period: Option<u64>,
    /// The sequence in the key of the next firing.
    pub(crate) sequence: u64,
    pub(crate) value: StoredValue,
}

/// A message that kept failing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeadLetter {
    pub(crate) message: Message,
    pub(crate) cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EventRow {
    pub(crate) shard: ShardId,
    /// The events of a shard are numbered from 1, without gaps.
    pub(crate) number: u64,
    pub(crate) entity: EntityId,
    pub(crate) time: Millis,
    pub(crate) value: StoredValue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EventRange {
    pub(crate) shard: u16,
    /// The number and time of the first event that has not been trimmed.
    pub(crate) first: Option<(u64, Millis)>,
    pub(crate) last: u64,
}

impl EventRange {
    /// The number of the first event that is kept, or else of the next event.
    pub(crate) fn first_number(&self) -> u64 {
        self.first.map_or(self.last + 1, |(number, _)| number)
    }
}

/// How far a projection has read one shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) projection: TypeName,
    pub(crate) source: ShardId,
    /// The number of the last event that the projection has handled.
    pub(crate) number: u64,
}

/// The record that a request with an idempotency key has been applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct AppliedRequest {
    /// The hash of the entity's type, its id and the key.
    pub(crate) key: Hash,
    /// The hash of the request, if the caller gave one.
    pub(crate) fingerprint: Option<Vec<u8>>,
    pub(crate) reply: Option<Vec<u8>>,
    pub(crate) expires: Millis,
}

/// What waits for the entities of one type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Backlog {
    pub(crate) entity_type: TypeName,
    pub(crate) messages: u64,
    pub(crate) oldest_sent_at: Option<Millis>,
    pub(crate) dead_letters: u64,
}
