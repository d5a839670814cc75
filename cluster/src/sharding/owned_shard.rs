//! A shard that this node has in use, and the owner's side of its hand-off.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::RemoteMessage;
use airside_core::internal::actors::{Lease, Lifecycle, StopMode};
use airside_remote::NodeId;
use tokio::time::{Instant, timeout};

use super::hand_off_log::HandOffLog;
use super::ingress::ShardIngress;
use super::region_proxy::ShardingContext;
use super::shard::Shard;
use crate::membership::MemberView;
use crate::quorum::ShardClaim;

/// A shard that this node has claimed, with an ingress for each node that sends to it.
pub(super) struct OwnedShard<M> {
    /// The shard cannot be released while this exists. The region keeps a `Weak` to it, to see
    /// when a hand-off has ended.
    pub(super) claim: Arc<ShardClaim>,
    pub(super) shard: Arc<Shard<M>>,
    pub(super) ingresses: BTreeMap<NodeId, Arc<ShardIngress<M>>>,
    pub(super) log: HandOffLog,
}

impl<M: RemoteMessage> OwnedShard<M> {
    pub(super) fn fence(&self) -> u64 {
        self.claim.lease_guard.fence()
    }

    /// Closes the ingresses of senders that are no longer members, and forgets all closed ones.
    pub(super) fn sweep_ingresses(&mut self, view: &MemberView) {
        for (sender, ingress) in &self.ingresses {
            if view.member(&sender.address).is_none_or(|member| member.id != *sender) {
                ingress.stop(StopMode::Stop);
            }
        }
        self.ingresses.retain(|_, ingress| ingress.is_open());
    }

    pub(super) fn close_ingresses(&self) {
        for ingress in self.ingresses.values() {
            ingress.stop(StopMode::Stop);
        }
    }

    /// Waits for each sender to close its ingress, stops the entities, and gives up the claim.
    ///
    /// The senders get at most half of the hand-off timeout, and the entities get the rest.
    pub(super) async fn hand_off(self, context: Arc<ShardingContext>) {
        let limit = context.settings.hand_off_timeout;
        let began = Instant::now();
        if timeout(limit / 2, self.wait_for_senders(&context.cluster.view)).await.is_err() {
            self.log.step("the owner has timed out waiting for senders to close their ingresses");
        }
        self.close_ingresses();
        self.release(limit.saturating_sub(began.elapsed())).await;
    }

    async fn wait_for_senders(&self, view: &MemberView) {
        for (sender, ingress) in &self.ingresses {
            // Without a lease the entities may handle no more messages, so waiting has no use.
            if !self.claim.lease_guard.is_valid() {
                self.log.step("the owner does not wait for the senders, because it has no lease");
                return;
            }
            let step = tokio::select! {
                biased;
                _ = ingress.terminated() => "the owner sees that a sender's ingress is closed",
                () = view.wait_until_silent(sender) => "the owner skips a sender that is silent",
            };
            self.log.step_with_sender(sender, step);
        }
        self.log.step("the owner has seen every sender close its ingress or fall silent");
    }

    /// Stops the entities within `stop_timeout`, and then gives up the claim by dropping it.
    pub(super) async fn release(self, stop_timeout: Duration) {
        self.shard.close(stop_timeout, &self.log).await;
        debug_assert_eq!(Arc::strong_count(&self.claim), 1, "nothing else keeps the claim alive");
        self.log.step("the owner gives up its claim on the shard");
    }
}
