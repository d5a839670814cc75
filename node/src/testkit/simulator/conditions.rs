//! What a path through the simulated network does to datagrams.

use std::time::Duration;

/// The loss, delay and limits of a network path, in one direction. By default a path has a delay of
/// 1 ms, and loses nothing.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Conditions {
    pub(super) loss: f64,
    pub(super) delay: Duration,
    pub(super) jitter: Duration,
    pub(super) bytes_per_second: Option<u64>,
    pub(super) max_datagram: usize,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            loss: 0.0,
            delay: Duration::from_millis(1),
            jitter: Duration::ZERO,
            bytes_per_second: None,
            max_datagram: 1472,
        }
    }
}

impl Conditions {
    /// Sets the share of datagrams that are lost, from 0 to 1.
    pub fn with_loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// Sets the one-way delay. Simulated time advances in whole milliseconds.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Adds a random delay of up to `jitter` to each datagram, which reorders datagrams.
    pub fn with_jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// Limits the bandwidth. A datagram that would be queued for more than 50 ms is lost.
    pub fn with_bandwidth(self, bytes_per_second: u64) -> Self {
        Self { bytes_per_second: Some(bytes_per_second.max(1)), ..self }
    }

    /// Drops the datagrams that are larger than `bytes`. QUIC needs at least 1,200.
    pub fn with_max_datagram(self, bytes: usize) -> Self {
        Self { max_datagram: bytes, ..self }
    }
}
