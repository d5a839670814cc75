//! Routers that span the cluster. Core picks among routees; this only supplies the list.

mod allocation;
mod deployer;
mod group;
mod kinds;
mod node_routees;
mod pool;

pub(crate) use deployer::HostedRoutees;
pub(crate) use group::{ClusterGroupActor, GroupEvent};
pub use kinds::{Kinds, RemoteKind};
