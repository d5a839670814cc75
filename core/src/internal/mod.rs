//! The API that the other Airside crates build on. **It is not for users:** it may change in any
//! release.

pub mod actors;
pub mod config;
pub mod delivery;
pub mod inspection;
pub mod metrics;
pub mod routing;
pub mod runtime;
pub mod trace;
pub mod util;
pub mod wire;
