//! Serializing messages, and the traits through which a transport carries them.

use crate::ActorSystem;
pub use crate::reference::WireRef;
pub use crate::wire::{
    LocalTarget, RefResolver, RemoteTarget, ReplyChannel, ResolvedRef, SendMetadata,
    SerializedMessage, decode, deliver, encode, export, proxied, resolve,
};

/// Gives `system` the address of its node, once.
pub fn set_address(system: &ActorSystem, address: String) {
    system.0.system.address.get_or_init(|| address);
}
