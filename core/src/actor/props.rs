//! The recipe for an actor.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use super::{Actor, Supervision};
use crate::error::Failure;
use crate::mailbox::PriorityFn;
use crate::routing::{MessageOps, Router};

/// How to make an actor, and remake it after a failure; and where it runs.
///
/// A deployment entry for the actor's path overrides the dispatcher, mailbox and router given here.
pub struct Props<A: Actor>(Arc<PropsInner<A>>);

/// Behind one pointer, because every actor keeps its props.
struct PropsInner<A: Actor> {
    factory: ActorFactory<A>,
    options: Option<Box<PropsOptions<A::Message>>>,
}

pub(super) enum ActorFactory<A> {
    Plain(Arc<dyn Fn() -> A + Send + Sync>),
    /// It is given the actor's path and fence.
    Async(Arc<AsyncFactory<A>>),
}

type AsyncFactory<A> =
    dyn Fn(&str, Option<u64>) -> BoxFuture<'static, Result<A, Failure>> + Send + Sync;

pub(crate) struct PropsOptions<M> {
    pub(super) dispatcher: Option<String>,
    pub(super) mailbox: Option<String>,
    pub(super) capacity: Option<usize>,
    pub(super) priority: Option<PriorityFn<M>>,
    supervision: Supervision,
    /// What meters call the actor, if not by its type.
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

    /// Runs on the dispatcher whose block is at the dotted path `name` in the config.
    #[must_use]
    pub fn with_dispatcher(self, name: impl Into<String>) -> Self {
        self.with(|options| options.dispatcher = Some(name.into()))
    }

    /// Uses the mailbox whose block is at the dotted path `name`, or else the type `name`.
    #[must_use]
    pub fn with_mailbox(self, name: impl Into<String>) -> Self {
        self.with(|options| options.mailbox = Some(name.into()))
    }

    /// Bounds the mailbox to `capacity` waiting messages, at least 1.
    #[must_use]
    pub fn with_capacity(self, capacity: usize) -> Self {
        self.with(|options| options.capacity = Some(capacity))
    }

    /// Handles waiting messages lowest `priority` first, and equals in the order sent, unless a
    /// mailbox type of another order is named. The function runs on the sender's thread.
    #[must_use]
    pub fn with_priority(
        self,
        priority: impl Fn(&A::Message) -> i64 + Send + Sync + 'static,
    ) -> Self {
        self.with(|options| options.priority = Some(Arc::new(priority)))
    }

    /// Deals with failures by `supervision`. In a pool, it applies to each routee alone.
    #[must_use]
    pub fn with_supervision(self, supervision: Supervision) -> Self {
        self.with(|options| options.supervision = supervision)
    }

    /// Spawns `router`, with these props for its routees.
    #[must_use]
    pub fn with_router(self, router: Router) -> Self {
        self.with(|options| options.router = Some(router))
    }

    /// Lets a router copy messages, as broadcast and scatter-gather do.
    #[must_use]
    pub fn cloneable(self) -> Self
    where
        A::Message: Clone,
    {
        self.with(|options| options.message_ops.clone = Some(Clone::clone))
    }

    /// Lets a router hash messages: `key` appends the bytes of a message's key to the buffer.
    #[must_use]
    pub fn with_hash_key(
        self,
        key: impl Fn(&A::Message, &mut Vec<u8>) + Send + Sync + 'static,
    ) -> Self {
        self.with(|options| options.message_ops.hash_key = Some(Arc::new(key)))
    }

    pub(crate) fn with_kind(self, kind: &str) -> Self {
        self.with(|options| options.kind = Some(kind.into()))
    }

    fn with(self, change: impl FnOnce(&mut PropsOptions<A::Message>)) -> Self {
        let old = self.options();
        let mut options = PropsOptions {
            dispatcher: old.and_then(|old| old.dispatcher.clone()),
            mailbox: old.and_then(|old| old.mailbox.clone()),
            capacity: old.and_then(|old| old.capacity),
            priority: old.and_then(|old| old.priority.clone()),
            supervision: self.supervision(),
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
