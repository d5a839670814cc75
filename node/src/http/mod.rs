//! The HTTP API.
//!
//! `server` starts the thread, `acceptor` accepts connections, and `connection` serves each one
//! with `routes`. A POST goes on through `ask`, which checks `auth` and `admission`, and then runs a
//! handler from the `registry` on the users' runtime. `topics` and `actors` have the routes of those
//! names.

mod acceptor;
mod actors;
mod admission;
mod ask;
mod auth;
mod backlog;
mod connection;
mod connections;
mod dashboard;
mod error_response;
mod methods;
mod registry;
mod routes;
mod served_topics;
mod server;
mod settings;
mod state;
mod topics;

#[cfg(feature = "entities")]
pub(crate) use ask::NO_VOTERS;
pub use methods::{HttpAsk, HttpMethods, HttpReply};
pub(crate) use registry::HttpRegistry;
#[cfg(feature = "entities")]
pub(crate) use registry::JsonAsk;
pub(crate) use served_topics::TopicAccess;
pub(crate) use server::{HttpListener, HttpServer};
pub(crate) use settings::HttpSettings;
