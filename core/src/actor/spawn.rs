//! Spawning: giving a new actor its dispatcher, mailbox and name.

use std::any::type_name;
use std::borrow::Cow;
use std::sync::Arc;

use super::cell::ActorCell;
use super::inbox::Inbox;
use super::run_loop::run;
use super::{Actor, Context, Props, TimeLimits};
use crate::actor_registry::{AnyActor, Children};
use crate::dispatch::{DispatchContext, Lease, LeasedContexts, inline};
use crate::error::{Failure, SpawnError, SpawnErrorKind};
use crate::mailbox::{MessageQueue, OwnOrSharedQueue, SharedMailbox};
use crate::reference::{ActorControl, ActorRef, StopMode};
use crate::settings::{Deployment, entity_alias};
use crate::system_shared::SystemShared;

/// A place in the tree of actors, under which children can be spawned.
#[derive(Clone)]
pub struct Spawner {
    pub(crate) system: Arc<SystemShared>,
    pub(crate) children: Arc<Children>,
    /// `Some` if the children run under a lease.
    pub(crate) lease: Option<Arc<LeasedContexts>>,
}

/// The pool that an actor is a routee of.
#[derive(Clone, Copy)]
pub(crate) struct ParentPool<'a> {
    /// The pool's path. The deployment entry for this path also applies to the routee.
    pub(crate) path: &'a str,
    /// `Some` if the pool's routees share a mailbox.
    pub(crate) shared_mailbox: Option<&'a SharedMailbox>,
}

/// What a new actor is to its parent.
#[derive(Clone, Copy)]
enum Role<'a> {
    Plain,
    Routee(ParentPool<'a>),
    Entity,
}

/// An actor whose mailbox accepts messages, but that does not run yet.
pub struct UnstartedActor<M: Send + 'static>(Inbox<M>);

impl Spawner {
    /// Returns the spawner for children of the actor that `ctx` belongs to.
    ///
    /// This call does not make the actor supervise its children. Unless something else does, a
    /// child that escalates only stops.
    pub fn of<A: Actor>(ctx: &Context<A>) -> Self {
        Self::for_children_of(&ctx.inbox.cell)
    }

    fn for_children_of<M: Send + 'static>(cell: &ActorCell<M>) -> Self {
        let lease = cell.dispatch.lease.clone().map(LeasedContexts::new);
        Self { system: cell.system.clone(), children: cell.children_or_init(), lease }
    }

    /// Returns a spawner whose children, and their descendants, run under `lease`.
    pub fn with_lease(self, lease: Arc<dyn Lease>) -> Self {
        Self { lease: Some(LeasedContexts::new(lease)), ..self }
    }

    /// Returns the deployment entry for `path`, which is that of the parent or of a child.
    pub(crate) fn deployment(&self, path: &str) -> Option<&Deployment> {
        self.system.settings.deployment_or(path, self.children.alias_of(path).as_deref())
    }

    fn add_lease(&self, dispatch: Arc<DispatchContext>) -> Arc<DispatchContext> {
        match &self.lease {
            Some(contexts) => contexts.add_lease(dispatch),
            None => dispatch,
        }
    }

    /// Prepares an instance of an entity at `path`. The path is not checked, so the entity's id
    /// may be any text.
    pub fn prepare_at<A: Actor>(
        &self,
        path: Arc<str>,
        props: &Props<A>,
    ) -> Result<UnstartedActor<A::Message>, Failure> {
        self.prepare(path, props, Role::Entity)
    }

    /// Aborts `children` and all their descendants, and waits until they have terminated.
    pub async fn abort<M: Send + 'static>(&self, children: &[ActorRef<M>]) {
        let mut descendants = Vec::new();
        for child in children {
            if let Some(grandchildren) =
                self.children.child(child.path()).and_then(|child| child.children())
            {
                descendants.extend(grandchildren.descendants());
            }
        }
        let mut all: Vec<&dyn ActorControl> = Vec::new();
        all.extend(children.iter().map(|child| child.0.actor_handle() as &dyn ActorControl));
        all.extend(descendants.iter().map(|actor| actor.local_actor() as &dyn ActorControl));
        for actor in &all {
            actor.stop(StopMode::Abort);
        }
        for actor in all {
            actor.terminated().await;
        }
    }

    /// Spawns a single actor, and ignores any router in `props`.
    pub(crate) fn spawn_plain<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
        pool: Option<ParentPool<'_>>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        let path = self.path_of(name)?;
        let unstarted = self.prepare(path.clone(), &props, pool.map_or(Role::Plain, Role::Routee));
        unstarted.map_err(|failure| SpawnError::config(&path, failure))?.start(self, props)
    }

    /// Spawns one of Airside's own actors. No deployment entry applies to it.
    pub fn spawn_internal<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.prepare_internal(self.path_of(name)?).start(self, props)
    }

    /// Returns the path that a child called `name` would have.
    ///
    /// # Errors
    /// Fails if `name` is invalid, or if the parent is stopping.
    pub fn path_of(&self, name: &str) -> Result<Arc<str>, SpawnError> {
        let path = self.children.path_of(name)?;
        // Registering the child checks this again. The early check keeps a stopped system from
        // starting a dispatcher's threads.
        if self.children.is_closed() {
            return Err(SpawnError::new(SpawnErrorKind::Stopping, &path, "its parent is stopping"));
        }
        Ok(path)
    }

    pub(crate) fn prepare_internal<M: Send + 'static>(&self, path: Arc<str>) -> UnstartedActor<M> {
        let system = self.system.clone();
        let serial = system.next_serial();
        let dispatch = self.add_lease(system.internal.clone());
        let mailbox = OwnOrSharedQueue::Own(MessageQueue::new(None));
        let cell = ActorCell::new(mailbox, path, serial, system, dispatch);
        cell.set_alias(self.children.alias_of(&cell.path));
        UnstartedActor(Inbox::new(Arc::new(cell), None))
    }

    /// Chooses the actor's dispatcher and mailbox, and creates its cell.
    ///
    /// The actor's own deployment entry has priority, then its pool's entry, and then `props`.
    fn prepare<A: Actor>(
        &self,
        path: Arc<str>,
        props: &Props<A>,
        role: Role<'_>,
    ) -> Result<UnstartedActor<A::Message>, Failure> {
        let pool = if let Role::Routee(pool) = role { Some(pool) } else { None };
        let system = &self.system;
        let options = props.options();
        let alias = match role {
            Role::Entity if !system.settings.deployments.is_empty() => entity_alias(&path),
            _ => self.children.alias_of(&path),
        };
        let own_entry = system.settings.deployment_or(&path, alias.as_deref());
        let pool_entry = pool.and_then(|pool| self.deployment(pool.path));
        let entries = || own_entry.into_iter().chain(pool_entry);

        let dispatcher_name = entries()
            .find_map(|entry| entry.dispatcher.as_deref())
            .or(options.and_then(|options| options.dispatcher.as_deref()));
        let dispatcher = match pool_entry.and_then(|entry| entry.pool_dispatcher.as_ref()) {
            Some(block) if dispatcher_name.is_none() => Cow::Owned(system.dispatcher_in(block)?),
            _ => system.dispatcher(dispatcher_name)?,
        };

        let deployed_mailbox = entries().find_map(|entry| entry.mailbox.as_deref());
        let mailbox_name =
            deployed_mailbox.or(options.and_then(|options| options.mailbox.as_deref()));
        let mut settings = match mailbox_name {
            Some(name) => system.mailbox(name)?,
            None => dispatcher.mailbox.clone(),
        };
        if deployed_mailbox.is_none()
            && let Some(capacity) = options.and_then(|options| options.capacity)
        {
            settings = settings.with_capacity(capacity);
        }

        let serial = system.next_serial();
        let create = || settings.create(options.and_then(|options| options.priority.as_ref()));
        let join = |shared: &SharedMailbox, attempts_teamwork| {
            shared.join::<A, _>(serial, || Ok(create()?.shared(serial, attempts_teamwork)))
        };
        let mailbox = if let Some(shared) = pool.and_then(|pool| pool.shared_mailbox) {
            OwnOrSharedQueue::Shared(join(shared, true)?)
        } else if let Some(attempts_teamwork) = dispatcher.dispatch.teamwork {
            OwnOrSharedQueue::Shared(join(&dispatcher.shared_mailbox, attempts_teamwork)?)
        } else {
            OwnOrSharedQueue::Own(create()?)
        };

        let kind = options.and_then(|options| options.kind.as_deref());
        let dispatch = dispatcher.dispatch.attach(&path, type_name::<A>(), &system.metrics, kind);
        let mut cell =
            ActorCell::new(mailbox, path, serial, system.clone(), self.add_lease(dispatch));
        cell.is_entity = matches!(role, Role::Entity);
        cell.set_alias(alias);
        let mut inbox = Inbox::new(Arc::new(cell), settings.stash_capacity());
        let time_limits = entries()
            .map(|entry| entry.time_limits)
            .chain(options.map(|options| options.time_limits));
        inbox.set_time_limits(time_limits.reduce(TimeLimits::or).unwrap_or_default());
        Ok(UnstartedActor(inbox))
    }
}

impl<M: Send + 'static> UnstartedActor<M> {
    /// Returns the actor's ref, which queues messages until the actor starts.
    pub fn actor_ref(&self) -> ActorRef<M> {
        ActorRef(self.0.cell.clone())
    }

    /// Returns whether the actor shares its mailbox with other actors.
    pub fn shares_mailbox(&self) -> bool {
        self.0.cell.shares_mailbox()
    }

    /// Returns whether the actor takes its messages in the order of their arrival.
    pub fn has_fifo_mailbox(&self) -> bool {
        self.0.cell.queue().is_fifo()
    }

    pub(crate) fn child_spawner(&self) -> Spawner {
        Spawner::for_children_of(&self.0.cell)
    }

    /// Registers the actor as a child of `parent`. A lookup of the actor's path finds `handle`,
    /// which is either the actor itself or the router that the actor manages.
    pub(crate) fn register(
        &mut self,
        parent: &Spawner,
        handle: Arc<dyn AnyActor>,
    ) -> Result<(), SpawnError> {
        debug_assert!(self.0.parent.is_none(), "an actor is registered only once");
        parent.children.register(handle)?;
        self.0.parent = Some(parent.children.clone());
        Ok(())
    }

    /// Registers the actor under its path, and starts it.
    ///
    /// # Errors
    /// Fails if the name is taken, or if the parent is stopping.
    pub fn start<A: Actor<Message = M>>(
        mut self,
        parent: &Spawner,
        props: Props<A>,
    ) -> Result<ActorRef<M>, SpawnError> {
        let actor = self.actor_ref();
        self.register(parent, self.0.cell.clone())?;
        self.run(props);
        Ok(actor)
    }

    /// Spawns the actor's task on its dispatcher.
    pub(crate) fn run<A: Actor<Message = M>>(self, props: Props<A>) {
        // The cell is cloned, and not its context, whose count all threads would contend for.
        let cell = self.0.cell.clone();
        let dispatch = &cell.dispatch;
        let start = || dispatch.task_spawner.spawn(run(Context { inbox: self.0 }, props));
        if dispatch.inline { inline::run_inline(start) } else { start() }
    }
}
