//! Projections, which turn the events of a durable type into a view.
//!
//! A projection is a durable singleton whose state is the view. Its positions are written by the
//! same commits, so the shard's compare-and-set covers both. A task on its node tells it when to read.

mod definition;
mod entity;
mod handle;
mod poller;

pub use definition::{Projection, StoredEvent};
pub use handle::{ProjectionRef, view_ref};
