//! The command line. Only this module installs a logger, handles signals and chooses exit codes.

mod actors;
mod app;
mod args;
mod check;
mod client;
mod demo;
mod deploy;
mod exit;
mod http_client;
mod keygen;
mod logging;
#[cfg_attr(not(feature = "opentelemetry"), path = "no_otlp.rs")]
mod otlp;
mod recover;
mod run;
mod signals;
#[cfg(feature = "durable")]
mod store;
#[cfg(feature = "durable")]
mod store_args;
mod table;
mod topics;

pub use app::App;
