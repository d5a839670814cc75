//! Limits how many bytes of users' traffic are inside QUIC, whether sent or unsent.
//!
//! Nothing in a stream can overtake the bytes that were written before it. So the link should keep
//! its backlog in its own queues, where targets take turns, and give QUIC only a little more than
//! the path holds. The congestion window is the estimate of what the path holds.
//!
//! quinn has one send window for all streams of a connection. It normally has the size for users'
//! traffic, and it is raised only for the moment of an urgent write. No other write can happen in
//! that moment, because one task writes all streams of a connection.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// The largest size of the window for users' traffic.
pub(super) const MAX_WINDOW: u64 = 4 << 20;
/// The size of the window during an urgent write, which users' traffic can never fill.
const URGENT_WINDOW: u64 = 3 * MAX_WINDOW;
/// The window exceeds the congestion window by half, and by at least this much. Without that
/// margin, the congestion window would not grow, and one lost packet would stall the stream.
const MIN_MARGIN: u64 = 16 << 10;
/// The window has at most this size for each millisecond of the shortest round trip. On a short
/// path without loss, the congestion window grows far beyond what the path holds.
const MAX_PER_MILLISECOND: u64 = 512 << 10;
/// The window holds at most this many packets. quinn closes a connection when a stream has more
/// than 1,024 gaps, and losing every second packet of a full window must not cause that.
const MAX_PACKETS: u64 = 2048;

/// The send window of one connection, which its congestion controller shares with its streams.
#[derive(Default)]
pub(super) struct SendWindow {
    /// The size that suits the path.
    wanted: AtomicU64,
    /// The size that quinn was last given.
    applied: AtomicU64,
}

/// What the congestion controller knows about the path.
pub(super) struct PathEstimate {
    pub(super) congestion_window: u64,
    pub(super) min_round_trip: Duration,
    pub(super) mtu: u16,
}

impl SendWindow {
    pub(super) fn size(&self) -> u64 {
        self.wanted.load(Relaxed)
    }

    /// Works out the size that suits `path`. quinn is given that size at the next write.
    pub(super) fn resize_for(&self, path: &PathEstimate) {
        let margin = (path.congestion_window / 2).max(MIN_MARGIN);
        let millis = path.min_round_trip.as_millis().clamp(1, 1000) as u64;
        let limit = MAX_WINDOW.min(millis * MAX_PER_MILLISECOND);
        let limit = limit.min(MAX_PACKETS * u64::from(path.mtu));
        self.wanted.store(path.congestion_window.saturating_add(margin).min(limit), Relaxed);
    }

    /// Gives quinn the size for users' traffic.
    pub(super) fn apply(&self, connection: &quinn::Connection) {
        self.set(connection, self.size());
    }

    /// Gives quinn the size for an urgent write. The caller must call `apply` before it yields.
    pub(super) fn raise(&self, connection: &quinn::Connection) {
        self.set(connection, URGENT_WINDOW);
    }

    fn set(&self, connection: &quinn::Connection, size: u64) {
        if self.applied.swap(size, Relaxed) != size {
            connection.set_send_window(size);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_window_follows_the_congestion_window_within_its_limits() {
        for (congestion_window, millis, mtu, expected) in [
            (10_000, 50, 1452, 10_000 + MIN_MARGIN),
            (100_000, 50, 1452, 150_000),
            (u64::MAX, 0, 6000, MAX_PER_MILLISECOND),
            (u64::MAX, 50, 1200, MAX_PACKETS * 1200),
            (u64::MAX, 50, 6000, MAX_WINDOW),
        ] {
            let window = SendWindow::default();
            let min_round_trip = Duration::from_millis(millis);
            window.resize_for(&PathEstimate { congestion_window, min_round_trip, mtu });
            assert_eq!(window.size(), expected);
        }
    }
}
