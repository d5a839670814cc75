//! Where one node's messages enter a shard.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use airside_core::internal::actors::{ActorControl, ActorHandle, StopMode};
use airside_core::internal::delivery::{DeliveryError, Metadata, SendProgress};
use airside_core::internal::util::wait_for;
use airside_core::internal::wire::{LocalTarget, RefResolver, SerializedMessage, decode, deliver};
use airside_core::{ErrorKind, StopReason};
use airside_remote::credit_cost;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::backlog::AskInfo;
use super::entity_header::{self, EntityOp};
use super::entity_message::EntityMessage;
use super::shard::Shard;

/// Each time that this much credit has passed through an ingress, the progress of the last
/// message's entity is checked. An entity that fills a shard's window is checked several times.
const CHECK_PROGRESS_EVERY: usize = 64 << 10;

/// The target to which one node sends its messages for a shard. The sender closes it by stopping
/// it, like an actor.
pub(super) struct ShardIngress<M> {
    shard: Arc<Shard<M>>,
    /// The cost of the messages since the last check of progress.
    unchecked: AtomicUsize,
    is_closed: AtomicBool,
    closed: Notify,
}

impl<M: EntityMessage> ShardIngress<M> {
    pub(super) fn new(shard: Arc<Shard<M>>) -> Self {
        Self {
            shard,
            unchecked: AtomicUsize::new(0),
            is_closed: AtomicBool::new(false),
            closed: Notify::new(),
        }
    }

    #[inline]
    fn count_message(&self, id: &str, cost: usize) {
        // The addition is not atomic. If two senders on this node race, a check only comes later.
        let mut unchecked = self.unchecked.load(Relaxed) + cost;
        if unchecked >= CHECK_PROGRESS_EVERY {
            unchecked = 0;
            self.shard.check_progress(id);
        }
        self.unchecked.store(unchecked, Relaxed);
    }
}

impl<M: EntityMessage> LocalTarget for ShardIngress<M> {
    fn lifecycle(&self) -> &dyn ActorControl {
        self
    }

    fn actor_handle(&self) -> Option<&dyn ActorHandle> {
        None
    }

    fn load(&self) -> usize {
        0
    }

    fn message_name(&self) -> &'static str {
        M::SENT_NAME
    }

    fn deliver(
        &self,
        serialized: SerializedMessage<&[u8]>,
        ask: usize,
        metadata: Arc<Metadata>,
        resolver: &Arc<dyn RefResolver>,
    ) -> Result<Option<BoxFuture<'_, Result<(), DeliveryError>>>, DeliveryError> {
        let header = entity_header::read(serialized.body).and_then(|(op, id, rest)| {
            if op != EntityOp::DeliverOnce {
                return Some((op, id, None, rest));
            }
            entity_header::read_once(rest).map(|(once, body)| (op, id, Some(once), body))
        });
        let Some((op, id, once, body)) = header else {
            let error =
                DeliveryError::before_delivery(ErrorKind::Decode).because("it names no entity");
            serialized.fail(ask, &error);
            return Err(error);
        };
        let cost = credit_cost(serialized.body.len(), serialized.reply_channels.len());
        let serialized = SerializedMessage { body, ..serialized };
        match op {
            EntityOp::Deliver | EntityOp::DeliverOnce => {
                self.count_message(id, cost);
                // A `ReplyTo` that a tell passes on does not make it an ask, which could expire.
                let channel = serialized.reply_channels.iter().find(|it| it.token() == ask);
                let info = channel.map(|channel| AskInfo { channel: channel.clone(), cost });
                let read = |serialized| M::decode(serialized, once, ask, resolver);
                deliver(serialized, ask, metadata, read, |envelope| {
                    SendProgress::Done(self.shard.deliver(id, envelope, info))
                })
            }
            EntityOp::Stop => {
                self.shard.stop_entity(id, decode(serialized, ask, resolver)?, metadata);
                Ok(None)
            }
        }
    }
}

impl<M: EntityMessage> ActorControl for ShardIngress<M> {
    fn path(&self) -> &Arc<str> {
        &self.shard.region_path
    }

    fn is_open(&self) -> bool {
        !self.is_closed.load(SeqCst)
    }

    fn stop(&self, _: StopMode) {
        self.is_closed.store(true, SeqCst);
        self.closed.notify_waiters();
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(wait_for(&self.closed, || (!self.is_open()).then_some(StopReason::Stopped)))
    }
}
