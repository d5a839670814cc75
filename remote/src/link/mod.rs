//! The sending side of what this node has to do with one run of another node.
//!
//! A link outlives its connections. Senders on any thread fill it, and the network thread empties
//! it. Nothing here does I/O.

mod asks;
mod interest;
mod ledger;
mod outbox;
mod proxy;
mod registry;
mod send;
mod state;

pub use ledger::cost;
pub(crate) use ledger::{LINK_CAP, WINDOW};
pub(crate) use proxy::RemoteActor;
pub(crate) use registry::Links;
pub(crate) use send::REPLY_BUDGET;
pub use send::too_large;
pub(crate) use state::{Epoch, Link};
