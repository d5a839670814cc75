//! Serialization of messages, and of the refs and replies inside them. There is no networking here.
//!
//! This module is in core because the serde impls of [`ActorRef`](crate::ActorRef) and
//! [`ReplyTo`](crate::ReplyTo) must be in the crate that defines those types. A transport
//! implements the traits in `transport`.

mod bounded;
mod codec;
mod local_target;
mod message;
#[cfg(test)]
mod network_thread_tests;
mod refs;
mod remote_ref;
mod replies;
mod round_trip;
mod schema_hash;
mod serde_context;
#[cfg(test)]
mod tests;
mod transport;

pub use codec::{decode, encode, encode_message, with_refs};
pub use local_target::{deliver, export};
pub use message::{Codec, RemoteMessage};
pub use refs::resolve;
pub use remote_ref::proxied;
pub use round_trip::round_trip;
pub use transport::{
    LocalTarget, RefResolver, RemoteTarget, ReplyChannel, ResolvedRef, SendMetadata,
    SerializedMessage,
};
