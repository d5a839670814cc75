//! Entities and singletons: one actor for each id, on the node that owns the id's shard.
//!
//! A message goes from an `entity_ref` into its shard's `route`. That sends it, or keeps it until
//! its `courier` has found the owner. There it passes a `gate` into the `shard`, which starts the entity.
//!
//! A shard has a gate for each node that sends to it. When it is recalled, each sender closes its
//! gate behind its last message. Then the entities handle what they have and stop, and only then
//! is the shard released. So a move loses nothing.

mod courier;
mod entities;
mod entity_ref;
mod gate;
mod host;
mod preamble;
mod props;
mod region;
mod regions;
mod report;
mod route;
mod shard;

pub use entities::Sharding;
pub use entity_ref::Entities;
pub use props::{Entity, EntityProps};
pub use report::{Ownership, TypeReport};
