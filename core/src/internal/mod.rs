//! What the other Airside crates build on. **Not for users:** it may change in any release.

pub mod actors;
pub mod config;
pub mod delivery;
pub mod metrics;
pub mod routing;
pub mod runtime;
pub mod util;
pub mod wire;
