//! One mailbox for several actors, as a balancing dispatcher or a balancing pool has.

use std::any::{Any, TypeId, type_name};
use std::sync::{Arc, Weak};

use super::MessageQueue;
use crate::error::Failure;
use crate::sync::Lock;

/// The place where actors of one type find the queue that they share.
#[derive(Default)]
pub(crate) struct SharedMailbox(Lock<Option<SharedQueue>>);

/// A shared queue whose message type has been erased.
struct SharedQueue {
    actor_type: TypeId,
    actor_type_name: &'static str,
    queue: Weak<dyn Any + Send + Sync>,
    /// Calls `MessageQueue::is_closed` on `queue`, for callers that do not know its message type.
    is_closed: fn(&dyn Any) -> bool,
}

impl SharedMailbox {
    /// Adds `consumer`, which is an actor of type `A`, and returns the queue.
    ///
    /// `create` makes a new queue for the first consumer, and again after all consumers have
    /// stopped. The call fails if actors of another type still use the queue.
    pub(crate) fn join<A: 'static, M: Send + 'static>(
        &self,
        consumer: u64,
        create: impl FnOnce() -> Result<MessageQueue<M>, Failure>,
    ) -> Result<Arc<MessageQueue<M>>, Failure> {
        let mut current = self.0.lock();
        if let Some(shared) = &*current
            && let Some(queue) = shared.queue.upgrade()
        {
            if shared.actor_type != TypeId::of::<A>() && !(shared.is_closed)(&*queue) {
                let name = shared.actor_type_name;
                let other = type_name::<A>();
                let reason = format!("a balancing dispatcher runs one type, {name}, not {other}");
                return Err(reason.into());
            }
            if let Ok(queue) = queue.downcast::<MessageQueue<M>>()
                && queue.join(consumer)
            {
                return Ok(queue);
            }
        }
        let queue = Arc::new(create()?);
        *current = Some(SharedQueue {
            actor_type: TypeId::of::<A>(),
            actor_type_name: type_name::<A>(),
            queue: Arc::<MessageQueue<M>>::downgrade(&queue),
            is_closed: |queue| queue.downcast_ref().is_none_or(MessageQueue::<M>::is_closed),
        });
        Ok(queue)
    }
}
