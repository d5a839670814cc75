//! The debug log of a shard's life and hand-off.
//!
//! Every line has the fields `entity_type`, `shard` and `fence`, on the sender and on the owner. To
//! follow one shard, filter the logs of all nodes by the first two. No line is logged per message.

use std::fmt::Display;

use airside_remote::NodeId;
use tracing::debug;

/// Logs the steps that concern one shard under one fence.
#[derive(Clone)]
pub(super) struct HandOffLog {
    entity_type: String,
    shard: u16,
    fence: u64,
}

impl HandOffLog {
    pub(super) fn new(entity_type: &str, shard: u16, fence: u64) -> Self {
        Self { entity_type: entity_type.to_owned(), shard, fence }
    }

    /// Logs a step of the owner that involves no other node.
    pub(super) fn step(&self, step: impl Display) {
        let Self { entity_type, shard, fence } = self;
        debug!(entity_type, shard, fence, "{step}");
    }

    /// Logs a step of the owner that involves `sender`.
    pub(super) fn step_with_sender(&self, sender: &NodeId, step: impl Display) {
        let Self { entity_type, shard, fence } = self;
        debug!(entity_type, shard, fence, sender = %sender.address, "{step}");
    }

    /// Logs a step of a sender that involves `owner`.
    pub(super) fn step_with_owner(&self, owner: &NodeId, step: impl Display) {
        let Self { entity_type, shard, fence } = self;
        debug!(entity_type, shard, fence, owner = %owner.address, "{step}");
    }
}
