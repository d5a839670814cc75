//! Decides which node owns which shard.
//!
//! A few nodes are *voters*, and run Raft. The replicated state machine holds a *lease* for each
//! node that hosts entities, and a *grant* for each shard. A grant ties a shard to a lease, and has
//! a unique fencing number, its *fence*. Every node runs a `LeaseClient`, which follows the shard
//! table and renews the node's own lease. All of this runs on the network thread, except for writes
//! to the disk.
//!
//! A shard is handed off in three steps:
//!
//! 1. The leader *recalls* the grant.
//! 2. The owner stops the shard's entities, and then *releases* the grant in a lease renewal.
//! 3. The leader *grants* the shard to another lease, with a higher fence.
//!
//! If the owner stops renewing its lease, the leader *expires* the lease, which frees its shards
//! without the first two steps.

mod client;
mod health;
mod lease;
mod limits;
mod ownership;
mod parts;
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
mod timing;
mod voter;
#[cfg(test)]
mod wire_tests;

pub use health::VoterHealth;
pub(crate) use lease::LeaseGuard;
pub(crate) use ownership::{OwnershipState, ShardClaim};
pub(crate) use start::QuorumHandle;
pub use store::{Recovery, StoreError};
pub(crate) use table::{EntityTypeSpec, is_durable_offer};
