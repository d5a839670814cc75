//! The shard region: the actor that runs the shards of one entity type on this node.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use airside_core::internal::actors::{Lease, Lifecycle, StopMode};
use airside_core::internal::wire::WireRef;
use airside_core::{Actor, Codec, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason};
use airside_remote::NodeId;
use serde::{Deserialize, Serialize};

use super::entity_header::SINGLETON_ID;
use super::entity_spawner::EntitySpawner;
use super::hand_off_log::HandOffLog;
use super::ingress::ShardIngress;
use super::owned_shard::OwnedShard;
use super::region_proxy::ShardingContext;
use super::shard::{IDLE_SWEEPS, Shard};
use crate::quorum::{EntityTypeSpec, ShardClaim};

/// How soon a singleton that has stopped is started again.
const SINGLETON_SWEEP: Duration = Duration::from_secs(1);
/// How soon terminated entities are forgotten, if passivation is off.
const SLOWEST_SWEEP: Duration = Duration::from_secs(60);

/// Asks a shard region to open an ingress into a shard. The field names are wire format.
#[derive(Serialize, Deserialize)]
pub(super) struct LocateShard {
    pub(super) shard: u16,
    pub(super) fence: u64,
    pub(super) from: NodeId,
    /// The reply is the ingress. It is `None` if the node does not run the shard under that fence,
    /// or does not run it yet.
    pub(super) reply: ReplyTo<Option<WireRef>>,
}

impl RemoteMessage for LocateShard {
    const NAME: &'static str = "airside.locate";
    const CODEC: Codec = Codec::Cbor;
}

/// A message to a shard region.
pub(super) enum RegionEvent {
    Locate(LocateShard),
    /// The ownership state has changed, and has this revision.
    OwnershipChanged(u64),
    Sweep,
}

/// The actor that runs the shards of one entity type on this node. The entities are its children.
pub(super) struct ShardRegion<A: Actor<Message: RemoteMessage>> {
    context: Arc<ShardingContext>,
    spec: EntityTypeSpec,
    props: Props<A>,
    /// This is `None` if entities are never passivated.
    idle_timeout: Option<Duration>,
    /// A shard is taken into use when it is first asked for.
    owned_shards: BTreeMap<u16, OwnedShard<A::Message>>,
    /// The claims of shards whose hand-off has begun. If such a shard is granted to this node
    /// again, it is not used until its earlier entities have terminated.
    closing: BTreeMap<u16, Weak<ShardClaim>>,
}

impl<A: Actor<Message: RemoteMessage>> ShardRegion<A> {
    pub(super) fn new(
        context: Arc<ShardingContext>,
        spec: EntityTypeSpec,
        props: Props<A>,
        idle_timeout: Option<Duration>,
    ) -> Self {
        Self {
            context,
            spec,
            props,
            idle_timeout,
            owned_shards: BTreeMap::new(),
            closing: BTreeMap::new(),
        }
    }

    fn is_singleton(&self) -> bool {
        self.spec.shards == 1
    }

    /// Returns the shard `number`, and takes it into use first if this node may run it.
    fn get_or_claim_shard(
        &mut self,
        number: u16,
        ctx: &Context<Self>,
    ) -> Option<&mut OwnedShard<A::Message>> {
        let is_closing = self.closing.get(&number).is_some_and(|claim| claim.strong_count() > 0);
        if !self.owned_shards.contains_key(&number) && !is_closing {
            let claim = Arc::new(self.context.ownership_state.claim(&self.spec, number)?);
            let spawner = EntitySpawner::new(ctx, self.props.clone(), claim.lease_guard.clone());
            let shard = Arc::new(Shard::new(spawner, self.context.task_spawner.clone()));
            let log = HandOffLog::new(&self.spec.name, number, claim.lease_guard.fence());
            log.step("the owner takes the shard into use");
            let owned = OwnedShard { claim, shard, ingresses: BTreeMap::new(), log };
            self.owned_shards.insert(number, owned);
        }
        self.owned_shards.get_mut(&number)
    }

    fn open_ingress(&mut self, locate: &LocateShard, ctx: &Context<Self>) -> Option<WireRef> {
        let context = self.context.clone();
        // A hand-off waits only for senders that are members, so no other node gets an ingress.
        if context.cluster.view.member(&locate.from.address)?.id != locate.from {
            return None;
        }
        if context.ownership_state.fence_of(&self.spec, locate.shard)? != locate.fence {
            return None;
        }
        let owned = self.get_or_claim_shard(locate.shard, ctx)?;
        // The shard may still be in use under an older fence, if its hand-off has not begun yet.
        if owned.fence() != locate.fence {
            return None;
        }
        let task_spawner = context.task_spawner.clone();
        let ingress =
            Arc::new(ShardIngress::new(owned.shard.clone(), ctx.path().into(), task_spawner));
        if let Some(previous) = owned.ingresses.insert(locate.from.clone(), ingress.clone()) {
            previous.stop(StopMode::Stop);
        }
        owned.log.step_with_sender(&locate.from, "the owner accepts an ingress for a sender");
        Some(context.cluster.resolver().export(Arc::as_ptr(&ingress).addr(), ingress))
    }

    /// Hands off the shards that this node may no longer run. If this node owns a singleton, this
    /// also makes sure that the singleton is running.
    fn reconcile(&mut self, ctx: &Context<Self>) {
        let ownership_state = &self.context.ownership_state;
        let lost_shards = self.owned_shards.extract_if(.., |number, owned| {
            ownership_state.fence_of(&self.spec, *number) != Some(owned.fence())
        });
        for (number, owned) in lost_shards {
            let grant = ownership_state.table().grant(&self.spec.name, number);
            let why = match grant.filter(|grant| grant.fence == owned.fence()) {
                _ if !owned.claim.lease_guard.is_valid() => "its lease has ended",
                None => "the quorum has taken the grant back",
                Some(grant) if grant.recalled => "the leader has recalled the shard",
                Some(_) => "it no longer offers to host the entity type",
            };
            owned.log.step(format_args!("the owner begins the hand-off, because {why}"));
            self.closing.insert(number, Arc::downgrade(&owned.claim));
            self.context.task_spawner.spawn(owned.hand_off(self.context.clone()));
        }
        if self.is_singleton()
            && let Some(owned) = self.get_or_claim_shard(0, ctx)
            && let Err(error) = owned.shard.get_or_start_entity(SINGLETON_ID)
        {
            let warning = format!("the singleton {:?} cannot start: {error}", self.spec.name);
            self.context.cluster.network.warn_throttled(warning);
        }
    }

    async fn sweep(&mut self) {
        for owned in self.owned_shards.values_mut() {
            owned.shard.sweep(self.idle_timeout.is_some());
            owned.sweep_ingresses(&self.context.cluster.view);
            // A sweep visits every entity, so let other tasks run between shards.
            tokio::task::consume_budget().await;
        }
    }

    /// Sends this actor `OwnershipChanged` as soon as the revision differs from `seen`.
    fn pipe_ownership_change(&self, seen: u64, ctx: &mut Context<Self>) {
        let ownership_state = self.context.ownership_state.clone();
        ctx.pipe(async move {
            RegionEvent::OwnershipChanged(ownership_state.wait_for_revision(seen).await)
        });
    }
}

impl<A: Actor<Message: RemoteMessage>> Actor for ShardRegion<A> {
    type Message = RegionEvent;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        let period = match self.idle_timeout {
            Some(timeout) => timeout / u32::from(IDLE_SWEEPS),
            None if self.is_singleton() => SINGLETON_SWEEP,
            None => SLOWEST_SWEEP,
        };
        ctx.every((), period, || RegionEvent::Sweep);
        // No revision is `u64::MAX`, so the first event comes at once.
        self.pipe_ownership_change(u64::MAX, ctx);
        Ok(())
    }

    async fn handle(&mut self, event: RegionEvent, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            RegionEvent::Locate(locate) => {
                let ingress = self.open_ingress(&locate, ctx);
                locate.reply.send(ingress);
            }
            RegionEvent::OwnershipChanged(revision) => {
                self.reconcile(ctx);
                self.pipe_ownership_change(revision, ctx);
            }
            RegionEvent::Sweep => {
                self.sweep().await;
                if self.is_singleton() {
                    self.reconcile(ctx);
                }
            }
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.context
            .ownership_state
            .change_offers(|offers| offers.retain(|spec| *spec != self.spec));
    }
}

/// A region that is aborted does not wait for its entities. So a task keeps the claim on each shard
/// until the shard's entities have terminated.
impl<A: Actor<Message: RemoteMessage>> Drop for ShardRegion<A> {
    fn drop(&mut self) {
        for owned in std::mem::take(&mut self.owned_shards).into_values() {
            owned.log.step("the owner begins the hand-off, because its shard region has stopped");
            owned.close_ingresses();
            self.context.task_spawner.spawn(owned.release(self.context.settings.hand_off_timeout));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::ingress::StopEntity;
    use super::*;
    use crate::golden::{check, reply};

    #[tokio::test]
    async fn locate_shard_and_stop_entity_have_their_golden_bytes() {
        let from = NodeId { address: "a:1".parse().unwrap(), incarnation: 7 };
        check(LocateShard::NAME, &LocateShard { shard: 1, fence: 2, from, reply: reply() });
        check(StopEntity::NAME, &StopEntity { kill: true, reply: reply() });
    }
}
