//! Congestion control that never leaves a connection silent for long.
//!
//! QUIC with a full window sends nothing until its probe timer fires. That timer doubles all
//! through a cut, and is based on the round-trip time, which the first acknowledgement after a cut
//! inflates to the length of the cut. A connection could so stay silent for half a minute on a
//! network that works, and its pings with it.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

/// After this long without an acknowledgement, one batch of packets may exceed the window.
const MAX_ACK_SILENCE: Duration = Duration::from_millis(200);
/// Wide enough to switch off quinn's pacing too.
const OPEN_WINDOW: u64 = 1 << 40;

pub(super) struct ProbingCubicFactory;

impl ControllerFactory for ProbingCubicFactory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let cubic = Arc::new(CubicConfig::default()).build(now, mtu);
        Box::new(ProbingCubic { cubic, opens: now + MAX_ACK_SILENCE })
    }
}

struct ProbingCubic {
    cubic: Box<dyn Controller>,
    /// From then on the window is open, until something is sent or acknowledged.
    opens: Instant,
}

impl Controller for ProbingCubic {
    fn window(&self) -> u64 {
        let is_open = tokio::time::Instant::now().into_std() >= self.opens;
        if is_open { OPEN_WINDOW } else { self.cubic.window() }
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet: u64) {
        if now >= self.opens {
            self.opens = now + MAX_ACK_SILENCE;
        }
        self.cubic.on_sent(now, bytes, last_packet);
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.opens = now + MAX_ACK_SILENCE;
        self.cubic.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, idle: bool, largest: Option<u64>) {
        self.cubic.on_end_acks(now, in_flight, idle, largest);
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persists: bool, lost: u64) {
        self.cubic.on_congestion_event(now, sent, persists, lost);
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.cubic.on_mtu_update(mtu);
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self { cubic: self.cubic.clone_box(), opens: self.opens })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
