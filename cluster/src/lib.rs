//! Membership, cluster routers and entities of Airside. **Not for users:** it may change in any
//! release. Depend on the `airside` crate.

mod cluster;
mod disk;
mod error;
#[cfg(test)]
mod golden;
mod lookup;
mod membership;
#[cfg(feature = "entities")]
mod quorum;
mod routing;
mod settings;
#[cfg(feature = "entities")]
mod sharding;
mod site;

pub use cluster::Cluster;
pub use disk::{Disk, MemoryDisk};
pub use error::JoinError;
pub use membership::{Member, Status};
#[cfg(feature = "entities")]
pub use quorum::{Recovery, StoreError};
pub use routing::{Kinds, RemoteKind};
pub use settings::{QuorumSettings, Settings};
#[cfg(feature = "entities")]
pub use sharding::{Entities, Entity, EntityProps, Ownership, Sharding, TypeReport};
