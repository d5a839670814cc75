//! Routers that span the cluster.
//!
//! The core crate picks a routee for each message. This module only supplies the list of routees.

mod allocation;
mod deployer;
mod group;
mod key_group;
mod kinds;
mod node_routees;
mod pool;

pub(crate) use deployer::HostedRoutees;
pub(crate) use group::{ClusterGroupActor, GroupEvent};
pub(crate) use key_group::{KeyGroupActor, KeyGroupEvent};
pub use kinds::{Kinds, RemoteKind};
