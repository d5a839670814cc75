//! The HTTP API.

mod catalog;
mod dashboard;
mod guard;
mod problem;
pub(crate) mod reports;
mod routes;
mod server;
mod settings;

pub(crate) use catalog::Catalog;
pub(crate) use server::{Listener, Server};
pub(crate) use settings::HttpSettings;
