//! The sending side of what this node has to do with one run of another node.
//!
//! A link outlives its connections. Senders on any thread fill it, and the network thread empties
//! it. Nothing here does I/O.

mod asks;
mod credit;
mod proxy;
mod registry;
mod send;
mod send_queue;
mod state;
mod subscriptions;

pub use credit::credit_cost;
pub(crate) use credit::{LINK_CAP, WINDOW};
pub(crate) use proxy::RemoteActor;
pub(crate) use registry::LinkRegistry;
pub(crate) use send::REPLY_BUDGET;
pub use send::too_large;
pub(crate) use state::{ConnectionEpoch, Link};
