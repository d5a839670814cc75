//! What this node wants to hear about a peer's actors. It is said again on each new connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::StopReason;
use airside_core::internal::util::Observable;

use crate::frame::LoadReport;

pub(super) type WatchResult = Arc<Observable<Option<StopReason>>>;

#[derive(Default)]
pub(super) struct Subscriptions {
    pub(super) watches: BTreeMap<u64, RemoteWatch>,
    pub(super) loads: BTreeMap<u64, RemoteLoad>,
}

#[derive(Default)]
pub(super) struct RemoteWatch {
    pub(super) outcome: WatchResult,
    pub(super) watchers: usize,
    /// Set if the actor was told to end: whether it is to be killed. That holds until it has ended.
    pub(super) kill: Option<bool>,
}

/// The live load of a remote actor: its node's last report, and what was sent since.
#[derive(Default)]
pub(super) struct RemoteLoad {
    pub(super) followers: usize,
    pub(super) sent: u64,
    pub(super) report: LoadReport,
}

impl RemoteLoad {
    pub(super) fn load(&self) -> usize {
        let on_their_way = self.sent.saturating_sub(self.report.received);
        (self.report.load.min(u32::MAX.into()) + 2 * on_their_way) as usize
    }

    pub(super) fn restart(&mut self) {
        (self.sent, self.report.received) = (0, 0);
    }
}
