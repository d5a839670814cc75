//! Entities and singletons: one actor for each id, on the node that owns the id's shard.
//!
//! A message goes from an `entity_ref` into its shard's `shard_proxy`. That sends it, or keeps it until
//! its `shard_proxy_task` has found the owner. There it passes a `ingress` into the `shard`, which starts the entity.
//!
//! A shard has a gate for each node that sends to it. When it is recalled, each sender closes its
//! gate behind its last message. Then the entities handle what they have and stop, and only then
//! is the shard released. So a move loses nothing.

mod entities;
mod entity_header;
mod entity_ref;
mod entity_spawner;
mod ingress;
mod props;
mod region;
mod region_proxies;
mod region_proxy;
mod report;
mod shard;
mod shard_proxy;
mod shard_proxy_task;

pub use entities::Sharding;
pub use entity_ref::Entities;
pub use props::{Entity, EntityProps};
pub use report::{OwnershipReport, TypeReport};
