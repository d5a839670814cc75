//! Giving a new actor its dispatcher, mailbox and name.

use std::any::type_name;
use std::sync::Arc;

use super::cell::{ActorCell, MailboxHandle};
use super::inbox::Inbox;
use super::run_loop::run;
use super::{Actor, Context, Props};
use crate::actor_registry::{AnyActor, Children};
use crate::dispatch::{DispatchContext, Lease, LeasedContexts, inline};
use crate::error::{Failure, SpawnError, SpawnErrorKind};
use crate::mailbox::{MessageQueue, SharedMailbox};
use crate::reference::{ActorRef, Lifecycle, StopMode};
use crate::system_shared::SystemShared;

/// A place in the tree of actors, under which children can be spawned.
#[derive(Clone)]
pub struct Spawner {
    pub(crate) system: Arc<SystemShared>,
    pub(crate) children: Arc<Children>,
    /// Set if the children run under a lease.
    pub(crate) lease: Option<Arc<LeasedContexts>>,
}

/// The pool that an actor is a routee of.
#[derive(Clone, Copy)]
pub(crate) struct ParentPool<'a> {
    /// Its deployment entry applies to the routee.
    pub(crate) path: &'a str,
    /// Set if its routees share a mailbox.
    pub(crate) shared_mailbox: Option<&'a SharedMailbox>,
}

/// An actor that can take messages, but has no name in its family and does not run yet.
pub struct UnstartedActor<M: Send + 'static>(Inbox<M>);

impl Spawner {
    /// The children of the actor that `ctx` belongs to. One that escalates only stops.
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

    fn add_lease(&self, dispatch: Arc<DispatchContext>) -> Arc<DispatchContext> {
        match &self.lease {
            Some(contexts) => contexts.add_lease(dispatch),
            None => dispatch,
        }
    }

    /// Prepares a child at `path`, which is not checked, so its last part may be any text.
    pub fn prepare_at<A: Actor>(
        &self,
        path: Arc<str>,
        props: &Props<A>,
    ) -> Result<UnstartedActor<A::Message>, Failure> {
        self.prepare(path, props, None)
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
        let mut all: Vec<&dyn Lifecycle> = Vec::new();
        all.extend(children.iter().map(|child| child.0.actor_handle() as &dyn Lifecycle));
        all.extend(descendants.iter().map(|actor| actor.local_actor() as &dyn Lifecycle));
        for actor in &all {
            actor.stop(StopMode::Abort);
        }
        for actor in all {
            actor.terminated().await;
        }
    }

    /// Spawns one actor, whatever router `props` has.
    pub(crate) fn spawn_plain<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
        pool: Option<ParentPool<'_>>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        let path = self.path_of(name)?;
        let unstarted = self.prepare(path.clone(), &props, pool);
        unstarted.map_err(|failure| SpawnError::config(&path, failure))?.start(self, props)
    }

    /// Spawns an actor of Airside's own, which the config has no say in.
    pub fn spawn_internal<A: Actor>(
        &self,
        name: &str,
        props: Props<A>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.prepare_internal(self.path_of(name)?).start(self, props)
    }

    /// The path of a child called `name`, if there can be one.
    pub fn path_of(&self, name: &str) -> Result<Arc<str>, SpawnError> {
        let path = self.children.path_of(name)?;
        // Checked again when the name is taken. This spares a stopped system from starting threads.
        if self.children.is_closed() {
            return Err(SpawnError::new(SpawnErrorKind::Stopping, &path, "its parent is stopping"));
        }
        Ok(path)
    }

    pub(crate) fn prepare_internal<M: Send + 'static>(&self, path: Arc<str>) -> UnstartedActor<M> {
        let system = self.system.clone();
        let (serial, dispatch) = (system.next_serial(), self.add_lease(system.internal.clone()));
        let cell = ActorCell::new(
            MailboxHandle::Own(MessageQueue::new(None)),
            path,
            serial,
            system,
            dispatch,
        );
        UnstartedActor(Inbox::new(Arc::new(cell), None))
    }

    fn prepare<A: Actor>(
        &self,
        path: Arc<str>,
        props: &Props<A>,
        pool: Option<ParentPool<'_>>,
    ) -> Result<UnstartedActor<A::Message>, Failure> {
        let (system, options) = (&self.system, props.options());
        let pool_entry = pool.and_then(|pool| system.settings.deployment(pool.path));
        let entries = || system.settings.deployment(&path).into_iter().chain(pool_entry);

        let named = entries().find_map(|entry| entry.dispatcher.as_deref());
        let named = named.or(options.and_then(|options| options.dispatcher.as_deref()));
        let dispatcher = match pool_entry.and_then(|entry| entry.pool_dispatcher.as_ref()) {
            Some(block) if named.is_none() => system.dispatcher_in(block)?,
            _ => system.dispatcher(named)?,
        };

        let deployed = entries().find_map(|entry| entry.mailbox.as_deref());
        let named = deployed.or(options.and_then(|options| options.mailbox.as_deref()));
        let mut mailbox = named.map_or(Ok(dispatcher.mailbox.clone()), |it| system.mailbox(it))?;
        if let Some(capacity) = options.and_then(|it| it.capacity).filter(|_| deployed.is_none()) {
            mailbox = mailbox.with_capacity(capacity);
        }

        let serial = system.next_serial();
        let create = || mailbox.create(options.and_then(|options| options.priority.as_ref()));
        let of_dispatcher =
            dispatcher.dispatch.teamwork.map(|teamwork| (&dispatcher.shared_mailbox, teamwork));
        let seat = match pool.and_then(|pool| Some((pool.shared_mailbox?, true))).or(of_dispatcher)
        {
            Some((team, teamwork)) => MailboxHandle::Shared(
                team.join::<A, _>(serial, || Ok(create()?.shared(serial, teamwork)))?,
            ),
            None => MailboxHandle::Own(create()?),
        };
        let dispatch = dispatcher.dispatch.attach(
            &path,
            type_name::<A>(),
            &system.metrics,
            options.and_then(|it| it.kind.as_deref()),
        );
        let cell = ActorCell::new(seat, path, serial, system.clone(), self.add_lease(dispatch));
        Ok(UnstartedActor(Inbox::new(Arc::new(cell), mailbox.stash_capacity())))
    }
}

impl<M: Send + 'static> UnstartedActor<M> {
    /// Returns the actor's ref, which queues messages until the actor starts.
    pub fn actor_ref(&self) -> ActorRef<M> {
        ActorRef(self.0.cell.clone())
    }

    /// Returns whether the actor shares its mailbox with other actors.
    pub fn shares_mailbox(&self) -> bool {
        self.0.cell.is_shared()
    }

    pub(crate) fn child_spawner(&self) -> Spawner {
        Spawner::for_children_of(&self.0.cell)
    }

    /// Takes its name under `parent`, where a lookup finds `face`.
    pub(crate) fn register(
        &mut self,
        parent: &Spawner,
        handle: Arc<dyn AnyActor>,
    ) -> Result<(), SpawnError> {
        parent.children.register(handle)?;
        self.0.parent = Some(parent.children.clone());
        Ok(())
    }

    /// Names and starts an actor that is its own face.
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

    pub(crate) fn run<A: Actor<Message = M>>(self, props: Props<A>) {
        let dispatch = self.0.cell.dispatch.clone();
        let start = || dispatch.task_spawner.spawn(run(Context { inbox: self.0 }, props));
        if dispatch.inline { inline::run_inline(start) } else { start() }
    }
}
