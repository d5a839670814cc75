//! The parts of QUIC that Airside uses. No other module refers to quinn.

mod congestion;
mod connection;
mod endpoint;
mod runtime;
mod send_window;

pub(crate) use connection::{Connection, ConnectionError, RecvStream, SendStream};
pub(crate) use endpoint::{Endpoint, Incoming};
