//! Routers that span the cluster. Core picks among routees; this only supplies the list.

mod allotment;
mod group;
mod host;
mod kinds;
mod place;
mod pool;

pub(crate) use group::{Event as GroupEvent, GroupKeeper};
pub(crate) use host::Guests;
pub use kinds::{Kinds, RemoteKind};
