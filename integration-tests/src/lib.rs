//! Helpers that drive Airside nodes from outside, as processes or as containers.

mod api;
mod cargo;
mod event_stream;
mod raw_client;
mod waiting;

pub use api::{Api, Routee};
pub use cargo::nested_cargo;
pub use event_stream::EventStream;
pub use raw_client::RawClient;
pub use waiting::{TIMEOUT, until, within};
