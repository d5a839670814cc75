//! What a router actor needs to supply a router with routees.

pub use crate::pool::{RouteeFactory, RouteePublisher};
pub use crate::routing::{
    HashRing, MessageOps, RouteeChange, RouteeSource, RouterCommand, RouterConfig, stable_hash,
};
use crate::{Group, Router};

/// Returns the operations that a router can apply to the messages of `group`.
pub fn message_ops<M>(group: &Group<M>) -> MessageOps<M> {
    group.message_ops.clone()
}

/// Creates a group with the settings of `router`, which can apply `message_ops` to its messages.
pub fn group_with<M>(router: Router, message_ops: MessageOps<M>) -> Group<M> {
    Group { router, refs: Vec::new(), message_ops }
}
