//! Membership, cluster routers, topics and entities of Airside. **Not for users:** it may change in any
//! release. Depend on the `airside` crate.

mod cluster;
mod context;
mod error;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
#[cfg(test)]
mod golden;
mod kv_store;
mod membership;
#[cfg(feature = "entities")]
mod quorum;
mod receptionist;
mod routing;
mod settings;
#[cfg(feature = "entities")]
mod sharding;
mod topics;

pub use cluster::Cluster;
pub use error::JoinError;
pub use kv_store::{KvStore, MemoryKvStore};
pub use membership::{Member, Status};
#[cfg(feature = "entities")]
pub use quorum::{Recovery, StoreError, VoterHealth};
pub use routing::{Kinds, RemoteKind};
pub use settings::{ClusterSettings, QuorumSettings};
#[cfg(feature = "entities")]
pub use sharding::{
    DurableHosting, Entities, Entity, EntityMessage, EntityProps, LocalEntities, MAX_ID,
    NoAgreement, OwnershipReport, SHARDS, SINGLETON_ID, ShardHooks, Sharding, StoreAgreement,
    TypeReport, once_ref, shard_of,
};
pub use topics::{
    Change, Changes, Gap, HeldPublications, Listing, Presence, PresenceGuard, Present, PubSub,
    Publication, Subscription, Topic, TopicError, TopicErrorKind, TopicStats,
};
