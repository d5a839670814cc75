//! The arguments and results of claims and commits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{
    AppliedRequest, DeadLetter, EntityId, EventRow, Message, MessageKey, Position, Reminder,
    ShardId, StoredValue,
};

#[derive(Clone, Debug)]
pub(crate) struct ShardClaim {
    pub(crate) shard: ShardId,
    pub(crate) fence: u64,
}

/// The counters in a shard's row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShardHead {
    /// Rises with each claim, each commit, and each message or reminder that the shard writes.
    pub(crate) version: u64,
    pub(crate) last_event: u64,
}

/// What one node writes in one transaction. No shard is in it twice.
#[derive(Debug)]
pub(crate) struct Batch {
    /// A number that no other batch has. A shard's row keeps it, so that a repeat is recognised.
    pub(crate) id: u64,
    pub(crate) shards: Vec<ShardCommit>,
}

/// The writes of one shard.
#[derive(Debug)]
pub(crate) struct ShardCommit {
    pub(crate) shard: ShardId,
    pub(crate) fence: u64,
    pub(crate) expected_version: u64,
    /// The counters after this commit.
    pub(crate) head: ShardHead,
    /// `None` deletes a state.
    pub(crate) states: BTreeMap<EntityId, Option<StoredValue>>,
    /// The entities that lose all their reminders, before `reminders` is applied.
    pub(crate) cleared_reminders: BTreeSet<EntityId>,
    /// The reminders by entity and name. `None` deletes one.
    pub(crate) reminders: BTreeMap<(EntityId, Arc<str>), Option<Reminder>>,
    pub(crate) sent: Vec<Message>,
    /// The messages to this shard that are deleted.
    pub(crate) handled: Vec<(EntityId, MessageKey)>,
    pub(crate) dead_letters: Vec<DeadLetter>,
    pub(crate) events: Vec<EventRow>,
    pub(crate) requests: Vec<AppliedRequest>,
    /// No position is in it twice.
    pub(crate) positions: Vec<Position>,
}

impl ShardCommit {
    /// Creates a commit without rows, for a shard whose counters are `head`.
    pub(crate) fn new(shard: ShardId, fence: u64, head: ShardHead) -> Self {
        Self {
            shard,
            fence,
            expected_version: head.version,
            head: ShardHead { version: head.version + 1, ..head },
            states: BTreeMap::new(),
            cleared_reminders: BTreeSet::new(),
            reminders: BTreeMap::new(),
            sent: Vec::new(),
            handled: Vec::new(),
            dead_letters: Vec::new(),
            events: Vec::new(),
            requests: Vec::new(),
            positions: Vec::new(),
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.states.len()
            + self.cleared_reminders.len()
            + self.reminders.len()
            + self.sent.len()
            + self.handled.len()
            + self.dead_letters.len()
            + self.events.len()
            + self.requests.len()
            + self.positions.len()
    }
}

/// What became of one shard's part of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommitOutcome {
    /// This attempt or an earlier one has written it.
    Applied,
    /// The shard's row has this version, or another fence. An earlier attempt may have been applied
    /// before the row changed. The version of a missing row is 0.
    Refused { version: u64 },
}

/// A shard's row.
#[derive(Clone, Copy, Default)]
pub(super) struct ShardRow {
    pub(super) fence: u64,
    pub(super) head: ShardHead,
    pub(super) last_batch: Option<u64>,
}

impl ShardRow {
    /// Returns the row after a claim with `fence`, or `None` if the claim is refused.
    pub(super) fn after_claim(self, fence: u64) -> Option<Self> {
        let head = ShardHead { version: self.head.version + 1, ..self.head };
        (fence >= self.fence).then_some(Self { fence, head, ..self })
    }

    /// Returns the row after `commit`. If nothing must be written, because the commit is refused or
    /// is a repeat, the error is the outcome to report.
    pub(super) fn after_commit(
        self,
        batch: u64,
        commit: &ShardCommit,
    ) -> Result<Self, CommitOutcome> {
        if self.fence == commit.fence && self.head.version == commit.expected_version {
            Ok(Self { fence: self.fence, head: commit.head, last_batch: Some(batch) })
        } else if self.last_batch == Some(batch) {
            Err(CommitOutcome::Applied)
        } else {
            Err(CommitOutcome::Refused { version: self.head.version })
        }
    }
}
