//! Driving Airside nodes from outside, whether they are processes or containers.

mod api;
mod waiting;

pub use api::{Api, Routee};
pub use waiting::{TIMEOUT, until, within};
