//! Entities and singletons: one actor for each id, on the node that owns the id's shard.
//!
//! On the sending node, a message goes from an `EntityRef` to the `ShardProxy` of its shard. The
//! proxy sends the message, or buffers it until its `ShardProxyTask` has found the shard's owner.
//! On the owner, the message passes through a `ShardIngress` into the `Shard`, which starts the
//! entity if it is not running.
//!
//! A shard has one ingress for each node that sends to it. A hand-off loses no message, because it
//! takes these steps in order:
//!
//! 1. The quorum's leader recalls the shard.
//! 2. Each sender starts to buffer, and closes its ingress behind its last message.
//! 3. The entities handle the messages in their mailboxes, and stop.
//! 4. The owner gives up its claim, so the shard is released and granted to another node.
//! 5. Each sender opens an ingress on the new owner, and sends its buffer.

mod entities;
mod entity_header;
mod entity_ref;
mod entity_spawner;
mod hand_off_log;
mod ingress;
mod owned_shard;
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
