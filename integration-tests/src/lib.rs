//! Helpers that drive Airside nodes from outside, as processes or as containers.

mod api;
mod waiting;

pub use api::{Api, Routee};
pub use waiting::{TIMEOUT, until, within};
