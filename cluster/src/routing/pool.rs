//! The actor that keeps a cluster pool's routees started, spread and listed.
//!
//! To move a routee it starts the new one, switches the list, and then stops the old one. That stop
//! travels behind the messages that were sent, and a sender who comes later picks again. So a move
//! loses nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::routing::{RouteeChange, RouteePublisher, RouteeSource, RouterCommand};
use airside_core::{
    Actor, ActorRef, AskError, Context, ErrorKind, Failure, RemoteMessage, StopReason, Strategy,
};
use airside_remote::NodeId;

use super::allocation::allocate;
use super::deployer::{DeployResults, DeployRoutees};
use super::node_routees::{NodeRoutees, PoolSlot};
use crate::context::ClusterContext;
use crate::membership::Member;

/// A host that takes longer is asked again, and goes on with what it has begun.
const DEPLOY_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before a host is asked again after a failure. It doubles, up to four times.
const BACKOFF: Duration = Duration::from_millis(500);

pub(super) enum PoolEvent<M> {
    Command(RouterCommand<M>),
    Members((u64, Vec<Member>)),
    Answer(NodeId, u64, Result<DeployResults<M>, AskError>),
    Terminated(NodeId, u64),
    BackoffOver(NodeId),
    Reconcile,
}

#[derive(Hash, PartialEq, Eq)]
enum PoolTimer {
    Backoff(NodeId),
}

pub(super) struct ClusterPoolActor<M: RemoteMessage> {
    publisher: RouteePublisher<M>,
    cluster: ClusterContext,
    kind: String,
    size: usize,
    nodes: BTreeMap<NodeId, NodeRoutees<M>>,
    /// This actor, for hosts to watch. It is made once, because each mapped ref is an export.
    owner: Option<ActorRef<()>>,
    last_slot: u64,
    last_request: u64,
}

impl<M: RemoteMessage> ClusterPoolActor<M> {
    pub(super) fn new(publisher: RouteePublisher<M>, cluster: ClusterContext, kind: &str) -> Self {
        let size = match publisher.config().routees {
            RouteeSource::Pool(size) => publisher.config().clamp(size),
            RouteeSource::Group(_) => 0,
        };
        let (nodes, owner, last_slot, last_request) = Default::default();
        let kind = kind.to_owned();
        Self { publisher, cluster, kind, size, nodes, owner, last_slot, last_request }
    }

    fn follow(&mut self, members: &[Member], ctx: &mut Context<Self>) {
        let mut gone = std::mem::take(&mut self.nodes);
        for member in members {
            let offer = member.metadata.kinds.iter().find(|offer| offer.name == self.kind);
            let Some(offer) = offer.filter(|offer| self.fits(member, &offer.message)) else {
                continue;
            };
            let is_me = self.cluster.is_me(member);
            let room = self.publisher.config().capacity_on(member.roles(), is_me);
            let host =
                || self.cluster.service(&member.id, offer.deployer, &format!("/${}", self.kind));
            let place = gone
                .remove(&member.id)
                .or_else(|| (room > 0).then(host)?.ok().map(NodeRoutees::new));
            let Some(mut place) = place else { continue };
            // A pool keeps the routees on its own node until it stops.
            place.capacity = if member.metadata.is_leaving && !is_me { 0 } else { room };
            place.answers = member.answers;
            self.nodes.insert(member.id.clone(), place);
        }
        gone.values().flat_map(NodeRoutees::running).for_each(|routee| ctx.unwatch(routee));
    }

    fn fits(&self, member: &Member, message: &str) -> bool {
        if message != M::NAME {
            let (kind, address) = (&self.kind, member.address());
            let warning =
                format!("on {address} the kind {kind:?} takes {message:?}, not {:?}", M::NAME);
            self.cluster.network.warn_throttled(warning);
        }
        message == M::NAME
    }

    fn answered(
        &mut self,
        node: NodeId,
        request: u64,
        answer: Result<DeployResults<M>, AskError>,
        ctx: &mut Context<Self>,
    ) {
        let Some(place) =
            self.nodes.get_mut(&node).filter(|it| it.pending_request == Some(request))
        else {
            return;
        };
        place.pending_request = None;
        let (pool, member, mut has_failed) =
            (ctx.path().to_owned(), &node.address, answer.is_err());
        if let Err(error) = &answer
            && error.kind() != ErrorKind::Unreachable
            && place.failures == 0
        {
            tracing::warn!(pool, %member, error = error.to_string(), "a member gives no routees");
        }
        for (number, routee) in answer.unwrap_or_default() {
            let Some(slot @ PoolSlot::Starting) = place.slots.get_mut(&number) else { continue };
            match routee {
                Ok(routee) => {
                    let gone = PoolEvent::Terminated(node.clone(), number);
                    ctx.watch(&routee, |_| gone);
                    (*slot, place.failures) = (PoolSlot::Live(routee), 0);
                }
                Err(why) => {
                    if place.failures == 0 && !has_failed && place.capacity > 0 {
                        tracing::warn!(pool, %member, why, "a routee could not be started");
                    }
                    place.slots.remove(&number);
                    has_failed = true;
                }
            }
        }
        place.needs_deploy |= place.starting() > 0;
        if has_failed {
            self.back_off(node, ctx);
        }
    }

    fn back_off(&mut self, node: NodeId, ctx: &mut Context<Self>) {
        let Some(place) = self.nodes.get_mut(&node) else { return };
        (place.is_backing_off, place.needs_deploy) = (true, true);
        ctx.after(
            PoolTimer::Backoff(node.clone()),
            BACKOFF * (1 << place.failures.min(4)),
            PoolEvent::BackoffOver(node),
        );
        place.failures = place.failures.saturating_add(1);
    }

    fn forget(&mut self, node: NodeId, number: u64, ctx: &mut Context<Self>) {
        let Some(place) = self.nodes.get_mut(&node) else { return };
        place.needs_deploy = true;
        if let Some(PoolSlot::Live(_)) = place.slots.remove(&number) {
            self.back_off(node, ctx);
        }
    }

    /// Brings the slots in line with the allotment, and returns the routees that are to stop.
    fn rearrange(&mut self) -> Vec<ActorRef<M>> {
        let shares: Vec<_> = self.nodes.values().map(NodeRoutees::allocation).collect();
        let is_sticky = self.publisher.config().strategy == Strategy::ConsistentHashing;
        let quotas = allocate(self.size, &shares, is_sticky);
        let mut surpluses = Vec::new();
        for ((place, share), quota) in self.nodes.values_mut().zip(shares).zip(quotas) {
            for _ in share.has..quota {
                self.last_slot += 1;
                place.slots.insert(self.last_slot, PoolSlot::Starting);
                place.needs_deploy = true;
            }
            let surplus = share.has.saturating_sub(quota);
            surpluses.push(surplus - place.cancel(surplus));
        }
        let reachable = || self.nodes.values().filter(|place| place.answers);
        let live: usize = self.nodes.values().map(|place| place.live().count()).sum();
        let is_settled = reachable().all(|place| place.starting() == 0);
        let has_other_target =
            reachable().any(|place| place.capacity > 0 && place.live().next().is_some());
        let mut retired = Vec::new();
        for (place, surplus) in self.nodes.values_mut().zip(surpluses) {
            // Until its successor has started, a routee stays, unless that holds up a leaving node.
            let replaced = live.saturating_sub(self.size + retired.len());
            let may_go = is_settled || (place.capacity == 0 && has_other_target);
            retired.extend(place.retire(if may_go { surplus } else { surplus.min(replaced) }));
        }
        retired
    }

    fn reconcile(&mut self, ctx: &mut Context<Self>) {
        let retired = self.rearrange();
        let reachable = self.nodes.values().filter(|place| place.answers);
        self.publisher.publish(
            reachable.flat_map(NodeRoutees::live).map(|(_, routee)| routee.clone()).collect(),
        );
        retired.iter().for_each(|routee| drop(routee.stop()));

        let owner = self.owner.get_or_insert_with(|| ctx.myself().map(|()| PoolEvent::Reconcile));
        let is_due =
            |place: &NodeRoutees<M>| place.needs_deploy && place.answers && !place.is_backing_off;
        for (node, place) in
            self.nodes.iter_mut().filter(|(_, it)| is_due(it) && it.pending_request.is_none())
        {
            self.last_request += 1;
            (place.needs_deploy, place.pending_request) = (false, Some(self.last_request));
            let (node, request, host) = (node.clone(), self.last_request, place.deployer.clone());
            let (owner, router) = (owner.clone(), ctx.path().to_owned());
            let slots = place.slots.keys().copied().collect();
            ctx.pipe(async move {
                let answer =
                    host.ask(|reply| DeployRoutees { owner, router, slots, reply }, DEPLOY_TIMEOUT);
                PoolEvent::Answer(node, request, answer.await)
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
            // The resizer judges by the routees in the list, so it waits for those on their way.
            PoolEvent::Command(RouterCommand::Review) => {
                let size = self.publisher.reviewed_size();
                let is_complete = self.nodes.values().all(|it| it.answers && it.starting() == 0);
                self.size = size.filter(|_| is_complete).unwrap_or(self.size);
            }
            PoolEvent::Members((version, members)) => {
                self.follow(&members, ctx);
                self.cluster.pipe_members(version, ctx, PoolEvent::Members);
            }
            PoolEvent::Answer(node, request, answer) => self.answered(node, request, answer, ctx),
            PoolEvent::Terminated(node, number) => self.forget(node, number, ctx),
            PoolEvent::BackoffOver(node) => {
                self.nodes.get_mut(&node).into_iter().for_each(|it| it.is_backing_off = false)
            }
            PoolEvent::Reconcile => {
                self.publisher.begin_update();
                self.reconcile(ctx);
                return Ok(());
            }
        }
        if self.publisher.schedule_update() {
            // It is refused only while this actor stops.
            let _ = ctx.myself().tell(PoolEvent::Reconcile);
        }
        Ok(())
    }

    /// The hosts stop whatever this misses, when they see that this actor has ended.
    async fn stopped(&mut self, reason: &StopReason) {
        self.publisher.publish(Vec::new());
        let end = if *reason == StopReason::Killed { ActorRef::kill } else { ActorRef::stop };
        let reachable = self.nodes.values().filter(|place| place.answers);
        for stopping in reachable.flat_map(NodeRoutees::running).map(end).collect::<Vec<_>>() {
            stopping.await;
        }
    }
}
