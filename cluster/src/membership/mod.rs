//! Who is in the cluster.
//!
//! Gossip spreads the news of who exists and who seems down, but it is only a hint. A node is a
//! member once it has described itself over a connection of our own, and is unreachable only if it
//! is silent on that connection as well.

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
pub(crate) use view::MemberView;
