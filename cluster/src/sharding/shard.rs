//! Delivering messages and stop requests to the entities of one shard, on the node that owns it.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::actor_handle;
use airside_core::internal::delivery::{DeliveryError, Envelope, Metadata, SendResult, recipient};
use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ErrorKind, ReplyTo};
use futures_util::FutureExt;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::backlog::{AskInfo, Backlog, Parked};
use super::entity_message::EntityMessage;
use super::entity_spawner::EntitySpawner;
use super::entity_table::{EntityTable, shard_moved_error};
use super::protocol::StopEntity;
use super::region_proxy::ShardingContext;

/// How many instances of an entity are tried for one message. Each instance may fail at once.
const MAX_ATTEMPTS: u8 = 4;
/// How many items the task of a backlog delivers before it lets other tasks run.
const ITEMS_PER_TURN: u64 = 256;
/// An entity that has messages, and takes none for this long, is reported as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(3);
/// The most entities of one shard whose progress is checked at the same time.
const MAX_CHECKED: usize = 32;

/// Passes messages from a shard's ingresses to its entities. Delivering a message never waits.
pub(super) struct Shard<M> {
    pub(super) context: Arc<ShardingContext>,
    pub(super) region_path: Arc<str>,
    pub(super) entities: EntityTable<M>,
    /// The ids whose progress is being checked.
    checked: Lock<BTreeSet<Box<str>>>,
}

impl<M: EntityMessage> Shard<M> {
    pub(super) fn new(
        context: Arc<ShardingContext>,
        region_path: Arc<str>,
        spawner: EntitySpawner<M>,
    ) -> Self {
        Self { context, region_path, entities: EntityTable::new(spawner), checked: Lock::default() }
    }

    /// Puts `envelope` into the mailbox or the backlog of the entity `id`.
    #[inline]
    pub(super) fn deliver(
        self: &Arc<Self>,
        id: &str,
        mut envelope: Envelope<M>,
        ask: Option<AskInfo>,
    ) -> SendResult<M> {
        // A priority mailbox can order only the messages that are in it. So an ask for such a
        // mailbox is treated like a tell: it goes straight in, and keeps its credit.
        let ask = ask.filter(|_| !self.entities.reorders_messages());
        match self.entities.route(id, ask.as_ref().map(|ask| ask.cost)) {
            Ok(Some(actor)) => {
                // The entity's share bounds the asks in its mailbox, so they need no credit.
                if let (Some(_), Some(metadata)) = (&ask, &envelope.metadata) {
                    metadata.release_credit();
                }
                let Err(rejected) = recipient(&actor).tell(envelope) else { return Ok(()) };
                // The message is parked if the mailbox is full, or the instance has begun to stop.
                envelope = rejected.retry().or_else(|rejected| rejected.reroute())?;
            }
            Ok(None) => {}
            Err(error) => return Err(envelope.reject(error)),
        }
        let item = match ask {
            Some(info) => Parked::Ask { envelope, info, budget: None },
            None => Parked::Tell(envelope),
        };
        self.park(id, item);
        Ok(())
    }

    /// Stops or kills the latest instance of `id`, even if it is already stopping.
    pub(super) fn stop_entity(
        self: &Arc<Self>,
        id: &str,
        request: StopEntity,
        credit: Arc<Metadata>,
    ) {
        let StopEntity { kill, reply } = request;
        let backlog = self.entities.backlog(id);
        if !kill && backlog.is_some() {
            return self.park(id, Parked::Stop { reply, _credit: credit });
        }
        let actor = self.entities.instance(id);
        if kill && let Some(actor) = &actor {
            // The backlog of a running instance is discarded, as its mailbox is. The backlog of a
            // stopping instance is meant for the next instance.
            let backlog = backlog.filter(|_| actor_handle(actor).is_open());
            let items = backlog.map(|backlog| backlog.take_all()).unwrap_or_default();
            actor.kill();
            for item in items {
                self.discard(id, item, &DeliveryError::before_delivery(ErrorKind::Stopped));
            }
        }
        self.stop_and_reply(actor, reply);
    }

    fn stop_and_reply(&self, actor: Option<ActorRef<M>>, reply: ReplyTo<()>) {
        let Some(actor) = actor else { return reply.send(()) };
        let terminated = actor.stop();
        self.context.task_spawner.spawn(async {
            terminated.await;
            reply.send(());
        });
    }

    #[cold]
    fn park(self: &Arc<Self>, id: &str, item: Parked<M>) {
        match self.entities.park(id, item, || Backlog::new(self.context.parked_bytes.clone())) {
            Ok(Some(backlog)) => {
                self.context.task_spawner.spawn(self.clone().run_backlog(id.into(), backlog));
            }
            Ok(None) => {}
            Err(item) => self.discard(id, item, &shard_moved_error()),
        }
    }

    /// The task of a backlog. It ends when the backlog has been removed.
    async fn run_backlog(self: Arc<Self>, id: Box<str>, backlog: Arc<Backlog<M>>) {
        let on_expired = |item| {
            let error = DeliveryError::before_delivery(ErrorKind::Timeout);
            self.discard(&id, item, &error.because("it waited for the entity until its timeout"));
        };
        tokio::select! {
            biased;
            () = backlog.expire_asks(on_expired) => {}
            () = self.drain_backlog(&id, &backlog) => {}
        }
    }

    async fn drain_backlog(&self, id: &str, backlog: &Arc<Backlog<M>>) {
        for round in 1_u64.. {
            if round.is_multiple_of(ITEMS_PER_TURN) {
                yield_now().await;
            }
            if !backlog.wait_for_item().await {
                if self.entities.remove_backlog(id) {
                    return;
                }
                continue;
            }
            // The item stays in the backlog during this wait, so that it can expire.
            let actor = self.entities.instance(id);
            if let Some(stopping) = actor.filter(|actor| !actor_handle(actor).is_open()) {
                stopping.terminated().await;
            }
            match backlog.pop() {
                Some(Parked::Tell(envelope) | Parked::Ask { envelope, .. }) => {
                    // A priority function may panic, which must cost only this message.
                    let sent = AssertUnwindSafe(self.send(id, envelope)).catch_unwind().await;
                    let panicked = |_| Err(DeliveryError::before_delivery(ErrorKind::Failed));
                    if let Err(error) = sent.unwrap_or_else(panicked) {
                        self.record_dead_letter(id, &error);
                    }
                }
                Some(Parked::Stop { reply, .. }) => {
                    self.stop_and_reply(self.entities.instance(id), reply);
                }
                None => {}
            }
        }
    }

    /// Sends a message from the backlog, and waits for room. If the instance refuses it because it
    /// is stopping, the next instance is tried.
    async fn send(&self, id: &str, mut envelope: Envelope<M>) -> Result<(), DeliveryError> {
        for _ in 0..MAX_ATTEMPTS {
            let actor = match self.entities.instance_for_backlog(id) {
                Ok(actor) => actor,
                Err(error) => return Err(envelope.reject(error).discard()),
            };
            let Err(rejected) = recipient(&actor).send(envelope).finish().await else {
                return Ok(());
            };
            envelope = rejected.reroute().map_err(|rejected| rejected.discard())?;
            actor.terminated().await;
        }
        Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped)).discard())
    }

    fn discard(&self, id: &str, item: Parked<M>, error: &DeliveryError) {
        match item {
            Parked::Tell(envelope) | Parked::Ask { envelope, .. } => {
                self.record_dead_letter(id, error);
                envelope.discard(error);
            }
            Parked::Stop { reply, .. } => self.stop_and_reply(self.entities.instance(id), reply),
        }
    }

    fn record_dead_letter(&self, id: &str, error: &DeliveryError) {
        let path = format!("{}/{id}", self.region_path);
        self.context.dead_letters.record(&path.into(), M::SENT_NAME, error);
    }

    /// Warns if messages wait for the entity `id`, and it takes none of them for some time.
    #[cold]
    pub(super) fn check_progress(self: &Arc<Self>, id: &str) {
        let Some(actor) = self.entities.instance(id) else { return };
        if self.waiting(id, &actor) == 0 {
            return;
        }
        let mut checked = self.checked.lock();
        if checked.len() >= MAX_CHECKED || !checked.insert(id.into()) {
            return;
        }
        drop(checked);
        let shard = self.clone();
        let id = id.to_owned();
        self.context.task_spawner.spawn(async move {
            if let Some(waiting) = shard.wait_until_stuck(&id, &actor).await
                && let Some(suppressed) = shard.context.stuck_warnings.admit()
            {
                tracing::warn!(
                    entity = actor.path(),
                    waiting,
                    suppressed,
                    "an entity has taken no message for {STUCK_AFTER:?}, and may hold up its shard"
                );
            }
            shard.checked.lock().remove(id.as_str());
        });
    }

    /// Returns how many messages wait for `actor` when it is found to be stuck. Returns `None` if
    /// it catches up or terminates first.
    async fn wait_until_stuck(&self, id: &str, actor: &ActorRef<M>) -> Option<usize> {
        let handle = actor_handle(actor);
        loop {
            let handled = handle.handled();
            sleep(STUCK_AFTER).await;
            let waiting = self.waiting(id, actor);
            if waiting == 0 || handle.has_terminated() {
                return None;
            }
            if handle.handled() == handled {
                return Some(waiting);
            }
        }
    }

    /// Returns how many messages wait for `id`, besides the one that `actor` may be handling.
    fn waiting(&self, id: &str, actor: &ActorRef<M>) -> usize {
        let parked = self.entities.backlog(id).map_or(0, |backlog| backlog.len());
        actor.depth().saturating_sub(1) + parked
    }
}
