//! The trait for routing rules, with its input and its result.

use std::any::Any;
use std::fmt;
use std::sync::OnceLock;

use super::ring::HashRing;
use crate::reference::{ActorHandle, ActorRef};

/// Picks routees for a message. Register one with [`Extensions::rule`](crate::Extensions::rule).
///
/// The same rule serves pools and groups, local and cluster-wide. It runs on the sender's thread.
#[doc(alias = "RoutingLogic")]
pub trait Rule: Send + Sync + 'static {
    /// Picks from `routees`, which is never empty. If the routee that it picks has just stopped,
    /// the rule is asked again.
    fn pick(&self, routees: &Routees<'_>, message: &dyn Any) -> Pick;
}

/// A [`Rule`]'s answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// The routee at this index.
    One(usize),
    /// Every routee. This needs [`Props::cloneable`](crate::Props::cloneable).
    All,
    /// No routee. The message is rejected.
    None,
}

/// A router's routees at one moment. Methods that take an index panic if it is out of range.
pub struct Routees<'a>(pub(super) &'a dyn AnyRouteeList);

impl Routees<'_> {
    /// Returns the number of routees.
    #[allow(clippy::len_without_is_empty, reason = "a rule is never given an empty list")]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns how many messages a routee has queued or is handling.
    pub fn depth(&self, index: usize) -> usize {
        self.0.load(index).div_ceil(2)
    }

    /// Returns false while a routee starts or restarts.
    pub fn is_ready(&self, index: usize) -> bool {
        self.0.actor_handle(index).is_ready()
    }

    /// Returns a routee's path on its node.
    pub fn path(&self, index: usize) -> &str {
        self.0.actor_handle(index).path()
    }

    /// Returns the address of a routee's node, or `None` in a system without a network.
    pub fn node(&self, index: usize) -> Option<&str> {
        self.0.actor_handle(index).node()
    }

    /// Picks the routee that owns `key` on the consistent hash ring.
    pub fn by_key(&self, key: &[u8]) -> Pick {
        self.0.ring().owner(key).map_or(Pick::None, Pick::One)
    }
}

impl fmt::Debug for Routees<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries((0..self.len()).map(|index| self.path(index))).finish()
    }
}

/// An immutable snapshot of a router's routees.
pub(super) struct RouteeList<M> {
    pub(super) refs: Vec<ActorRef<M>>,
    /// The ring is built on first use, because most rules do not need it.
    ring: OnceLock<HashRing>,
    virtual_nodes: usize,
}

impl<M> RouteeList<M> {
    pub(super) fn new(refs: Vec<ActorRef<M>>, virtual_nodes: usize) -> Self {
        Self { refs, ring: OnceLock::new(), virtual_nodes }
    }
}

/// A [`RouteeList`] without its message type, so that a [`Rule`] does not have to be generic.
pub(super) trait AnyRouteeList {
    fn len(&self) -> usize;
    fn load(&self, index: usize) -> usize;
    fn actor_handle(&self, index: usize) -> &dyn ActorHandle;
    fn ring(&self) -> &HashRing;
}

impl<M: Send + 'static> AnyRouteeList for RouteeList<M> {
    fn len(&self) -> usize {
        self.refs.len()
    }

    fn load(&self, index: usize) -> usize {
        self.refs[index].0.load()
    }

    fn actor_handle(&self, index: usize) -> &dyn ActorHandle {
        self.refs[index].0.actor_handle()
    }

    fn ring(&self) -> &HashRing {
        self.ring.get_or_init(|| {
            HashRing::new(self.refs.iter().map(ToString::to_string), self.virtual_nodes)
        })
    }
}
