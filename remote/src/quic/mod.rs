//! The parts of QUIC that Airside uses. No other module refers to quinn.

mod congestion;
mod connection;
mod endpoint;
mod runtime;

pub(crate) use connection::{Connection, ConnectionError, RecvStream, SendStream};
pub(crate) use endpoint::{Endpoint, Incoming};
