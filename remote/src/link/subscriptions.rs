//! This node's watches and load subscriptions for a peer's actors. They are sent again on each new
//! connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::StopReason;
use airside_core::internal::util::Observable;

use crate::frame::LoadReport;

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
    /// `Some(false)` if the actor was told to stop, and `Some(true)` if it was told to be killed.
    /// The request stays here until the actor has terminated, so that it can be sent again.
    pub(super) kill: Option<bool>,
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
