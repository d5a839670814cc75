//! Who is in the cluster.
//!
//! Gossip spreads the news of which nodes exist and which seem to be down, but it is only a hint.
//! A node becomes a member when it sends its metadata over a direct connection to this node. It
//! becomes unreachable only if gossip says that it is down and it is silent on that connection.

mod discovery;
mod failure_detector;
mod gossip;
mod identity;
mod member;
mod messages;
mod task;
mod view;
#[cfg(test)]
mod wire_tests;

pub(crate) use discovery::discover;
pub use member::{Member, Status};
pub(crate) use messages::{HostedKind, NodeMetadata};
pub(crate) use task::{MembershipCommand, MembershipTask};
pub(crate) use view::{MemberSnapshot, MemberView};
