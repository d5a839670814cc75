//! The QUIC transport of Airside. **Not for users:** it may change in any release. Depend on the
//! `airside` crate.
//!
//! A message goes from a ref into a `link`, which `connect` empties into a `quic` stream as
//! `frame`s. On the other node `serve` hands it to the actor.

mod address;
mod complaints;
mod connect;
mod frame;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzzing;
mod link;
mod listen;
mod network;
mod platform;
mod quic;
mod security;
mod serve;
mod settings;

pub use address::{Address, BadAddress, NodeId};
pub use connect::{Event, Loss, Rejection};
pub use link::{cost, too_large};
pub use listen::ListenError;
pub use network::{LinkStats, Network, Unplaced};
pub use platform::{Machine, Platform, SimulatedSocket, Socket};
pub use security::Secret;
pub use settings::Settings;
