//! Who is in the cluster.
//!
//! Gossip spreads the news of who exists and who seems down, but it is only a hint. A node is a
//! member once it has described itself over a connection of our own, and is unreachable only if it
//! is silent on that connection as well.

mod discovery;
mod gossip;
mod identity;
mod member;
mod notes;
mod roster;
mod task;
mod view;
#[cfg(test)]
mod wire_tests;

pub(crate) use discovery::meet;
pub use member::{Member, Status};
pub(crate) use notes::{KindOffer, Profile};
pub(crate) use task::{Command, Membership};
pub(crate) use view::View;
