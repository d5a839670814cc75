//! Actors that share one mailbox.

use std::any::{Any, TypeId, type_name};
use std::sync::{Arc, Weak};

use super::MessageQueue;
use crate::error::Failure;
use crate::sync::Lock;

/// The actors of one type that share a mailbox.
#[derive(Default)]
pub(crate) struct SharedMailbox(Lock<Option<SharedQueue>>);

struct SharedQueue {
    actor: (TypeId, &'static str),
    queue: Weak<dyn Any + Send + Sync>,
    is_closed: fn(&dyn Any) -> bool,
}

impl SharedMailbox {
    /// Adds the actor `member` of type `A`. The first member, and the first after all have
    /// stopped, brings the queue.
    pub(crate) fn join<A: 'static, M: Send + 'static>(
        &self,
        member: u64,
        create: impl FnOnce() -> Result<MessageQueue<M>, Failure>,
    ) -> Result<Arc<MessageQueue<M>>, Failure> {
        let mut current = self.0.lock();
        if let Some((team, queue)) = current.as_ref().and_then(|it| Some((it, it.queue.upgrade()?)))
        {
            let (actor, name) = team.actor;
            if actor != TypeId::of::<A>() && !(team.is_closed)(&*queue) {
                let other = type_name::<A>();
                return Err(
                    format!("a balancing dispatcher runs one type, {name}, not {other}").into()
                );
            }
            if let Some(queue) =
                queue.downcast::<MessageQueue<M>>().ok().filter(|it| it.join(member))
            {
                return Ok(queue);
            }
        }
        let queue = Arc::new(create()?);
        *current = Some(SharedQueue {
            actor: (TypeId::of::<A>(), type_name::<A>()),
            queue: Arc::<MessageQueue<M>>::downgrade(&queue),
            is_closed: |queue| queue.downcast_ref().is_none_or(MessageQueue::<M>::is_closed),
        });
        Ok(queue)
    }
}
