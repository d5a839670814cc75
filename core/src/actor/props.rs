//! Props: how to create an actor, and the options that it runs with.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::{Actor, Supervision, TimeLimits};
use crate::error::Failure;
use crate::mailbox::PriorityFn;
use crate::routing::{MessageOps, Router};

/// Describes how to create an actor, at its start and after a failure, and where it runs.
///
/// A deployment entry for the actor's path overrides the dispatcher, mailbox, router and timeouts
/// given here.
pub struct Props<A: Actor>(Arc<PropsInner<A>>);

/// The contents of [`Props`]. They are behind one pointer, because every actor keeps its props.
struct PropsInner<A: Actor> {
    factory: ActorFactory<A>,
    options: Option<Box<PropsOptions<A::Message>>>,
}

/// The function that creates each instance of an actor.
pub(super) enum ActorFactory<A> {
    Plain(Arc<dyn Fn() -> A + Send + Sync>),
    /// This factory gets the actor's path and fencing number as its arguments.
    Async(Arc<AsyncFactory<A>>),
}

type AsyncFactory<A> =
    dyn Fn(&str, Option<u64>) -> BoxFuture<'static, Result<A, Failure>> + Send + Sync;

/// The options of [`Props`]. They are allocated when the first option is set.
pub(crate) struct PropsOptions<M> {
    pub(crate) dispatcher: Option<String>,
    pub(crate) mailbox: Option<String>,
    pub(super) capacity: Option<usize>,
    pub(super) priority: Option<PriorityFn<M>>,
    supervision: Supervision,
    pub(super) time_limits: TimeLimits,
    /// The name under which metrics report the actor. `None` means the name of the actor's type.
    pub(super) kind: Option<Arc<str>>,
    pub(crate) router: Option<Router>,
    pub(crate) message_ops: MessageOps<M>,
}

impl<A: Actor> Props<A> {
    /// Makes each instance with `factory`, which runs on the actor's dispatcher.
    pub fn new(factory: impl Fn() -> A + Send + Sync + 'static) -> Self {
        Self(Arc::new(PropsInner {
            factory: ActorFactory::Plain(Arc::new(factory)),
            options: None,
        }))
    }

    /// Makes each instance with a `factory` that can wait and fail. Messages queue meanwhile, and
    /// a failure is supervised like a handler's.
    pub fn new_async<F, E>(factory: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<A, E>> + Send + 'static,
        E: Into<Failure>,
    {
        Self::with_context_factory(move |_, _| factory().map_err(|error| error.into()))
    }

    pub(crate) fn with_context_factory<F>(
        factory: impl Fn(&str, Option<u64>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<A, Failure>> + Send + 'static,
    {
        let factory = move |path: &str, fence| factory(path, fence).boxed();
        Self(Arc::new(PropsInner {
            factory: ActorFactory::Async(Arc::new(factory)),
            options: None,
        }))
    }

    /// Runs the actor on the dispatcher whose block is at the dotted path `name` in the config.
    #[must_use]
    pub fn with_dispatcher(self, name: impl Into<String>) -> Self {
        self.with_options(|options| options.dispatcher = Some(name.into()))
    }

    /// Uses the mailbox whose block is at the dotted path `name`. If there is no such block,
    /// `name` is taken as the name of a mailbox type.
    #[must_use]
    pub fn with_mailbox(self, name: impl Into<String>) -> Self {
        self.with_options(|options| options.mailbox = Some(name.into()))
    }

    /// Bounds the mailbox to `capacity` waiting messages. A capacity of 0 is raised to 1.
    #[must_use]
    pub fn with_capacity(self, capacity: usize) -> Self {
        self.with_options(|options| options.capacity = Some(capacity))
    }

    /// Handles the waiting message with the lowest `priority` first. Messages of equal priority
    /// keep the order in which they were sent. The function runs on the sender's thread.
    ///
    /// This has no effect if the actor is given a mailbox type with another order.
    #[must_use]
    pub fn with_priority(
        self,
        priority: impl Fn(&A::Message) -> i64 + Send + Sync + 'static,
    ) -> Self {
        self.with_options(|options| options.priority = Some(Arc::new(priority)))
    }

    /// Handles failures with `supervision`. In a pool, each routee is supervised separately.
    #[must_use]
    pub fn with_supervision(self, supervision: Supervision) -> Self {
        self.with_options(|options| options.supervision = supervision)
    }

    /// Limits the time that the factory and the `started` hook may take together. At the limit they
    /// are cancelled at their `await`, and the actor fails. By default there is no limit.
    #[must_use]
    pub fn with_start_timeout(self, limit: Duration) -> Self {
        self.with_options(|options| options.time_limits.start = Some(limit))
    }

    /// Limits the time that the handler may take for one message. At the limit it is cancelled at
    /// its `await`, and the actor fails. By default there is no limit.
    #[must_use]
    pub fn with_handler_timeout(self, limit: Duration) -> Self {
        self.with_options(|options| options.time_limits.handler = Some(limit))
    }

    /// Limits the time that the `stopped` hook may take. At the limit it is cancelled at its
    /// `await`, and the stop or restart goes on. By default there is no limit.
    #[must_use]
    pub fn with_stop_timeout(self, limit: Duration) -> Self {
        self.with_options(|options| options.time_limits.stop = Some(limit))
    }

    /// Spawns `router` in place of a single actor, with these props for its routees.
    #[must_use]
    pub fn with_router(self, router: Router) -> Self {
        self.with_options(|options| options.router = Some(router))
    }

    /// Lets a router copy messages, as broadcast and scatter-gather do.
    #[must_use]
    pub fn cloneable(self) -> Self
    where
        A::Message: Clone,
    {
        self.with_options(|options| options.message_ops.clone = Some(Clone::clone))
    }

    /// Lets a router hash messages: `key` appends the bytes of a message's key to the buffer.
    #[must_use]
    pub fn with_hash_key(
        self,
        key: impl Fn(&A::Message, &mut Vec<u8>) + Send + Sync + 'static,
    ) -> Self {
        self.with_options(|options| options.message_ops.hash_key = Some(Arc::new(key)))
    }

    pub(crate) fn with_kind(self, kind: &str) -> Self {
        self.with_options(|options| options.kind = Some(kind.into()))
    }

    /// Returns a copy of these props, with `change` applied to its options.
    fn with_options(self, change: impl FnOnce(&mut PropsOptions<A::Message>)) -> Self {
        let old = self.options();
        let mut options = PropsOptions {
            dispatcher: old.and_then(|old| old.dispatcher.clone()),
            mailbox: old.and_then(|old| old.mailbox.clone()),
            capacity: old.and_then(|old| old.capacity),
            priority: old.and_then(|old| old.priority.clone()),
            supervision: self.supervision(),
            time_limits: old.map(|old| old.time_limits).unwrap_or_default(),
            kind: old.and_then(|old| old.kind.clone()),
            router: old.and_then(|old| old.router.clone()),
            message_ops: old.map(|old| old.message_ops.clone()).unwrap_or_default(),
        };
        change(&mut options);
        let factory = match &self.0.factory {
            ActorFactory::Plain(make) => ActorFactory::Plain(make.clone()),
            ActorFactory::Async(make) => ActorFactory::Async(make.clone()),
        };
        Self(Arc::new(PropsInner { factory, options: Some(Box::new(options)) }))
    }

    pub(crate) fn options(&self) -> Option<&PropsOptions<A::Message>> {
        self.0.options.as_deref()
    }

    pub(super) fn factory(&self) -> &ActorFactory<A> {
        &self.0.factory
    }

    pub(super) fn supervision(&self) -> Supervision {
        self.options().map(|options| options.supervision).unwrap_or_default()
    }
}

impl<A: Actor + Default> Default for Props<A> {
    fn default() -> Self {
        Self::new(A::default)
    }
}

impl<A: Actor> Clone for Props<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Actor> fmt::Debug for Props<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Props").field("actor", &std::any::type_name::<A>()).finish_non_exhaustive()
    }
}
