//! Testing actors: a system on the test's own runtime, and probes.

pub use airside_core::testkit::{Probe, system, system_with};
