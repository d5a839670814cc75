//! The entities of one shard, on the node that owns it.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::actors::actor_handle;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ErrorKind};
use tokio::time::timeout;

use super::entity_spawner::EntitySpawner;

/// An entity is idle when it has had nothing to do at this many sweeps in a row.
pub(super) const IDLE_SWEEPS: u8 = 4;

pub(super) struct Shard<M> {
    spawner: EntitySpawner<M>,
    task_spawner: TaskSpawner,
    /// `None` once the shard is closed.
    entities: Lock<Option<BTreeMap<Box<str>, EntityEntry<M>>>>,
}

struct EntityEntry<M> {
    /// The newest instance. It has not begun, and does not end, before the one before it has ended.
    actor: ActorRef<M>,
    /// Sweeps since it was last sent a message, or was found busy.
    sweeps: u8,
}

impl<M: Send + 'static> Shard<M> {
    pub(super) fn new(spawner: EntitySpawner<M>, task_spawner: TaskSpawner) -> Self {
        Self { spawner, task_spawner, entities: Lock::new(Some(BTreeMap::new())) }
    }

    /// The instance of `id` that takes messages. One that follows another queues them until then.
    #[inline]
    pub(super) fn entity(&self, id: &str) -> Result<ActorRef<M>, DeliveryError> {
        let mut guard = self.entities.lock();
        let moved =
            || DeliveryError::before_delivery(ErrorKind::Stopped).because("its shard has moved");
        let entities = guard.as_mut().ok_or_else(moved)?;
        if let Some(entry) = entities.get_mut(id).filter(|it| actor_handle(&it.actor).is_open()) {
            entry.sweeps = 0;
            return Ok(entry.actor.clone());
        } else if !self.spawner.is_open() {
            return Err(moved());
        }
        let unfit = |why| DeliveryError::before_delivery(ErrorKind::Failed).because(why);
        let (actor, begin) = self.spawner.prepare(id).map_err(unfit)?;
        let earlier = entities.insert(id.into(), EntityEntry { actor: actor.clone(), sweeps: 0 });
        // On a calling-thread dispatcher, beginning runs the user's code.
        drop(guard);
        match earlier.filter(|earlier| !actor_handle(&earlier.actor).has_terminated()) {
            None => begin(),
            Some(earlier) => self.task_spawner.spawn(async move {
                earlier.actor.terminated().await;
                begin();
            }),
        }
        Ok(actor)
    }

    pub(super) fn existing_entity(&self, id: &str) -> Option<ActorRef<M>> {
        Some(self.entities.lock().as_ref()?.get(id)?.actor.clone())
    }

    /// Forgets the entities that have ended, and if it `passivates` stops those that are idle.
    pub(super) fn sweep(&self, passivates: bool) {
        let mut idle = Vec::new();
        if let Some(entities) = &mut *self.entities.lock() {
            entities.retain(|_, EntityEntry { actor, sweeps }| {
                *sweeps = if actor.depth() > 0 { 0 } else { sweeps.saturating_add(1) };
                let is_open = actor_handle(actor).is_open();
                if passivates && is_open && *sweeps > IDLE_SWEEPS {
                    idle.push(actor.clone());
                }
                is_open || !actor_handle(actor).has_terminated()
            });
        }
        idle.iter().for_each(|actor| drop(actor.stop()));
    }

    /// Takes no more messages, and returns when every entity has ended. They have `patience` to
    /// handle what they have, and are then aborted.
    pub(super) async fn close(&self, patience: Duration) {
        let entities = self.entities.lock().take().unwrap_or_default();
        let actors = Vec::from_iter(entities.into_values().map(|entry| entry.actor));
        actors.iter().for_each(|actor| drop(actor.stop()));
        let stopping = async {
            for actor in &actors {
                actor.terminated().await;
            }
        };
        if timeout(patience, stopping).await.is_err() {
            let left = actors.iter().filter(|actor| !actor_handle(*actor).has_terminated());
            let first = Vec::from_iter(left.take(20).map(ActorRef::path));
            tracing::warn!(?first, "entities were aborted at the hand-off-timeout");
            self.spawner.abort(&actors).await;
        }
    }
}
