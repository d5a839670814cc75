//! Applies the frames with which a peer answers this node's asks, messages and subscriptions.

use std::sync::Arc;

use airside_core::StopReason;
use airside_core::internal::wire::ReplyChannel;

use super::state::Link;
use crate::frame::LoadReport;

impl Link {
    /// Removes and returns the reply channel of `ask`, if the ask is still pending.
    pub(crate) fn take_reply_channel(&self, ask: u64) -> Option<Arc<dyn ReplyChannel>> {
        let sent = self.state.lock().asks.take(ask)?;
        Some(sent.channel)
    }

    pub(crate) fn handle_credit(&self, target: u64, bytes: u64) {
        // A target has credit outstanding in only one class, so the other refund does nothing.
        for outbound in &mut self.state.lock().outbound {
            outbound.credit.refund(target, bytes.try_into().unwrap_or(usize::MAX));
        }
        self.room.notify_waiters();
    }

    pub(crate) fn handle_held_credit(&self, held: &[(u64, u64)]) {
        self.state.lock().refund_carried_credit(held);
        self.room.notify_waiters();
    }

    pub(crate) fn handle_load_report(&self, target: u64, report: LoadReport) {
        if let Some(remote_load) = self.state.lock().subscriptions.loads.get_mut(&target) {
            remote_load.report = report;
        }
    }

    pub(crate) fn handle_terminated(&self, target: u64, reason: StopReason) {
        let watch = self.state.lock().subscriptions.watches.remove(&target);
        if let Some(watch) = watch {
            watch.outcome.update(|outcome| *outcome = Some(reason));
        }
    }
}
