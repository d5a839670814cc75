//! Asks that have gone into a link, and wait for their replies.
//!
//! Ending an ask can lock another link, or this one. So an asker is always taken out of here
//! first, and answered, failed or dropped after the link is unlocked.

use std::sync::Arc;

use airside_core::ErrorKind;
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::util::shrink_target;
use airside_core::internal::wire::ReplyChannel;
use rustc_hash::FxHashMap;

use crate::frame::AskHeader;

struct SentAsk {
    channel: Arc<dyn ReplyChannel>,
    undelivered: bool,
    /// `None` if it went in a reply.
    target: Option<u64>,
}

#[derive(Default)]
pub(super) struct PendingAsks(FxHashMap<u64, SentAsk>);

impl PendingAsks {
    pub(super) fn add(
        &mut self,
        target: Option<u64>,
        asks: &[AskHeader],
        reply_channels: &[Arc<dyn ReplyChannel>],
    ) {
        for (ask, channel) in asks.iter().zip(reply_channels) {
            self.0.insert(
                ask.id,
                SentAsk { channel: channel.clone(), undelivered: ask.undelivered, target },
            );
        }
    }

    pub(super) fn take(&mut self, id: u64) -> Option<Arc<dyn ReplyChannel>> {
        let pending = self.0.remove(&id)?;
        if let Some(capacity) = shrink_target(self.0.len(), self.0.capacity()) {
            self.0.shrink_to(capacity);
        }
        Some(pending.channel)
    }

    pub(super) fn has_any_for(&self, target: u64) -> bool {
        self.0.values().any(|pending| pending.target == Some(target))
    }

    pub(super) fn take_all_for(&mut self, target: u64) -> Self {
        Self(self.0.extract_if(|_, pending| pending.target == Some(target)).collect())
    }

    /// Ends them all. Those in `unsent` never left this node.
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
