//! The receiving side: what this node does for its peers.

mod batch;
mod caller;
mod export;
mod exports;
mod intake;
mod session;

pub(crate) use exports::Exports;
pub(crate) use intake::{Intake, Upward};
pub(crate) use session::Session;
