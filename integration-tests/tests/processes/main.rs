//! The `airside` binary, as real processes on loopback.

mod actors;
mod commands;
mod connections;
mod durable;
mod entities;
mod failures;
mod http;
mod mistakes;
mod observing;
mod process;
mod strategies;
mod topics;
mod traces;
