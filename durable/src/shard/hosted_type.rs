//! The shards of one durable type that this node owns.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::util::Lock;
use tokio::sync::Notify;

use super::owned::{DeliverFn, OwnedShard, ShardContext};
use super::session::ShardSession;
use crate::store::{ShardId, TypeName};

/// Something that reads the store, and can be told to do so now.
pub(crate) trait NudgeTarget: Send + Sync {
    /// Tells the target that these shards have new rows.
    fn nudge(&self, shards: &[u16]);
}

pub(crate) struct HostedType {
    pub(crate) name: TypeName,
    pub(crate) event_retention: Option<Duration>,
    /// Wakes the type's scanner.
    pub(crate) scanner: Arc<Notify>,
    max_attempts: u32,
    shards: Lock<BTreeMap<u16, Arc<OwnedShard>>>,
}

impl HostedType {
    pub(crate) fn new(
        name: TypeName,
        event_retention: Option<Duration>,
        max_attempts: u32,
    ) -> Self {
        Self {
            name,
            event_retention,
            scanner: Arc::default(),
            max_attempts,
            shards: Lock::default(),
        }
    }

    /// Adds a shard that has been granted. The caller must put it in the claimer's queue.
    pub(crate) fn add_shard(&self, number: u16, fence: u64, deliver: DeliverFn) -> Arc<OwnedShard> {
        let id = ShardId { entity_type: self.name.clone(), number };
        let context = ShardContext {
            deliver,
            scanner: self.scanner.clone(),
            max_attempts: self.max_attempts,
        };
        let shard = Arc::new(OwnedShard::new(id, fence, context));
        let previous = self.shards.lock().insert(number, shard.clone());
        debug_assert!(previous.is_none(), "a shard is removed before it is granted again");
        shard
    }

    pub(crate) fn remove_shard(&self, number: u16) {
        let shard = self.shards.lock().remove(&number);
        if let Some(shard) = shard {
            shard.close("its shard has moved");
        }
    }

    pub(crate) fn shard(&self, number: u16) -> Option<Arc<OwnedShard>> {
        self.shards.lock().get(&number).cloned()
    }

    /// Returns the sessions of the shards that are claimed, by shard.
    pub(crate) fn sessions(&self) -> Vec<Arc<ShardSession>> {
        self.shards.lock().values().filter_map(|shard| shard.session()).collect()
    }
}

impl NudgeTarget for HostedType {
    fn nudge(&self, shards: &[u16]) {
        for session in shards.iter().filter_map(|number| self.shard(*number)?.session()) {
            session.with_deliveries(|queue| queue.handle_nudge());
        }
        self.scanner.notify_one();
    }
}
