//! Messages as bytes, and refs and replies inside them. No network is known here.
//!
//! This is in core because the serde impls of [`ActorRef`](crate::ActorRef) and
//! [`ReplyTo`](crate::ReplyTo) must be. The transport plugs in through the traits in `ports`.

mod bounded;
mod codec;
mod endpoint;
mod message;
mod ports;
mod refs;
mod remote_ref;
mod replies;
mod session;
mod shape;
#[cfg(test)]
mod tests;

pub use codec::{decode, encode};
pub use endpoint::{deliver, export};
pub use message::{Codec, RemoteMessage};
pub use ports::{Asker, Directory, Endpoint, Parcel, Proxy, Resolved, Stamp};
pub use refs::resolve;
pub use remote_ref::proxied;
