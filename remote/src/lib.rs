//! The QUIC transport of Airside. **Not for users:** it may change in any release. Depend on the
//! `airside` crate.
//!
//! A ref queues a message in a `link`. A task in `connect` writes the link's queue to a `quic`
//! stream, as `frame`s. On the other node, `inbound` delivers the message to the actor.

mod address;
mod channel;
mod connect;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod inbound;
mod link;
mod listen;
mod network;
mod platform;
mod quic;
mod security;
mod settings;
mod traffic_class;
mod warn_limiter;

pub use address::{Address, InvalidAddress, NodeId};
pub use channel::{Channel, ChannelClosed, ChannelEvent, ChannelSender, Chunk, MAX_CHUNK};
pub use connect::{HandshakeError, LinkLossReason, TransportEvent};
pub use frame::{codec_code, codec_of};
pub use link::{credit_cost, too_large};
pub use listen::ListenError;
pub use network::{EntityRefResolver, LinkStats, Network, NetworkEvents};
pub use platform::{OsPlatform, Platform, SimulatedSocket, Socket};
pub use security::Secret;
pub use settings::RemoteSettings;
