//! Agreement on who owns which shard.
//!
//! A few nodes are *voters*. They run Raft, whose state is the *register*: a lease for each node
//! that hosts entities, and a grant for each shard. Every node is a *tenant*, which follows the
//! table of grants and renews its own lease. All of it runs on the network thread.

mod lease;
mod lease_client;
mod ownership;
mod peers;
mod planner;
mod protocol;
mod raft;
mod records;
#[cfg(test)]
mod samples;
mod service;
mod start;
mod state_machine;
mod store;
mod table;
mod voter;
#[cfg(test)]
mod wire_tests;

pub(crate) use lease::LeaseGuard;
pub(crate) use ownership::{OwnershipState, ShardClaim};
pub(crate) use start::Quorum;
pub use store::{Recovery, StoreError};
pub(crate) use table::EntityTypeSpec;
