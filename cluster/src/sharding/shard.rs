//! The entities of one shard, on the node that owns it.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::{Fault, Lock, Nursery, Runner, control};
use airside_core::{ActorRef, ErrorKind};
use tokio::time::timeout;

/// An entity is idle when it has had nothing to do at this many sweeps in a row.
pub(super) const IDLE_SWEEPS: u8 = 4;

pub(super) struct Shard<M> {
    nursery: Nursery<M>,
    runner: Runner,
    /// `None` once the shard is closed.
    residents: Lock<Option<BTreeMap<Box<str>, Resident<M>>>>,
}

struct Resident<M> {
    /// The newest instance. It has not begun, and does not end, before the one before it has ended.
    actor: ActorRef<M>,
    /// Sweeps since it was last sent a message, or was found busy.
    sweeps: u8,
}

impl<M: Send + 'static> Shard<M> {
    pub(super) fn new(nursery: Nursery<M>, runner: Runner) -> Self {
        Self { nursery, runner, residents: Lock::new(Some(BTreeMap::new())) }
    }

    /// The instance of `id` that takes messages. One that follows another queues them until then.
    #[inline]
    pub(super) fn entity(&self, id: &str) -> Result<ActorRef<M>, Fault> {
        let mut guard = self.residents.lock();
        let moved = || Fault::before_delivery(ErrorKind::Stopped).because("its shard has moved");
        let residents = guard.as_mut().ok_or_else(moved)?;
        if let Some(resident) = residents.get_mut(id).filter(|it| control(&it.actor).is_open()) {
            resident.sweeps = 0;
            return Ok(resident.actor.clone());
        } else if !self.nursery.is_open() {
            return Err(moved());
        }
        let unfit = |why| Fault::before_delivery(ErrorKind::Failed).because(why);
        let (actor, begin) = self.nursery.conceive(id).map_err(unfit)?;
        let earlier = residents.insert(id.into(), Resident { actor: actor.clone(), sweeps: 0 });
        // On a calling-thread dispatcher, beginning runs the user's code.
        drop(guard);
        match earlier.filter(|earlier| !control(&earlier.actor).has_ended()) {
            None => begin(),
            Some(earlier) => self.runner.spawn(async move {
                earlier.actor.terminated().await;
                begin();
            }),
        }
        Ok(actor)
    }

    pub(super) fn resident(&self, id: &str) -> Option<ActorRef<M>> {
        Some(self.residents.lock().as_ref()?.get(id)?.actor.clone())
    }

    /// Forgets the entities that have ended, and if it `passivates` stops those that are idle.
    pub(super) fn sweep(&self, passivates: bool) {
        let mut idle = Vec::new();
        if let Some(residents) = &mut *self.residents.lock() {
            residents.retain(|_, Resident { actor, sweeps }| {
                *sweeps = if actor.depth() > 0 { 0 } else { sweeps.saturating_add(1) };
                let is_open = control(actor).is_open();
                if passivates && is_open && *sweeps > IDLE_SWEEPS {
                    idle.push(actor.clone());
                }
                is_open || !control(actor).has_ended()
            });
        }
        idle.iter().for_each(|actor| drop(actor.stop()));
    }

    /// Takes no more messages, and returns when every entity has ended. They have `patience` to
    /// handle what they have, and are then aborted.
    pub(super) async fn close(&self, patience: Duration) {
        let residents = self.residents.lock().take().unwrap_or_default();
        let actors = Vec::from_iter(residents.into_values().map(|resident| resident.actor));
        actors.iter().for_each(|actor| drop(actor.stop()));
        let stopping = async {
            for actor in &actors {
                actor.terminated().await;
            }
        };
        if timeout(patience, stopping).await.is_err() {
            let left = actors.iter().filter(|actor| !control(*actor).has_ended());
            let first = Vec::from_iter(left.take(20).map(ActorRef::path));
            tracing::warn!(?first, "entities were aborted at the hand-off-timeout");
            self.nursery.abort(&actors).await;
        }
    }
}
