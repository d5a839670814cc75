//! The HTTP API.

mod auth;
mod dashboard;
mod error_response;
mod registry;
mod routes;
mod server;
mod settings;

pub(crate) use registry::HttpRegistry;
#[cfg(feature = "entities")]
pub(crate) use routes::NO_VOTERS;
pub(crate) use server::{HttpListener, HttpServer};
pub(crate) use settings::HttpSettings;
