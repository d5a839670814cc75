//! QUIC, as much of it as Airside uses. No other module names quinn.

mod congestion;
mod connection;
mod endpoint;
mod runtime;

pub(crate) use connection::{Connection, ConnectionError, RecvStream, SendStream};
pub(crate) use endpoint::{Endpoint, Incoming};
