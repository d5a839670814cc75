//! The description of a group: a router over actors that already exist.

use std::fmt;
use std::sync::Arc;

use super::{MessageOps, RouteeSource, Router, ServiceKey, Strategy};
use crate::reference::ActorRef;

/// A router over actors that it does not own: stopping it leaves them running.
///
/// A group routes only to routees that are alive. A routee that is given by path is used whenever
/// an actor exists at that path.
pub struct Group<M> {
    pub(crate) router: Router,
    pub(crate) refs: Vec<ActorRef<M>>,
    pub(crate) message_ops: MessageOps<M>,
}

impl<M: Send + 'static> Group<M> {
    /// Creates a group as [`Router::group`] or [`Router::from_config`] describes it.
    pub fn new(router: Router) -> Self {
        Self { router, refs: Vec::new(), message_ops: MessageOps::default() }
    }

    /// Creates a group of these actors, which may be on any node.
    pub fn of(strategy: Strategy, routees: impl IntoIterator<Item = ActorRef<M>>) -> Self {
        let router = Router::group(strategy, Vec::<String>::new());
        Self { refs: routees.into_iter().collect(), ..Self::new(router) }
    }

    /// Creates a group of the actors that are registered under `key`, on any node. Spawn it with
    /// `Node::spawn_group`.
    pub fn for_key(strategy: Strategy, key: &ServiceKey<M>) -> Self {
        let routees = RouteeSource::Key(key.name().to_owned());
        Self::new(Router { routing: Some((strategy, routees)), ..Router::from_config() })
    }

    /// Lets the router clone messages, like [`Props::cloneable`](crate::Props::cloneable).
    #[must_use]
    pub fn cloneable(mut self) -> Self
    where
        M: Clone,
    {
        self.message_ops.clone = Some(M::clone);
        self
    }

    /// Sets the key for consistent hashing, like
    /// [`Props::with_hash_key`](crate::Props::with_hash_key).
    #[must_use]
    pub fn with_hash_key(mut self, key: impl Fn(&M, &mut Vec<u8>) + Send + Sync + 'static) -> Self {
        self.message_ops.hash_key = Some(Arc::new(key));
        self
    }
}

impl<M: 'static> fmt::Debug for Group<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group").field("router", &self.router).field("refs", &self.refs).finish()
    }
}
