//! The `airside` binary, as real processes on loopback.

// The tests stop and pause nodes with signals.
#![cfg(unix)]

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
