//! The tests of the stores. Those for PostgreSQL need the server that `.ci/run` starts.

mod conformance;
mod fixture;
#[cfg(feature = "postgres")]
mod postgres;
mod samples;
mod sqlite;
