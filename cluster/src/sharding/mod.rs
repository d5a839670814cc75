//! Entities and singletons: one actor for each id, on the node that owns the id's shard.
//!
//! On the sending node, a message goes from an `EntityRef` to the `ShardProxy` of its shard, which
//! sends or buffers it. On the owner, it passes through a `ShardIngress` and the `Shard` into the
//! entity's mailbox, or into its `Backlog` if it has to wait.
//!
//! Two state machines, which no message passes through, decide everything else. A `Sender` follows
//! the shard's owner, and an `Owner` runs the shard from its grant to its release. Each has a task
//! that does its I/O.
//!
//! A shard has one ingress for each node that sends to it. A hand-off loses no message, because it
//! takes these steps in order:
//!
//! 1. The quorum's leader recalls the shard. An owner that leaves the cluster does not wait for
//!    this: the news that it leaves starts steps 2 and 3, and the recall follows.
//! 2. Each sender starts to buffer, and closes its ingress after its last message.
//! 3. The entities handle their messages, finish their work in progress, and stop.
//! 4. The owner gives up its claim, so the shard is released and granted to another node.
//! 5. Each sender opens an ingress on the new owner, and sends its buffer.

mod backlog;
mod entities;
mod entity_header;
mod entity_message;
mod entity_ref;
mod entity_spawner;
mod entity_table;
mod hand_off_log;
mod hooks;
#[cfg(test)]
mod hooks_tests;
mod ingress;
mod local_ingress;
mod owner;
mod owner_task;
#[cfg(test)]
mod owner_tests;
mod props;
mod protocol;
mod recent_tells;
mod region;
mod region_proxies;
mod region_proxy;
mod report;
mod sender;
mod sender_task;
#[cfg(test)]
mod sender_tests;
mod shard;
mod shard_proxy;
mod store_agreement;
mod waiting;

pub use entities::{DurableHosting, Sharding};
#[cfg(feature = "fuzzing")]
pub(crate) use entity_header::fuzz_header;
pub use entity_header::{MAX_ID, SHARDS, SINGLETON_ID, shard_of};
pub use entity_message::EntityMessage;
pub use entity_ref::{Entities, once_ref};
pub use hooks::{LocalEntities, ShardHooks};
pub use props::{Entity, EntityProps};
pub use report::{OwnershipReport, TypeReport};
pub use store_agreement::{NoAgreement, StoreAgreement};
