//! The entities of one shard, on the node that owns it.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::actors::actor_handle;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ErrorKind};

use super::entity_spawner::EntitySpawner;
use super::hand_off_log::HandOffLog;

/// An entity is idle when it has had nothing to do at this many sweeps in a row.
pub(super) const IDLE_SWEEPS: u8 = 4;

/// The running entities of one shard. It starts them on demand and passivates them.
pub(super) struct Shard<M> {
    spawner: EntitySpawner<M>,
    task_spawner: TaskSpawner,
    /// The entities by id, or `None` after the shard is closed.
    entities: Lock<Option<BTreeMap<Box<str>, EntityEntry<M>>>>,
}

/// One entity of a shard.
struct EntityEntry<M> {
    /// The newest instance. It neither starts nor terminates before the previous instance has
    /// terminated.
    actor: ActorRef<M>,
    /// The number of sweeps since the entity was last sent a message or was found busy.
    idle_sweeps: u8,
}

impl<M: Send + 'static> Shard<M> {
    pub(super) fn new(spawner: EntitySpawner<M>, task_spawner: TaskSpawner) -> Self {
        Self { spawner, task_spawner, entities: Lock::new(Some(BTreeMap::new())) }
    }

    /// Returns the instance of `id` that takes messages, and starts one if there is none. A new
    /// instance only queues its messages until the previous instance has terminated.
    #[inline]
    pub(super) fn get_or_start_entity(&self, id: &str) -> Result<ActorRef<M>, DeliveryError> {
        let mut guard = self.entities.lock();
        let moved =
            || DeliveryError::before_delivery(ErrorKind::Stopped).because("its shard has moved");
        let entities = guard.as_mut().ok_or_else(moved)?;
        if let Some(entry) = entities.get_mut(id)
            && actor_handle(&entry.actor).is_open()
        {
            entry.idle_sweeps = 0;
            return Ok(entry.actor.clone());
        }
        if !self.spawner.is_open() {
            return Err(moved());
        }
        let failed = |why| DeliveryError::before_delivery(ErrorKind::Failed).because(why);
        let (actor, start) = self.spawner.prepare(id).map_err(failed)?;
        let entry = EntityEntry { actor: actor.clone(), idle_sweeps: 0 };
        let previous = entities.insert(id.into(), entry);
        // Release the lock first: on a calling-thread dispatcher, `start` runs the user's code.
        drop(guard);
        match previous.filter(|previous| !actor_handle(&previous.actor).has_terminated()) {
            None => start(),
            Some(previous) => self.task_spawner.spawn(async move {
                previous.actor.terminated().await;
                start();
            }),
        }
        Ok(actor)
    }

    pub(super) fn existing_entity(&self, id: &str) -> Option<ActorRef<M>> {
        Some(self.entities.lock().as_ref()?.get(id)?.actor.clone())
    }

    /// Forgets the entities that have terminated. If `passivates` is true, it also stops the idle
    /// entities.
    pub(super) fn sweep(&self, passivates: bool) {
        let mut idle = Vec::new();
        if let Some(entities) = &mut *self.entities.lock() {
            entities.retain(|_, EntityEntry { actor, idle_sweeps }| {
                *idle_sweeps = if actor.depth() > 0 { 0 } else { idle_sweeps.saturating_add(1) };
                let is_open = actor_handle(actor).is_open();
                if passivates && is_open && *idle_sweeps > IDLE_SWEEPS {
                    idle.push(actor.clone());
                }
                is_open || !actor_handle(actor).has_terminated()
            });
        }
        for actor in &idle {
            actor.stop();
        }
    }

    /// Refuses further messages, stops every entity, and returns when all have terminated. Entities
    /// that have not handled their mailboxes within `timeout` are aborted.
    pub(super) async fn close(&self, timeout: Duration, log: &HandOffLog) {
        let entities = self.entities.lock().take().unwrap_or_default();
        let actors: Vec<_> = entities.into_values().map(|entry| entry.actor).collect();
        log.step(format_args!("the owner stops {} entities", actors.len()));
        for actor in &actors {
            actor.stop();
        }
        let all_terminated = async {
            for actor in &actors {
                actor.terminated().await;
            }
        };
        if tokio::time::timeout(timeout, all_terminated).await.is_err() {
            let running = actors.iter().filter(|actor| !actor_handle(*actor).has_terminated());
            let first: Vec<_> = running.take(20).map(ActorRef::path).collect();
            tracing::warn!(?first, "entities were aborted at the hand-off-timeout");
            log.step("the owner aborts the entities that did not stop in time");
            self.spawner.abort(&actors).await;
        }
        log.step("the owner has stopped all entities of the shard");
    }
}
