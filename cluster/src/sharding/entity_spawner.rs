//! Spawning the entities of one shard.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use airside_core::internal::actors::{
    ActorControl, Lease, Spawner, UnstartedActor, lifecycle_of, spawn_config_error,
};
use airside_core::{Actor, ActorRef, Context, Failure, Props, SpawnError};

use crate::quorum::LeaseGuard;

/// Starts an entity that has been prepared. Dropping it uncalled stops the entity.
pub(super) type StartFn = Box<dyn FnOnce() + Send>;
type PrepareFn<M> = dyn Fn(&str) -> Result<(ActorRef<M>, StartFn), Failure> + Send + Sync;

/// Spawns the entities of one shard as children of the shard region, under the shard's lease.
pub(super) struct EntitySpawner<M> {
    /// This is a closure so that the type of the actor does not spread to the shard.
    prepare: Box<PrepareFn<M>>,
    /// This is set once an entity has been given a priority mailbox or a custom one.
    reorders_messages: Arc<AtomicBool>,
    spawner: Spawner,
    region: Arc<dyn ActorControl>,
    lease_guard: Arc<LeaseGuard>,
}

impl<M: Send + 'static> EntitySpawner<M> {
    /// Makes a spawner for the shard region whose context is `ctx`.
    pub(super) fn new<A: Actor<Message = M>, R: Actor>(
        ctx: &Context<R>,
        props: Props<A>,
        lease_guard: Arc<LeaseGuard>,
    ) -> Self {
        let spawner = Spawner::of(ctx).with_lease(lease_guard.clone());
        let prefix = format!("{}/", ctx.path());
        let parent = spawner.clone();
        let reorders_messages = Arc::new(AtomicBool::new(false));
        let reorders = reorders_messages.clone();
        let prepare = move |id: &str| {
            let unstarted = prepare_entity(&parent, [&prefix, id].concat(), &props)?;
            if !unstarted.has_fifo_mailbox() {
                reorders.store(true, Relaxed);
            }
            let actor = unstarted.actor_ref();
            let parent = parent.clone();
            let props = props.clone();
            let start: StartFn = Box::new(move || drop(unstarted.start(&parent, props)));
            Ok((actor, start))
        };
        Self {
            prepare: Box::new(prepare),
            reorders_messages,
            spawner,
            region: lifecycle_of(ctx),
            lease_guard,
        }
    }

    /// Checks that entities of the type `name` can be spawned from `props`.
    pub(super) fn check<A: Actor<Message = M>>(
        root: &Spawner,
        name: &str,
        props: &Props<A>,
    ) -> Result<(), SpawnError> {
        let path = root.path_of(name)?;
        match prepare_entity(root, format!("{path}/any"), props) {
            Ok(_) => Ok(()),
            Err(failure) => Err(spawn_config_error(&path, failure)),
        }
    }

    /// Prepares the entity `id`. It queues messages until the returned function is called. It stops
    /// if its path is still taken then.
    pub(super) fn prepare(&self, id: &str) -> Result<(ActorRef<M>, StartFn), Failure> {
        (self.prepare)(id)
    }

    pub(super) fn reorders_messages(&self) -> bool {
        self.reorders_messages.load(Relaxed)
    }

    /// Returns whether a new entity could run.
    pub(super) fn is_open(&self) -> bool {
        self.region.is_open() && self.lease_guard.is_valid()
    }

    /// Revokes the shard's lease, so that no code of its entities is polled again.
    pub(super) fn revoke_lease(&self) {
        self.lease_guard.revoke();
    }

    /// Aborts `entities`, and returns when they and all their descendants have terminated.
    pub(super) async fn abort(&self, entities: &[ActorRef<M>]) {
        self.spawner.abort(entities).await;
    }
}

fn prepare_entity<A: Actor>(
    parent: &Spawner,
    path: String,
    props: &Props<A>,
) -> Result<UnstartedActor<A::Message>, Failure> {
    let unstarted = parent.prepare_at(path.into(), props)?;
    if unstarted.shares_mailbox() {
        return Err("an entity needs a mailbox of its own, so no BalancingDispatcher".into());
    }
    Ok(unstarted)
}
