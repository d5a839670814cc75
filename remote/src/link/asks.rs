//! The asks that were queued in a link and wait for their replies.
//!
//! Completing an ask can lock this link or another link. So a reply channel is always removed from
//! `PendingAsks` first, and is answered, failed or dropped only after the link is unlocked.

use std::sync::Arc;

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::shrink_target;
use airside_core::internal::wire::ReplyChannel;
use rustc_hash::FxHashMap;

use crate::frame::AskHeader;
use crate::traffic_class::TrafficClass;

/// An ask that waits for the peer's reply.
pub(super) struct SentAsk {
    pub(super) channel: Arc<dyn ReplyChannel>,
    /// The class of the request, which its `Cancel` frame must not overtake.
    pub(super) class: TrafficClass,
    /// Whether no handler had seen the request when it was queued.
    undelivered: bool,
    /// The export id of the asked actor, or `None` if the ask was sent inside a reply.
    target: Option<u64>,
}

/// The pending asks of one link, by ask id.
#[derive(Default)]
pub(super) struct PendingAsks(FxHashMap<u64, SentAsk>);

impl PendingAsks {
    pub(super) fn add(
        &mut self,
        class: TrafficClass,
        target: Option<u64>,
        asks: &[AskHeader],
        reply_channels: &[Arc<dyn ReplyChannel>],
    ) {
        debug_assert_eq!(asks.len(), reply_channels.len());
        for (ask, channel) in asks.iter().zip(reply_channels) {
            self.0.insert(
                ask.id,
                SentAsk { channel: channel.clone(), class, undelivered: ask.undelivered, target },
            );
        }
    }

    pub(super) fn take(&mut self, id: u64) -> Option<SentAsk> {
        let pending = self.0.remove(&id)?;
        if let Some(capacity) = shrink_target(self.0.len(), self.0.capacity()) {
            self.0.shrink_to(capacity);
        }
        Some(pending)
    }

    pub(super) fn has_any_for(&self, target: u64) -> bool {
        self.0.values().any(|pending| pending.target == Some(target))
    }

    pub(super) fn take_all_for(&mut self, target: u64) -> Self {
        Self(self.0.extract_if(|_, pending| pending.target == Some(target)).collect())
    }

    /// Fails all asks with `Unreachable`. The asks whose ids are in `unsent` never left this node.
    pub(super) fn fail(mut self, unsent: &[u64], why: &str) {
        let error = DeliveryError::before_delivery(ErrorKind::Unreachable).because(why);
        for pending in unsent.iter().filter_map(|id| self.0.remove(id)) {
            pending.channel.record(error.clone().or_delivered(!pending.undelivered));
        }
        for pending in self.0.into_values() {
            pending.channel.record(error.clone().or_delivered(true));
        }
    }
}
