//! The HTTP API.

mod catalog;
mod dashboard;
mod guard;
mod problem;
mod routes;
mod server;
mod settings;

pub(crate) use catalog::Catalog;
#[cfg(feature = "entities")]
pub(crate) use routes::NO_VOTERS;
pub(crate) use server::{Listener, Server};
pub(crate) use settings::HttpSettings;
