//! QUIC, as much of it as Airside uses. No other module names quinn.

mod congestion;
mod connection;
mod endpoint;
mod runtime;

pub(crate) use connection::{Broken, Connection, Reader, Writer};
pub(crate) use endpoint::{Endpoint, Knock};
