//! The shard region: the actor that runs the shards of one entity type on this node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::actors::Lease;
use airside_core::internal::util::Observable;
use airside_core::{Actor, Context, Failure, Props, StopReason};

use super::entity_message::EntityMessage;
use super::entity_spawner::EntitySpawner;
use super::entity_table::IDLE_SWEEPS;
use super::hand_off_log::HandOffLog;
use super::hooks::ShardHooks;
use super::owner::{HandOffCause, OwnerSettings};
use super::owner_task::{OwnerRequests, OwnerTask};
use super::protocol::OpenIngress;
use super::region_proxy::ShardingContext;
use super::shard::Shard;
use super::store_agreement::StoreAgreement;
use crate::quorum::{EntityTypeSpec, LeaseGuard};

/// How soon a singleton that has stopped is started again.
const SINGLETON_SWEEP: Duration = Duration::from_secs(1);
/// How soon terminated entities are forgotten, if passivation is off.
const SLOWEST_SWEEP: Duration = Duration::from_secs(60);
/// The least time between two sweeps of a shard, however short the idle timeout is.
const FASTEST_SWEEP: Duration = Duration::from_millis(1);

/// A message to a shard region.
pub(super) enum RegionEvent {
    OpenIngress(OpenIngress),
    /// The ownership state has changed, and has this revision.
    OwnershipChanged(u64),
    /// The task of this shard has given up its claim.
    Released(u16),
}

/// How a node hosts one entity type.
pub(super) struct Hosting<M> {
    pub(super) spec: EntityTypeSpec,
    /// This is `None` if entities are never passivated.
    pub(super) idle_timeout: Option<Duration>,
    pub(super) hooks: Arc<dyn ShardHooks<M>>,
    /// A durable type is offered through this.
    pub(super) agreement: Option<Arc<StoreAgreement>>,
}

/// The region's handle to the task of one shard.
struct OwnedShard {
    lease_guard: Arc<LeaseGuard>,
    requests: Arc<Observable<OwnerRequests>>,
    is_handing_off: bool,
}

impl OwnedShard {
    fn hand_off(&mut self, cause: HandOffCause) {
        if !std::mem::replace(&mut self.is_handing_off, true) {
            self.requests.update(|requests| requests.hand_off = Some(cause));
        }
    }
}

/// The actor that starts a task for each shard of one entity type that is granted to this node, and
/// tells the task when to hand the shard off. The entities are its children.
pub(super) struct ShardRegion<A: Actor<Message: EntityMessage>> {
    context: Arc<ShardingContext>,
    hosting: Arc<Hosting<A::Message>>,
    props: Props<A>,
    /// A shard stays here until it is released. If it is granted to this node again before that, it
    /// starts only when its earlier entities have terminated.
    shards: BTreeMap<u16, OwnedShard>,
}

impl<A: Actor<Message: EntityMessage>> ShardRegion<A> {
    pub(super) fn new(
        context: Arc<ShardingContext>,
        hosting: Arc<Hosting<A::Message>>,
        props: Props<A>,
    ) -> Self {
        Self { context, hosting, props, shards: BTreeMap::new() }
    }

    /// Starts the shard `number` or begins its hand-off, if the ownership state calls for that.
    fn reconcile(&mut self, number: u16, ctx: &Context<Self>) {
        let spec = &self.hosting.spec;
        let ownership_state = &self.context.ownership_state;
        let fence = ownership_state.fence_of(spec, number);
        match self.shards.get_mut(&number) {
            Some(owned) if fence != Some(owned.lease_guard.fence()) => {
                let table = ownership_state.table();
                let grant = table.grant(&spec.name, number);
                let cause = match grant.filter(|grant| grant.fence == owned.lease_guard.fence()) {
                    _ if !owned.lease_guard.is_valid() => HandOffCause::LeaseEnded,
                    None => HandOffCause::GrantEnded,
                    Some(grant) if grant.recalled => HandOffCause::Recalled,
                    Some(_) => HandOffCause::OfferWithdrawn,
                };
                owned.hand_off(cause);
            }
            None if fence.is_some() => self.start_shard(number, ctx),
            _ => {}
        }
    }

    fn start_shard(&mut self, number: u16, ctx: &Context<Self>) {
        let Hosting { spec, idle_timeout, hooks, .. } = &*self.hosting;
        let Some(claim) = self.context.ownership_state.claim(spec, number) else { return };
        let lease_guard = claim.lease_guard.clone();
        let spawner = EntitySpawner::new(ctx, self.props.clone(), lease_guard.clone());
        let requests = Arc::<Observable<OwnerRequests>>::default();
        let task = OwnerTask {
            number,
            claim,
            shard: Arc::new(Shard::new(self.context.clone(), ctx.path().into(), spawner)),
            hooks: hooks.clone(),
            requests: requests.clone(),
            passivates: idle_timeout.is_some(),
            log: HandOffLog::new(&spec.name, number, lease_guard.fence()),
        };
        self.shards.insert(number, OwnedShard { lease_guard, requests, is_handing_off: false });
        let settings = self.owner_settings();
        let region = ctx.myself();
        self.context.task_spawner.spawn(async move {
            task.run(settings).await;
            drop(task);
            // A region that has stopped does not need to know.
            let _ = region.tell(RegionEvent::Released(number));
        });
    }

    fn owner_settings(&self) -> OwnerSettings {
        let is_singleton = self.hosting.spec.shards == 1;
        let sweep_period = match self.hosting.idle_timeout {
            Some(timeout) => FASTEST_SWEEP.max(timeout / u32::from(IDLE_SWEEPS)),
            None if is_singleton => SINGLETON_SWEEP,
            None => SLOWEST_SWEEP,
        };
        let hand_off_timeout = self.context.settings.hand_off_timeout;
        OwnerSettings { hand_off_timeout, sweep_period, is_singleton }
    }

    /// Passes `request` to the task of its shard, or refuses it.
    fn handle_open_ingress(&mut self, request: OpenIngress, ctx: &Context<Self>) {
        // The sender may have heard of a grant before this actor has.
        self.reconcile(request.shard, ctx);
        // A hand-off waits only for senders that are members, so no other node gets an ingress.
        let member = self.context.cluster.view.member(&request.from.address);
        let is_member = member.is_some_and(|member| member.id == request.from);
        match self.shards.get(&request.shard) {
            Some(owned)
                if is_member
                    && !owned.is_handing_off
                    && owned.lease_guard.fence() == request.fence =>
            {
                let sender = request.from.clone();
                let _replaced =
                    owned.requests.update(|requests| requests.opens.insert(sender, request));
            }
            _ => request.reply.send(None),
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

impl<A: Actor<Message: EntityMessage>> Actor for ShardRegion<A> {
    type Message = RegionEvent;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        // No revision is `u64::MAX`, so the first event comes at once.
        self.pipe_ownership_change(u64::MAX, ctx);
        Ok(())
    }

    async fn handle(&mut self, event: RegionEvent, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            RegionEvent::OpenIngress(request) => self.handle_open_ingress(request, ctx),
            RegionEvent::OwnershipChanged(revision) => {
                for number in 0..self.hosting.spec.shards {
                    self.reconcile(number, ctx);
                }
                self.pipe_ownership_change(revision, ctx);
            }
            RegionEvent::Released(number) => {
                self.shards.remove(&number);
                self.reconcile(number, ctx);
            }
        }
        Ok(())
    }

    async fn stopped(&mut self, _: &StopReason) {
        if let Some(agreement) = &self.hosting.agreement {
            agreement.remove_type(&self.hosting.spec);
        }
        self.context.ownership_state.set_offered(&self.hosting.spec, false);
    }
}

/// A region that is aborted does not wait for its entities. The task of each shard outlives it, and
/// keeps the claim until the shard's entities have terminated.
impl<A: Actor<Message: EntityMessage>> Drop for ShardRegion<A> {
    fn drop(&mut self) {
        for owned in self.shards.values_mut() {
            owned.hand_off(HandOffCause::RegionStopped);
        }
    }
}
