//! Code that runs when a node starts to own a shard, and when it stops.

use std::sync::Weak;

use airside_core::internal::delivery::Envelope;
use futures_util::future::BoxFuture;

use super::entity_message::EntityMessage;
use super::shard::Shard;

/// What an entity type does on the owner of a shard, besides running the entities.
///
/// Each call of `start` is followed by one call of `stop`. The node keeps its claim on the shard
/// until `stop` has ended, but it may lose its lease at any time.
pub trait ShardHooks<M>: Send + Sync {
    /// Runs when the shard is granted. No entity of the shard runs before it has ended. It is
    /// cancelled if the node loses the shard.
    fn start(&self, shard: u16, fence: u64, entities: LocalEntities<M>) -> BoxFuture<'_, ()>;

    /// Runs after the last entity of the shard has terminated. It is cancelled at the end of the
    /// hand-off timeout, but gets at least a second.
    fn stop(&self, shard: u16, fence: u64) -> BoxFuture<'_, ()>;
}

/// The entities of one shard, on the node that owns it.
pub struct LocalEntities<M>(pub(super) Weak<Shard<M>>);

impl<M: EntityMessage> LocalEntities<M> {
    /// Sends `message` to the entity `id` without encoding it, and without a trace. If the shard is
    /// being handed off, the message is dropped.
    pub fn tell(&self, id: &str, message: M) {
        if let Some(shard) = self.0.upgrade() {
            let _ = shard.deliver(id, Envelope { message, ask: 0, metadata: None }, None);
        }
    }
}

/// The hooks of entities whose shards have no state of their own.
pub(super) struct NoHooks;

impl<M> ShardHooks<M> for NoHooks {
    fn start(&self, _: u16, _: u64, _: LocalEntities<M>) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }

    fn stop(&self, _: u16, _: u64) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
