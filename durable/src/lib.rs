//! Durable entities of Airside. **Not for users:** it may change in any release. Depend on the
//! `airside` crate.
//!
//! Imports run one way: `projection` → `entity` → `runtime` → `shard` → `store`.
//!
//! - `entity` runs a user's handler, and collects what it does in a change.
//! - `shard` queues the changes of one shard, and decides which stored message is delivered next.
//! - `runtime` has the tasks of a node, which move batches between the shards and the store.

mod admin;
mod entity;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod limits;
mod projection;
mod runtime;
mod settings;
mod shard;
mod store;
mod traced_value;
mod value;

pub use admin::{
    AdminError, DeadLetterReport, ProjectionLag, StateReport, StoreAdmin, TypeBacklog,
};
pub use entity::{
    Durable, DurableContext, DurableEntities, DurableProps, DurableSingleton, State, keyed_ref,
};
pub use projection::{Projection, ProjectionRef, StoredEvent, view_ref};
pub use runtime::{CommitObserver, DurableRuntime, RuntimeReport};
pub use settings::DurableSettings;
pub use store::{MemoryStore, OpenStore, StoreConditions, StoreError, StoreLocation};
pub use value::Stored;
