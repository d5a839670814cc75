//! Actors that share one mailbox.

use std::any::{Any, TypeId, type_name};
use std::sync::{Arc, Weak};

use super::Queue;
use crate::error::Failure;
use crate::sync::Lock;

/// The actors of one type that share a mailbox.
#[derive(Default)]
pub(crate) struct Team(Lock<Option<TeamQueue>>);

struct TeamQueue {
    actor: (TypeId, &'static str),
    queue: Weak<dyn Any + Send + Sync>,
    is_closed: fn(&dyn Any) -> bool,
}

impl Team {
    /// Adds the actor `member` of type `A`. The first member, and the first after all have
    /// stopped, brings the queue.
    pub(crate) fn join<A: 'static, M: Send + 'static>(
        &self,
        member: u64,
        create: impl FnOnce() -> Result<Queue<M>, Failure>,
    ) -> Result<Arc<Queue<M>>, Failure> {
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
            if let Some(queue) = queue.downcast::<Queue<M>>().ok().filter(|it| it.join(member)) {
                return Ok(queue);
            }
        }
        let queue = Arc::new(create()?);
        *current = Some(TeamQueue {
            actor: (TypeId::of::<A>(), type_name::<A>()),
            queue: Arc::<Queue<M>>::downgrade(&queue),
            is_closed: |queue| queue.downcast_ref().is_none_or(Queue::<M>::is_closed),
        });
        Ok(queue)
    }
}
