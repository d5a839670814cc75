//! Real nodes in one thread, on an in-memory network, under paused time.

mod conditions;
mod network;
mod platform;
mod simulation;
mod tasks;

pub use conditions::Conditions;
pub use simulation::Simulation;
