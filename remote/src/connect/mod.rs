//! Makes and accepts connections, and keeps each link connected.

mod accept;
mod address_clash;
mod driver;
mod handshake;
mod transfer;
mod transport;

pub(crate) use accept::accept_all;
pub(crate) use address_clash::check_own_address;
pub(crate) use driver::open_link;
pub use handshake::HandshakeError;
pub(crate) use handshake::LocalNode;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use handshake::decode_first_frame;
pub(crate) use transport::Transport;
pub use transport::{LinkLossReason, TransportEvent};
