//! The router actor of a cluster pool. It starts the routees, spreads them over the members, and
//! publishes their list.
//!
//! To move a routee, the pool starts the new routee, publishes the new list, and then stops the old
//! routee. The stop request travels behind the messages that were already sent, and a sender that
//! comes too late picks another routee. So a move loses no message.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::actors::{Spawner, StopMode, actor_handle};
use airside_core::internal::routing::{RouteeChange, RouteePublisher, RouteeSource, RouterCommand};
use airside_core::{
    Actor, ActorRef, AskError, Context, ErrorKind, Failure, RemoteMessage, StopReason, Strategy,
};
use airside_remote::NodeId;

use super::allocation::allocate;
use super::deployer::{DeployResults, DeployRoutees};
use super::node_routees::{NodeRoutees, PoolSlot};
use crate::context::ClusterContext;
use crate::membership::{Member, MemberSnapshot};

/// A deployer that takes longer than this is asked again. It keeps the routees that it has begun to
/// start.
const DEPLOY_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before a deployer is asked again after a failure. It doubles, up to four times.
const BACKOFF: Duration = Duration::from_millis(500);

/// A message to the router actor of a cluster pool.
pub(super) enum PoolEvent<M> {
    Command(RouterCommand<M>),
    Members(MemberSnapshot),
    /// The deployer on `node` has answered a request, or the ask has failed.
    Deployed {
        node: NodeId,
        request: u64,
        result: Result<DeployResults<M>, AskError>,
    },
    Terminated {
        node: NodeId,
        slot: u64,
    },
    BackoffOver(NodeId),
    Reconcile,
}

#[derive(Hash, PartialEq, Eq)]
enum PoolTimer {
    Backoff(NodeId),
}

/// The router actor of a cluster pool.
pub(super) struct ClusterPoolActor<M: RemoteMessage> {
    publisher: RouteePublisher<M>,
    cluster: ClusterContext,
    kind: String,
    size: usize,
    nodes: BTreeMap<NodeId, NodeRoutees<M>>,
    /// A ref to this actor, which the deployers watch. It is made only once, because each mapped
    /// ref is a separate export.
    owner: Option<ActorRef<()>>,
    last_slot: u64,
    last_request: u64,
    /// Why a routee last failed to start.
    start_failure: Option<String>,
}

impl<M: RemoteMessage> ClusterPoolActor<M> {
    pub(super) fn new(publisher: RouteePublisher<M>, cluster: ClusterContext, kind: &str) -> Self {
        let size = match publisher.config().routees {
            RouteeSource::Pool(size) => publisher.config().clamp(size),
            RouteeSource::Group(_) | RouteeSource::Key(_) => 0,
        };
        Self {
            publisher,
            cluster,
            kind: kind.to_owned(),
            size,
            nodes: BTreeMap::new(),
            owner: None,
            last_slot: 0,
            last_request: 0,
            start_failure: None,
        }
    }

    /// Brings `nodes` in line with the members that can run the pool's kind.
    fn update_members(&mut self, members: &[Member], ctx: &mut Context<Self>) {
        let mut old_nodes = std::mem::take(&mut self.nodes);
        for member in members {
            let Some(kind) = member.metadata.kinds.iter().find(|kind| kind.name == self.kind)
            else {
                continue;
            };
            if kind.message != M::NAME {
                self.warn_of_other_message(member, &kind.message);
                continue;
            }
            let is_me = self.cluster.is_me(member);
            let capacity = self.publisher.config().capacity_on(member.roles(), is_me);
            let mut routees = match old_nodes.remove(&member.id) {
                Some(routees) => routees,
                None if capacity == 0 => continue,
                None => {
                    let path = format!("/${}", self.kind);
                    let Ok(deployer) = self.cluster.service(&member.id, kind.deployer, &path)
                    else {
                        continue;
                    };
                    NodeRoutees::new(deployer)
                }
            };
            // A pool keeps the routees on its own node until the pool stops.
            routees.capacity = if member.metadata.is_leaving && !is_me { 0 } else { capacity };
            routees.is_answering = member.is_answering;
            self.nodes.insert(member.id.clone(), routees);
        }
        for routee in old_nodes.values().flat_map(NodeRoutees::running) {
            ctx.unwatch(routee);
        }
    }

    fn warn_of_other_message(&self, member: &Member, message: &str) {
        let kind = &self.kind;
        let address = member.address();
        let warning =
            format!("on {address} the kind {kind:?} takes {message:?}, not {:?}", M::NAME);
        self.cluster.network.warn_throttled(warning);
    }

    fn handle_deployed(
        &mut self,
        node: NodeId,
        request: u64,
        result: Result<DeployResults<M>, AskError>,
        ctx: &mut Context<Self>,
    ) {
        let Some(routees) = self.nodes.get_mut(&node) else { return };
        // The request may date from before the member was removed and joined again.
        if routees.pending_request != Some(request) {
            return;
        }
        routees.pending_request = None;
        let pool = ctx.path().to_owned();
        let member = &node.address;
        let mut has_failed = result.is_err();
        // Only the first of several failures in a row is logged.
        if let Err(error) = &result
            && error.kind() != ErrorKind::Unreachable
            && routees.failures == 0
        {
            let error = error.to_string();
            tracing::warn!(pool, %member, error, "failed to start routees on member");
        }
        for (number, routee) in result.unwrap_or_default() {
            let Some(slot @ PoolSlot::Starting) = routees.slots.get_mut(&number) else { continue };
            match routee {
                Ok(routee) => {
                    let terminated = PoolEvent::Terminated { node: node.clone(), slot: number };
                    ctx.watch(&routee, |_| terminated);
                    *slot = PoolSlot::Live(routee);
                    routees.failures = 0;
                }
                Err(why) => {
                    if routees.failures == 0 && !has_failed && routees.capacity > 0 {
                        tracing::warn!(pool, %member, why, "a routee could not be started");
                    }
                    self.start_failure =
                        Some(format!("a routee could not start on {member}: {why}"));
                    routees.slots.remove(&number);
                    has_failed = true;
                }
            }
        }
        // The answer leaves out the routees that are slow to start, so ask for them again.
        routees.needs_deploy |= routees.starting() > 0;
        if has_failed {
            self.back_off(node, ctx);
        }
    }

    fn back_off(&mut self, node: NodeId, ctx: &mut Context<Self>) {
        let Some(routees) = self.nodes.get_mut(&node) else { return };
        routees.is_backing_off = true;
        routees.needs_deploy = true;
        let pause = BACKOFF * (1 << routees.failures.min(4));
        ctx.after(PoolTimer::Backoff(node.clone()), pause, PoolEvent::BackoffOver(node));
        routees.failures = routees.failures.saturating_add(1);
    }

    fn handle_terminated(&mut self, node: NodeId, slot: u64, ctx: &mut Context<Self>) {
        let Some(routees) = self.nodes.get_mut(&node) else { return };
        routees.needs_deploy = true;
        // A draining routee is expected to terminate, but for a live routee it counts as a failure.
        if let Some(PoolSlot::Live(_)) = routees.slots.remove(&slot) {
            self.back_off(node, ctx);
        }
    }

    /// Brings the slots in line with the allocation, and returns the routees that are to stop.
    fn rebalance(&mut self) -> Vec<ActorRef<M>> {
        let allocations: Vec<_> = self.nodes.values().map(NodeRoutees::allocation).collect();
        let is_sticky = self.publisher.config().strategy == Strategy::ConsistentHashing;
        let quotas = allocate(self.size, &allocations, is_sticky);
        let mut surpluses = Vec::new();
        for ((routees, allocation), quota) in self.nodes.values_mut().zip(allocations).zip(quotas) {
            for _ in allocation.current..quota {
                self.last_slot += 1;
                let previous = routees.slots.insert(self.last_slot, PoolSlot::Starting);
                debug_assert!(previous.is_none(), "a slot number is never used twice");
                routees.needs_deploy = true;
            }
            let surplus = allocation.current.saturating_sub(quota);
            surpluses.push(surplus - routees.cancel(surplus));
        }
        let live: usize = self.nodes.values().map(|routees| routees.live().count()).sum();
        let all_have_started = self.answering().all(|routees| routees.starting() == 0);
        let has_other_target =
            self.answering().any(|routees| routees.capacity > 0 && routees.live().next().is_some());
        let mut to_stop = Vec::new();
        for (routees, surplus) in self.nodes.values_mut().zip(surpluses) {
            // A routee stays until its replacement has started, unless that delays a leaving node.
            let replaced = live.saturating_sub(self.size + to_stop.len());
            let may_stop_all = all_have_started || (routees.capacity == 0 && has_other_target);
            let count = if may_stop_all { surplus } else { surplus.min(replaced) };
            to_stop.extend(routees.start_draining(count));
        }
        to_stop
    }

    /// Returns the routees of each member that answers.
    fn answering(&self) -> impl Iterator<Item = &NodeRoutees<M>> {
        self.nodes.values().filter(|routees| routees.is_answering)
    }

    /// Returns why the pool cannot reach its size, if there is a lasting reason.
    fn shortfall(&self) -> Option<String> {
        let room = self.answering().map(|routees| routees.capacity).fold(0, usize::saturating_add);
        let kind = &self.kind;
        if room == 0 {
            let members = self.publisher.config().describe_members();
            Some(format!(
                "no reachable {members} runs the kind {kind:?} with the messages {:?}",
                M::NAME
            ))
        } else if room < self.size {
            Some(format!("the reachable members that run {kind:?} have room for {room}"))
        } else {
            self.start_failure
                .clone()
                .filter(|_| self.answering().any(|routees| routees.failures > 0))
        }
    }

    fn reconcile(&mut self, ctx: &mut Context<Self>) {
        let to_stop = self.rebalance();
        // Publish first, so that senders no longer pick a routee by the time it is told to stop.
        let live = self.answering().flat_map(NodeRoutees::live);
        let live = live.map(|(_, routee)| routee.clone()).collect();
        self.publisher.set_shortfall(self.shortfall());
        self.publisher.publish(live);
        for routee in &to_stop {
            actor_handle(routee).stop(Spawner::of(ctx).routee_stop_mode());
        }
        self.send_deploy_requests(ctx);
    }

    fn send_deploy_requests(&mut self, ctx: &mut Context<Self>) {
        let owner = self.owner.get_or_insert_with(|| ctx.myself().map(|()| PoolEvent::Reconcile));
        for (node, routees) in &mut self.nodes {
            if !routees.is_deploy_due() {
                continue;
            }
            self.last_request += 1;
            let request = self.last_request;
            routees.needs_deploy = false;
            routees.pending_request = Some(request);
            let node = node.clone();
            let deployer = routees.deployer.clone();
            let owner = owner.clone();
            let router = ctx.path().to_owned();
            let slots = routees.slots.keys().copied().collect();
            ctx.pipe(async move {
                let deploy = |reply| DeployRoutees { owner, router, slots, reply };
                let result = deployer.ask(deploy, DEPLOY_TIMEOUT).await;
                PoolEvent::Deployed { node, request, result }
            });
        }
    }
}

impl<M: RemoteMessage> Actor for ClusterPoolActor<M> {
    type Message = PoolEvent<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        self.publisher.start_resizer_timer(ctx, PoolEvent::Command);
        self.cluster.pipe_members(0, ctx, PoolEvent::Members);
        Ok(())
    }

    async fn handle(
        &mut self,
        event: PoolEvent<M>,
        ctx: &mut Context<Self>,
    ) -> Result<(), Failure> {
        match event {
            PoolEvent::Command(RouterCommand::Change(RouteeChange::Resize(size), reply)) => {
                self.size = self.publisher.config().clamp(size);
                reply.send(Ok(self.size));
            }
            PoolEvent::Command(RouterCommand::Change(_, reply)) => {
                reply.send(Err("a cluster pool chooses its own routees".into()));
            }
            PoolEvent::Command(RouterCommand::Review) => {
                // The resizer measures only the published routees. So its result is ignored while
                // a routee is starting or a member is silent.
                let is_complete = self
                    .nodes
                    .values()
                    .all(|routees| routees.is_answering && routees.starting() == 0);
                if let Some(size) = self.publisher.reviewed_size()
                    && is_complete
                {
                    self.size = size;
                }
            }
            PoolEvent::Members(MemberSnapshot { version, members }) => {
                self.update_members(&members, ctx);
                self.cluster.pipe_members(version, ctx, PoolEvent::Members);
            }
            PoolEvent::Deployed { node, request, result } => {
                self.handle_deployed(node, request, result, ctx)
            }
            PoolEvent::Terminated { node, slot } => self.handle_terminated(node, slot, ctx),
            PoolEvent::BackoffOver(node) => {
                if let Some(routees) = self.nodes.get_mut(&node) {
                    routees.is_backing_off = false;
                }
            }
            PoolEvent::Reconcile => {
                self.publisher.begin_update();
                self.reconcile(ctx);
                return Ok(());
            }
        }
        if self.publisher.schedule_update() {
            // The message is refused only while this actor stops.
            let _ = ctx.myself().tell(PoolEvent::Reconcile);
        }
        Ok(())
    }

    /// Stops the routees on the members that answer. The deployers stop any other routees when they
    /// see that this actor has terminated.
    async fn stopped(&mut self, _: &StopReason) {
        self.publisher.publish(Vec::new());
        // Without an owner ref, the pool has never asked for a routee.
        let mode = self.owner.as_ref().map_or(StopMode::Stop, |me| actor_handle(me).stop_mode());
        // Every routee is told to stop before the first one is awaited.
        let routees: Vec<_> = self.answering().flat_map(NodeRoutees::running).collect();
        for routee in &routees {
            actor_handle(routee).stop(mode);
        }
        for routee in routees {
            routee.terminated().await;
        }
    }
}
