//! The actor that runs one type's shards on this node. The entities are its children.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use airside_core::internal::actors::{Lease, Lifecycle, StopMode};
use airside_core::internal::wire::WireRef;
use airside_core::{Actor, Codec, Context, Failure, Props, RemoteMessage, ReplyTo, StopReason};
use airside_remote::NodeId;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::entity_header::SINGLETON_ID;
use super::entity_spawner::EntitySpawner;
use super::ingress::ShardIngress;
use super::region_proxy::ShardingContext;
use super::shard::{IDLE_SWEEPS, Shard};
use crate::quorum::{EntityTypeSpec, ShardClaim};

/// How soon a singleton that has stopped is started again.
const SINGLETON_SWEEP: Duration = Duration::from_secs(1);
/// How soon ended entities are forgotten, where none is passivated.
const SLOWEST_SWEEP: Duration = Duration::from_secs(60);

/// Asks for a gate into a shard. It is wire format.
#[derive(Serialize, Deserialize)]
pub(super) struct LocateShard {
    pub(super) shard: u16,
    pub(super) fence: u64,
    pub(super) from: NodeId,
    /// `None` if this node does not run the shard under that fence, or not yet.
    pub(super) reply: ReplyTo<Option<WireRef>>,
}

impl RemoteMessage for LocateShard {
    const NAME: &'static str = "airside.locate";
    const CODEC: Codec = Codec::Cbor;
}

pub(super) enum RegionEvent {
    Locate(LocateShard),
    Revised(u64),
    Sweep,
}

pub(super) struct ShardRegion<A: Actor<Message: RemoteMessage>> {
    context: Arc<ShardingContext>,
    spec: EntityTypeSpec,
    props: Props<A>,
    /// `None` if entities are never passivated.
    idle_timeout: Option<Duration>,
    /// A shard is taken into use when it is first asked for.
    owned_shards: BTreeMap<u16, OwnedShard<A::Message>>,
    /// A shard that comes back waits until the entities of its last holding have ended.
    closing: BTreeMap<u16, Weak<ShardClaim>>,
}

struct OwnedShard<M> {
    claim: Arc<ShardClaim>,
    shard: Arc<Shard<M>>,
    ingresses: BTreeMap<NodeId, Arc<ShardIngress<M>>>,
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

    fn owned_shard(
        &mut self,
        number: u16,
        ctx: &Context<Self>,
    ) -> Option<&mut OwnedShard<A::Message>> {
        let is_closing = self.closing.get(&number).is_some_and(|claim| claim.strong_count() > 0);
        if !self.owned_shards.contains_key(&number) && !is_closing {
            let claim = Arc::new(self.context.ownership_state.claim(&self.spec, number)?);
            let spawner = EntitySpawner::new(ctx, self.props.clone(), claim.lease_guard.clone());
            let shard = Arc::new(Shard::new(spawner, self.context.task_spawner.clone()));
            self.owned_shards
                .insert(number, OwnedShard { claim, shard, ingresses: BTreeMap::new() });
        }
        self.owned_shards.get_mut(&number)
    }

    fn open_ingress(&mut self, locate: &LocateShard, ctx: &Context<Self>) -> Option<WireRef> {
        let ShardingContext { cluster, task_spawner, ownership_state, .. } = &*self.context.clone();
        // A hand-off waits only for senders that it knows.
        cluster.view.member(&locate.from.address).filter(|member| member.id == locate.from)?;
        ownership_state
            .fence_of(&self.spec, locate.shard)
            .filter(|fence| *fence == locate.fence)?;
        let owned = self
            .owned_shard(locate.shard, ctx)
            .filter(|it| it.claim.lease_guard.fence() == locate.fence)?;
        let ingress = Arc::new(ShardIngress::new(
            owned.shard.clone(),
            ctx.path().into(),
            task_spawner.clone(),
        ));
        owned
            .ingresses
            .insert(locate.from.clone(), ingress.clone())
            .inspect(|old| old.stop(StopMode::Stop));
        Some(cluster.resolver().export(Arc::as_ptr(&ingress).addr(), ingress))
    }

    /// Hands off the shards that this node is no longer to run.
    fn review(&mut self, ctx: &Context<Self>) {
        let fence_of = |number| self.context.ownership_state.fence_of(&self.spec, number);
        let over = self
            .owned_shards
            .extract_if(.., |number, it| fence_of(*number) != Some(it.claim.lease_guard.fence()));
        for (number, owned) in over {
            self.closing.insert(number, Arc::downgrade(&owned.claim));
            self.context.task_spawner.spawn(owned.hand_off(self.context.clone()));
        }
        if self.is_singleton()
            && let Some(Err(error)) =
                self.owned_shard(0, ctx).map(|it| it.shard.entity(SINGLETON_ID))
        {
            let warning = format!("the singleton {:?} cannot start: {error}", self.spec.name);
            self.context.cluster.network.warn_throttled(warning);
        }
    }

    async fn sweep(&mut self) {
        let view = &self.context.cluster.view;
        for owned in self.owned_shards.values_mut() {
            owned.shard.sweep(self.idle_timeout.is_some());
            for (node, ingress) in &owned.ingresses {
                if view.member(&node.address).is_none_or(|member| member.id != *node) {
                    ingress.stop(StopMode::Stop);
                }
            }
            owned.ingresses.retain(|_, ingress| ingress.is_open());
            tokio::task::consume_budget().await;
        }
    }

    fn await_revision(&self, seen: u64, ctx: &mut Context<Self>) {
        let ownership_state = self.context.ownership_state.clone();
        ctx.pipe(
            async move { RegionEvent::Revised(ownership_state.wait_for_revision(seen).await) },
        );
    }
}

impl<M: RemoteMessage> OwnedShard<M> {
    /// Waits for each sender to close its gate, and then for the entities to stop. With the claim,
    /// the shard is let go of.
    async fn hand_off(self, context: Arc<ShardingContext>) {
        let (view, limit) = (&context.cluster.view, context.settings.hand_off_timeout);
        let senders = async {
            for (node, ingress) in
                self.ingresses.iter().filter(|_| self.claim.lease_guard.is_valid())
            {
                tokio::select! {
                    biased;
                    _ = ingress.terminated() => {}
                    () = view.wait_until_silent(node) => {}
                }
            }
        };
        let began = tokio::time::Instant::now();
        let _ = timeout(limit / 2, senders).await;
        self.ingresses.values().for_each(|ingress| ingress.stop(StopMode::Stop));
        self.shard.close(limit.saturating_sub(began.elapsed())).await;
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
        self.await_revision(u64::MAX, ctx);
        Ok(())
    }

    async fn handle(&mut self, event: RegionEvent, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            RegionEvent::Locate(locate) => {
                let ingress = self.open_ingress(&locate, ctx);
                locate.reply.send(ingress);
            }
            RegionEvent::Revised(revision) => {
                self.review(ctx);
                self.await_revision(revision, ctx);
            }
            RegionEvent::Sweep => {
                self.sweep().await;
                self.is_singleton().then(|| self.review(ctx));
            }
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        self.context.ownership_state.change_offers(|offers| offers.retain(|it| *it != self.spec));
    }
}

/// An aborted host does not wait for its entities, so a shard is still let go of only after them.
impl<A: Actor<Message: RemoteMessage>> Drop for ShardRegion<A> {
    fn drop(&mut self) {
        for OwnedShard { claim, shard, ingresses } in
            std::mem::take(&mut self.owned_shards).into_values()
        {
            let limit = self.context.settings.hand_off_timeout;
            ingresses.values().for_each(|ingress| ingress.stop(StopMode::Stop));
            self.context.task_spawner.spawn(async move {
                shard.close(limit).await;
                drop(claim);
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::ingress::StopEntity;
    use super::*;
    use crate::golden::{check, reply};

    #[tokio::test]
    async fn errands_have_their_golden_bytes() {
        let from = NodeId { address: "a:1".parse().unwrap(), incarnation: 7 };
        check(LocateShard::NAME, &LocateShard { shard: 1, fence: 2, from, reply: reply() });
        check(StopEntity::NAME, &StopEntity { kill: true, reply: reply() });
    }
}
