//! Runs real nodes on one thread, with an in-memory network and paused time.

mod conditions;
mod network;
mod platform;
mod simulation;
#[cfg(feature = "durable")]
mod store;
mod tasks;

pub use conditions::Conditions;
pub use simulation::Simulation;
