//! Helpers that drive Airside nodes from outside, as processes or as containers.

mod api;
mod raw_client;
mod waiting;

pub use api::{Api, Routee};
pub use raw_client::RawClient;
pub use waiting::{TIMEOUT, until, within};
