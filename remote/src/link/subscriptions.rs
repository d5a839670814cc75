//! This node's watches and load subscriptions for a peer's actors. They are sent again on each new
//! connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::StopReason;
use airside_core::internal::actors::StopMode;
use airside_core::internal::util::Observable;

use crate::frame::{Capabilities, FrameHeader, LoadReport};
use crate::traffic_class::TrafficClass;

/// The stop reason of a watched actor, which is `None` until the actor terminates.
pub(super) type WatchResult = Arc<Observable<Option<StopReason>>>;

/// The watches and load subscriptions of one link, by export id.
#[derive(Default)]
pub(super) struct Subscriptions {
    pub(super) watches: BTreeMap<u64, RemoteWatch>,
    pub(super) loads: BTreeMap<u64, RemoteLoad>,
}

/// The watch of one remote actor, which all its local watchers share.
#[derive(Default)]
pub(super) struct RemoteWatch {
    pub(super) outcome: WatchResult,
    pub(super) watchers: usize,
    /// The request stays here until the actor has terminated, so that it can be sent again.
    pub(super) stop: Option<StopRequest>,
}

/// A request to stop a remote actor.
#[derive(Clone, Copy)]
pub(super) struct StopRequest {
    pub(super) mode: StopMode,
    /// The class of the actor's messages, which the request must not overtake.
    pub(super) class: TrafficClass,
}

impl StopRequest {
    /// Returns the more abrupt of two requests, so that a later one never weakens an earlier one.
    pub(super) fn or_stronger(self, earlier: Option<Self>) -> Self {
        let strength = |request: &Self| match request.mode {
            StopMode::Graceful(_) => 0,
            StopMode::Stop => 1,
            StopMode::Kill | StopMode::Abort => 2,
        };
        earlier.filter(|earlier| strength(earlier) > strength(&self)).unwrap_or(self)
    }

    /// Returns the frame that makes this request of a peer with the capabilities `peer`.
    pub(super) fn header(self, target: u64, peer: Capabilities) -> FrameHeader {
        match self.mode {
            StopMode::Graceful(limit) if peer.has(Capabilities::GRACEFUL_STOP) => {
                let millis = limit.as_millis().try_into().unwrap_or(u64::MAX);
                FrameHeader::GracefulStop { target, millis }
            }
            mode => FrameHeader::Stop { target, kill: mode.kills() },
        }
    }
}

/// The load of a remote actor, estimated from its node's last report and the messages sent since.
#[derive(Default)]
pub(super) struct RemoteLoad {
    pub(super) subscribers: usize,
    /// The number of messages queued for the actor since the subscription was last sent.
    pub(super) sent: u64,
    pub(super) report: LoadReport,
}

impl RemoteLoad {
    /// Returns the load in the unit of `LoadReport::load`, where each message counts as two.
    pub(super) fn load(&self) -> usize {
        let in_transit = self.sent.saturating_sub(self.report.received);
        (self.report.load.min(u32::MAX.into()) + 2 * in_transit) as usize
    }

    /// Counts messages from zero again, as the peer does when it receives a new subscription.
    pub(super) fn reset_counts(&mut self) {
        self.sent = 0;
        self.report.received = 0;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_most_abrupt_stop_is_sent_in_a_form_that_the_peer_understands() {
        let graceful = StopMode::Graceful(Duration::from_secs(2));
        let new = Capabilities::SUPPORTED;
        let release_1 = Capabilities::default();
        let stop = |kill| FrameHeader::Stop { target: 7, kill };
        for (earlier, later, peer, expected) in [
            (None, graceful, new, FrameHeader::GracefulStop { target: 7, millis: 2000 }),
            (None, graceful, release_1, stop(false)),
            (Some(graceful), StopMode::Stop, new, stop(false)),
            (Some(StopMode::Stop), graceful, new, stop(false)),
            (Some(StopMode::Kill), StopMode::Stop, new, stop(true)),
            (Some(graceful), StopMode::Abort, release_1, stop(true)),
        ] {
            let request = |mode| StopRequest { mode, class: TrafficClass::User };
            assert_eq!(request(later).or_stronger(earlier.map(request)).header(7, peer), expected);
        }
    }
}
