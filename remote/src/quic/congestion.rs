//! Congestion control that never leaves a connection silent for long.
//!
//! When its congestion window is full, QUIC sends nothing until the probe timeout expires. That
//! timeout keeps doubling during a network partition. It is also based on the round-trip time,
//! which the first acknowledgement after a partition inflates to the length of the partition. So a
//! connection could send nothing, not even pings, for half a minute after the network has healed.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

use super::send_window::{PathEstimate, SendWindow};

/// After this long without an acknowledgement, one batch of packets may exceed the window.
const MAX_ACK_SILENCE: Duration = Duration::from_millis(200);
/// The size of the window while it is open. It is large enough to switch off quinn's pacing too.
const OPEN_WINDOW: u64 = 1 << 40;

pub(super) struct ProbingCubicFactory;

impl ControllerFactory for ProbingCubicFactory {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let cubic = Arc::new(CubicConfig::default()).build(now, mtu);
        let controller = ProbingCubic {
            cubic,
            opens_at: now + MAX_ACK_SILENCE,
            in_flight: 0,
            mtu,
            min_round_trip: Duration::ZERO,
            send_window: Arc::default(),
        };
        controller.resize_send_window();
        Box::new(controller)
    }
}

/// Returns the send window that the controller of `connection` keeps up to date. A connection keeps
/// its controller, because migration is off.
pub(super) fn send_window_of(connection: &quinn::Connection) -> Arc<SendWindow> {
    let controller = connection.congestion_state().into_any().downcast::<ProbingCubic>();
    controller.expect("the endpoint gives every connection this controller").send_window
}

/// Cubic congestion control that allows one more batch of packets after each `MAX_ACK_SILENCE`
/// without an acknowledgement.
struct ProbingCubic {
    cubic: Box<dyn Controller>,
    /// The window is open from this time until a packet is sent or acknowledged.
    opens_at: Instant,
    /// The bytes in flight at the last acknowledgement, plus all bytes sent since then. This
    /// estimate is used only for logging.
    in_flight: u64,
    mtu: u16,
    min_round_trip: Duration,
    send_window: Arc<SendWindow>,
}

impl ProbingCubic {
    fn resize_send_window(&self) {
        self.send_window.resize_for(&PathEstimate {
            congestion_window: self.cubic.window(),
            min_round_trip: self.min_round_trip,
            mtu: self.mtu,
        });
    }

    /// Returns whether Cubic's own window is too full for another packet, by the rule that quinn
    /// applies before it sends one.
    fn is_cubic_window_full(&self) -> bool {
        self.in_flight + u64::from(self.mtu) >= self.cubic.window()
    }
}

impl Controller for ProbingCubic {
    fn window(&self) -> u64 {
        let is_open = tokio::time::Instant::now().into_std() >= self.opens_at;
        if is_open { OPEN_WINDOW } else { self.cubic.window() }
    }

    fn on_sent(&mut self, now: Instant, bytes: u64, last_packet: u64) {
        if now >= self.opens_at {
            self.opens_at = now + MAX_ACK_SILENCE;
            if self.is_cubic_window_full() {
                tracing::debug!(
                    "the congestion window is full and nothing is acknowledged, \
                     so one batch is sent beyond it"
                );
            }
        }
        self.in_flight += bytes;
        self.cubic.on_sent(now, bytes, last_packet);
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, idle: bool, rtt: &RttEstimator) {
        self.opens_at = now + MAX_ACK_SILENCE;
        self.min_round_trip = rtt.min();
        self.cubic.on_ack(now, sent, bytes, idle, rtt);
    }

    fn on_end_acks(&mut self, now: Instant, in_flight: u64, idle: bool, largest: Option<u64>) {
        self.in_flight = in_flight;
        self.cubic.on_end_acks(now, in_flight, idle, largest);
        self.resize_send_window();
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, persists: bool, lost: u64) {
        self.cubic.on_congestion_event(now, sent, persists, lost);
        self.resize_send_window();
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu;
        self.cubic.on_mtu_update(mtu);
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        let send_window = self.send_window.clone();
        Box::new(Self { cubic: self.cubic.clone_box(), send_window, ..*self })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
