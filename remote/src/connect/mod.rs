//! Making connections, and keeping each link supplied with one.

mod accept;
mod driver;
mod handshake;
mod transfer;
mod transport;

pub(crate) use accept::accept_all;
pub(crate) use driver::open_link;
pub use handshake::HandshakeError;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) use handshake::opening;
pub(crate) use handshake::{LocalNode, OutgoingHandshake};
pub(crate) use transport::Transport;
pub use transport::{LinkLossReason, TransportEvent};
