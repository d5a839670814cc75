//! Makes and accepts connections, and keeps each link connected.

mod accept;
mod driver;
mod handshake;
mod transfer;
mod transport;

pub(crate) use accept::accept_all;
pub(crate) use driver::open_link;
pub use handshake::HandshakeError;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use handshake::decode_first_frame;
pub(crate) use handshake::{LocalNode, OutgoingHandshake};
pub(crate) use transport::Transport;
pub use transport::{LinkLossReason, TransportEvent};
