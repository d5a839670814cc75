//! What a path through the simulated network does to datagrams.

use std::time::Duration;

/// The state of a path in one direction. By default it takes 1 ms, and loses nothing.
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
        let (delay, jitter) = (Duration::from_millis(1), Duration::ZERO);
        Self { loss: 0.0, delay, jitter, bytes_per_second: None, max_datagram: 1472 }
    }
}

impl Conditions {
    /// Loses this share of the datagrams, from 0 to 1.
    pub fn with_loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// Takes this long, one way. Simulated time moves in whole milliseconds.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Takes up to this much longer, at random, which reorders datagrams.
    pub fn with_jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// Carries this many bytes a second. A datagram that would queue for over 50 ms is lost.
    pub fn with_bandwidth(self, bytes_per_second: u64) -> Self {
        Self { bytes_per_second: Some(bytes_per_second.max(1)), ..self }
    }

    /// Loses datagrams of more than `bytes`. QUIC needs 1,200.
    pub fn with_max_datagram(self, bytes: usize) -> Self {
        Self { max_datagram: bytes, ..self }
    }
}
