//! Tools for testing actors and clusters.
//!
//! [`system`] and [`Probe`] are for actors on one node. `Simulation`, behind the cargo feature
//! `simulator`, runs a whole cluster on a network that fails as you tell it to.

#[cfg(feature = "simulator")]
mod simulator;

pub use airside_core::testkit::{Probe, round_trip, system, system_with};
#[cfg(all(feature = "simulator", feature = "durable"))]
pub use airside_durable::StoreConditions;
#[cfg(feature = "simulator")]
pub use simulator::{Conditions, Simulation};
