//! What a router actor needs to supply a router with routees.

pub use crate::pool::{RouteeFactory, RouteePublisher};
pub use crate::routing::{
    HashRing, MessageOps, RouteeChange, RouteeSource, RouterCommand, RouterConfig, stable_hash,
};
use crate::{Group, Router};

/// What a router may do with the messages of `group`.
pub fn message_ops<M>(group: &Group<M>) -> MessageOps<M> {
    group.message_ops.clone()
}

/// A group as `router` describes it, that may do what `message_ops` allows.
pub fn group_with<M>(router: Router, message_ops: MessageOps<M>) -> Group<M> {
    Group { router, refs: Vec::new(), message_ops }
}
