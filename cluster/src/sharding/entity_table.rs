//! Every instance of one shard's entities, from its start until it has terminated.
//!
//! An id has at most one instance. Messages for an instance that is stopping wait in the id's
//! [`Backlog`], and the next instance is made only when that one has terminated.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::{StopMode, actor_handle};
use airside_core::internal::delivery::{DeliveryError, recipient};
use airside_core::internal::util::{Lock, wait_for};
use airside_core::{ActorRef, ErrorKind};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::backlog::{ASK_SHARE, Backlog, Parked};
use super::entity_spawner::EntitySpawner;

/// An entity is idle when it has had nothing to do at this many sweeps in a row.
pub(super) const IDLE_SWEEPS: u8 = 4;

/// The instances and backlogs of one shard.
pub(super) struct EntityTable<M> {
    spawner: EntitySpawner<M>,
    state: Lock<TableState<M>>,
    /// Notified when the first entry is added, and when the last backlog is removed.
    changed: Notify,
}

struct TableState<M> {
    entries: BTreeMap<Box<str>, EntityEntry<M>>,
    /// Few entities have a backlog, so an entry has no field for one. While an id has a backlog,
    /// all its messages pass through it.
    backlogs: BTreeMap<Box<str>, Arc<Backlog<M>>>,
    /// The end of the hand-off. Once this is set, the shard takes no new messages.
    deadline: Option<Instant>,
}

/// The latest instance of one id. The small fields together take one word.
struct EntityEntry<M> {
    actor: ActorRef<M>,
    /// An upper bound on the cost of the asks in the mailbox.
    ask_bytes: u32,
    /// No ask in the mailbox costs more than two to the power of this.
    largest_ask_log: u8,
    /// The number of sweeps since the entity was last sent a message or was found busy.
    idle_sweeps: u8,
}

impl<M: Send + 'static> EntityEntry<M> {
    fn new(actor: ActorRef<M>) -> Self {
        Self { actor, ask_bytes: 0, largest_ask_log: 0, idle_sweeps: 0 }
    }

    /// Counts an ask of `cost` bytes, unless the asks in the mailbox may have used up the share.
    #[inline]
    fn admit_ask(&mut self, cost: usize) -> bool {
        if self.ask_bytes as usize >= ASK_SHARE {
            // Nothing reports when an ask is taken, so the bound is corrected when it matters. The
            // load counts each message twice.
            let queued = (recipient(&self.actor).load() / 2) as u64;
            let at_most = queued.saturating_mul(1 << self.largest_ask_log);
            self.ask_bytes = at_most.min(self.ask_bytes.into()) as u32;
            if queued == 0 {
                self.largest_ask_log = 0;
            }
            if self.ask_bytes as usize >= ASK_SHARE {
                return false;
            }
        }
        let cost = u32::try_from(cost).unwrap_or(u32::MAX);
        self.ask_bytes = self.ask_bytes.saturating_add(cost);
        let cost_bits = (u32::BITS - cost.leading_zeros()) as u8;
        self.largest_ask_log = self.largest_ask_log.max(cost_bits);
        true
    }
}

pub(super) fn shard_moved_error() -> DeliveryError {
    DeliveryError::before_delivery(ErrorKind::Stopped).because("its shard has moved")
}

/// Stops `actor`. It may finish its work in progress in half of the time until `deadline`.
fn stop_gracefully<M: Send + 'static>(actor: &ActorRef<M>, deadline: Instant) {
    let time_left = deadline.duration_since(Instant::now());
    actor_handle(actor).stop(StopMode::Graceful(time_left / 2));
}

impl<M: Send + 'static> EntityTable<M> {
    pub(super) fn new(spawner: EntitySpawner<M>) -> Self {
        let state =
            TableState { entries: BTreeMap::new(), backlogs: BTreeMap::new(), deadline: None };
        Self { spawner, state: Lock::new(state), changed: Notify::new() }
    }

    /// Returns whether any entity of the shard has had a mailbox that is not FIFO.
    #[inline]
    pub(super) fn reorders_messages(&self) -> bool {
        self.spawner.reorders_messages()
    }

    /// Returns the instance that takes a new message for `id`, and starts one if there is none.
    /// Returns `None` if the message must be parked. `ask_cost` is `None` for a tell.
    #[inline]
    pub(super) fn route(
        &self,
        id: &str,
        ask_cost: Option<usize>,
    ) -> Result<Option<ActorRef<M>>, DeliveryError> {
        let mut state = self.state.lock();
        if state.deadline.is_some() {
            return Err(shard_moved_error());
        }
        if state.backlogs.contains_key(id) {
            return Ok(None);
        }
        if let Some(entry) = state.entries.get_mut(id) {
            if actor_handle(&entry.actor).is_open() {
                entry.idle_sweeps = 0;
                let is_admitted = ask_cost.is_none_or(|cost| entry.admit_ask(cost));
                return Ok(is_admitted.then(|| entry.actor.clone()));
            }
            if !actor_handle(&entry.actor).has_terminated() {
                return Ok(None);
            }
        }
        self.start(state, id, ask_cost).map(Some)
    }

    /// Returns the instance that takes the messages from the backlog of `id`, and starts one if
    /// there is none. The instance may be stopping.
    pub(super) fn instance_for_backlog(&self, id: &str) -> Result<ActorRef<M>, DeliveryError> {
        let state = self.state.lock();
        match state.entries.get(id) {
            Some(entry) if !actor_handle(&entry.actor).has_terminated() => Ok(entry.actor.clone()),
            _ => self.start(state, id, None),
        }
    }

    /// Starts an instance of `id`. `state` is the table's lock, which this releases.
    #[cold]
    fn start(
        &self,
        mut state: impl std::ops::DerefMut<Target = TableState<M>>,
        id: &str,
        ask_cost: Option<usize>,
    ) -> Result<ActorRef<M>, DeliveryError> {
        if !self.spawner.is_open() {
            return Err(shard_moved_error());
        }
        let failed = |why| DeliveryError::before_delivery(ErrorKind::Failed).because(why);
        let (actor, start) = self.spawner.prepare(id).map_err(failed)?;
        let mut entry = EntityEntry::new(actor.clone());
        if let Some(cost) = ask_cost {
            entry.admit_ask(cost);
        }
        let is_first = state.entries.is_empty();
        let previous = state.entries.insert(id.into(), entry);
        // Release the lock first: on a calling-thread dispatcher, `start` runs the user's code.
        drop(state);
        debug_assert!(previous.is_none_or(|entry| actor_handle(&entry.actor).has_terminated()));
        if is_first {
            self.changed.notify_waiters();
        }
        start();
        Ok(actor)
    }

    /// Returns the latest instance of `id`, which may be stopping or have terminated.
    pub(super) fn instance(&self, id: &str) -> Option<ActorRef<M>> {
        Some(self.state.lock().entries.get(id)?.actor.clone())
    }

    pub(super) fn backlog(&self, id: &str) -> Option<Arc<Backlog<M>>> {
        self.state.lock().backlogs.get(id).cloned()
    }

    /// Adds `item` to the backlog of `id`. If that backlog is new, it is returned, and the caller
    /// must start its task. If the shard takes no new messages, the item is returned as the error.
    pub(super) fn park(
        &self,
        id: &str,
        item: Parked<M>,
        new_backlog: impl FnOnce() -> Backlog<M>,
    ) -> Result<Option<Arc<Backlog<M>>>, Parked<M>> {
        let mut state = self.state.lock();
        if state.deadline.is_some() {
            return Err(item);
        }
        if let Some(backlog) = state.backlogs.get(id) {
            backlog.push(item);
            return Ok(None);
        }
        let backlog = Arc::new(new_backlog());
        backlog.push(item);
        state.backlogs.insert(id.into(), backlog.clone());
        Ok(Some(backlog))
    }

    /// Removes the backlog of `id` if it is drained, and returns whether it did. During a hand-off
    /// this stops the entity, which has now been given its last message.
    pub(super) fn remove_backlog(&self, id: &str) -> bool {
        let mut state = self.state.lock();
        if state.backlogs.get(id).is_some_and(|backlog| !backlog.is_drained()) {
            return false;
        }
        state.backlogs.remove(id);
        let actor = state.entries.get_mut(id).map(|entry| {
            entry.idle_sweeps = 0;
            entry.actor.clone()
        });
        let deadline = state.deadline;
        drop(state);
        if let (Some(actor), Some(deadline)) = (actor, deadline) {
            stop_gracefully(&actor, deadline);
        }
        self.changed.notify_waiters();
        true
    }

    pub(super) async fn wait_for_entity(&self) {
        wait_for(&self.changed, || (!self.state.lock().entries.is_empty()).then_some(())).await;
    }

    /// Forgets the instances that have terminated, and returns whether any others remain.
    ///
    /// If `passivation` is given, this also stops the idle entities. It is the time in which an
    /// entity that becomes busy at that moment must finish its work.
    pub(super) fn sweep(&self, passivation: Option<Duration>) -> bool {
        let mut idle = Vec::new();
        let mut state = self.state.lock();
        let TableState { entries, backlogs, .. } = &mut *state;
        entries.retain(|id, EntityEntry { actor, idle_sweeps, .. }| {
            let handle = actor_handle(actor);
            if !handle.is_open() {
                return !handle.has_terminated();
            }
            let has_work = actor.depth() > 0 || handle.is_busy() || backlogs.contains_key(id);
            *idle_sweeps = if has_work { 0 } else { idle_sweeps.saturating_add(1) };
            if passivation.is_some() && *idle_sweeps > IDLE_SWEEPS {
                idle.push(actor.clone());
            }
            true
        });
        let has_entities = !entries.is_empty();
        drop(state);
        for actor in &idle {
            actor_handle(actor).stop(StopMode::Graceful(passivation.unwrap_or_default()));
        }
        has_entities
    }

    /// Refuses new messages, and stops each entity after the last message of its backlog. Returns
    /// the number of entities.
    pub(super) fn stop_all(&self, deadline: Instant) -> usize {
        let mut state = self.state.lock();
        state.deadline = Some(deadline);
        for backlog in state.backlogs.values() {
            backlog.close();
        }
        let mut actors = Vec::new();
        for (id, entry) in &state.entries {
            if !state.backlogs.contains_key(id) {
                actors.push(entry.actor.clone());
            }
        }
        let count = state.entries.len();
        drop(state);
        for actor in &actors {
            stop_gracefully(actor, deadline);
        }
        count
    }

    /// Waits until every backlog is gone and every instance has terminated. It must be called after
    /// `stop_all`, when only a backlog can start another instance.
    pub(super) async fn wait_until_terminated(&self) {
        wait_for(&self.changed, || self.state.lock().backlogs.is_empty().then_some(())).await;
        for actor in self.live_instances() {
            actor.terminated().await;
        }
        // The ingresses share this table, and a sender's ref may keep one for a long time.
        let _entries = std::mem::take(&mut self.state.lock().entries);
    }

    /// Aborts every instance, and returns when all of them and their descendants have terminated.
    /// The messages in the backlogs become dead letters, because no further instance can start.
    pub(super) async fn abort_all(&self) {
        self.spawner.revoke_lease();
        let actors = self.live_instances();
        let first: Vec<_> = actors.iter().take(20).map(ActorRef::path).collect();
        tracing::warn!(?first, "entities were aborted at the hand-off-timeout");
        self.spawner.abort(&actors).await;
        self.wait_until_terminated().await;
    }

    fn live_instances(&self) -> Vec<ActorRef<M>> {
        let state = self.state.lock();
        let actors = state.entries.values().map(|entry| &entry.actor);
        actors.filter(|actor| !actor_handle(*actor).has_terminated()).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_adds_eight_bytes_to_its_ref() {
        assert_eq!(size_of::<EntityEntry<()>>(), size_of::<ActorRef<()>>() + 8);
    }
}
