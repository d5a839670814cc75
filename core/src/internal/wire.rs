//! Serializing messages, and the traits through which a transport carries them.

use crate::ActorSystem;
pub use crate::reference::WireRef;
pub use crate::wire::{
    LocalTarget, RefResolver, RemoteTarget, ReplyChannel, ResolvedRef, SendMetadata,
    SerializedMessage, decode, deliver, encode, encode_message, export, proxied, resolve,
    with_refs,
};

/// Gives `system` the address of its node. A second call has no effect.
pub fn set_address(system: &ActorSystem, address: String) {
    system.shared().address.get_or_init(|| address);
}
