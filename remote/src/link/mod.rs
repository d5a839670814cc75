//! The sending side: one link for each incarnation of a peer.
//!
//! A link outlives its connections. Senders on any thread queue frames in it, and the network
//! thread takes them out. This module does no I/O.

mod answers;
mod asks;
mod credit;
mod proxy;
mod receive_credit;
mod registry;
mod send;
mod send_queue;
mod state;
mod subscriptions;

pub use credit::credit_cost;
pub(crate) use credit::{LINK_CAP, SYSTEM_CAP};
pub(crate) use proxy::RemoteActor;
pub(crate) use registry::LinkRegistry;
pub(crate) use send::reply_budget;
pub use send::too_large;
pub(crate) use state::{ConnectionEpoch, Link};
