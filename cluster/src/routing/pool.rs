//! The actor that keeps a cluster pool's routees started, spread and listed.
//!
//! To move a routee it starts the new one, switches the list, and then stops the old one. That stop
//! travels behind the messages that were sent, and a sender who comes later picks again. So a move
//! loses nothing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::{Change, Command, PlannedRoutees, Table};
use airside_core::{
    Actor, ActorRef, AskError, Context, ErrorKind, Failure, RemoteMessage, StopReason, Strategy,
};
use airside_remote::NodeId;

use super::allotment::allot;
use super::host::{Hosted, Want};
use super::place::{Place, Slot};
use crate::membership::Member;
use crate::site::Site;

/// A host that takes longer is asked again, and goes on with what it has begun.
const HOST_TIMEOUT: Duration = Duration::from_secs(30);
/// The pause before a host is asked again after a failure. It doubles, up to four times.
const REST: Duration = Duration::from_millis(500);

pub(super) enum Event<M> {
    Command(Command<M>),
    Members((u64, Vec<Member>)),
    Answer(NodeId, u64, Result<Hosted<M>, AskError>),
    Gone(NodeId, u64),
    Rested(NodeId),
    Reconcile,
}

#[derive(Hash, PartialEq, Eq)]
enum Timer {
    Review,
    Rest(NodeId),
}

pub(super) struct PoolKeeper<M: RemoteMessage> {
    table: Arc<Table<M>>,
    site: Site,
    kind: String,
    size: usize,
    places: BTreeMap<NodeId, Place<M>>,
    /// This actor, for hosts to watch. It is made once, because each mapped ref is an export.
    owner: Option<ActorRef<()>>,
    last_slot: u64,
    last_request: u64,
    /// A `Reconcile` is on its way, so that many events in a row cost one.
    will_reconcile: bool,
}

impl<M: RemoteMessage> PoolKeeper<M> {
    pub(super) fn new(table: Arc<Table<M>>, site: Site, kind: &str) -> Self {
        let size = match table.plan().routees {
            PlannedRoutees::Pool(size) => table.plan().clamp(size),
            PlannedRoutees::Group(_) => 0,
        };
        let (places, owner, last_slot, last_request, will_reconcile) = Default::default();
        let kind = kind.to_owned();
        Self { table, site, kind, size, places, owner, last_slot, last_request, will_reconcile }
    }

    fn follow(&mut self, members: &[Member], ctx: &mut Context<Self>) {
        let mut gone = std::mem::take(&mut self.places);
        for member in members {
            let offer = member.profile.kinds.iter().find(|offer| offer.name == self.kind);
            let Some(offer) = offer.filter(|offer| self.fits(member, &offer.message)) else {
                continue;
            };
            let is_me = self.site.is_me(member);
            let room = self.table.plan().room_on(member.roles(), is_me);
            let host = || self.site.service(&member.id, offer.host, &format!("/${}", self.kind));
            let place =
                gone.remove(&member.id).or_else(|| (room > 0).then(host)?.ok().map(Place::new));
            let Some(mut place) = place else { continue };
            // A pool keeps the routees on its own node until it stops.
            place.room = if member.profile.is_leaving && !is_me { 0 } else { room };
            place.answers = member.answers;
            self.places.insert(member.id.clone(), place);
        }
        gone.values().flat_map(Place::running).for_each(|routee| ctx.unwatch(routee));
    }

    fn fits(&self, member: &Member, message: &str) -> bool {
        if message != M::NAME {
            let (kind, address) = (&self.kind, member.address());
            let complaint =
                format!("on {address} the kind {kind:?} takes {message:?}, not {:?}", M::NAME);
            self.site.network.complain(complaint);
        }
        message == M::NAME
    }

    fn answered(
        &mut self,
        node: NodeId,
        request: u64,
        answer: Result<Hosted<M>, AskError>,
        ctx: &mut Context<Self>,
    ) {
        let Some(place) = self.places.get_mut(&node).filter(|it| it.asking == Some(request)) else {
            return;
        };
        place.asking = None;
        let (pool, member, mut has_failed) =
            (ctx.path().to_owned(), &node.address, answer.is_err());
        if let Err(error) = &answer
            && error.kind() != ErrorKind::Unreachable
            && place.failures == 0
        {
            tracing::warn!(pool, %member, error = error.to_string(), "a member gives no routees");
        }
        for (number, routee) in answer.unwrap_or_default() {
            let Some(slot @ Slot::Starting) = place.slots.get_mut(&number) else { continue };
            match routee {
                Ok(routee) => {
                    let gone = Event::Gone(node.clone(), number);
                    ctx.watch(&routee, |_| gone);
                    (*slot, place.failures) = (Slot::Live(routee), 0);
                }
                Err(why) => {
                    if place.failures == 0 && !has_failed && place.room > 0 {
                        tracing::warn!(pool, %member, why, "a routee could not be started");
                    }
                    place.slots.remove(&number);
                    has_failed = true;
                }
            }
        }
        place.has_news |= place.starting() > 0;
        if has_failed {
            self.rest(node, ctx);
        }
    }

    fn rest(&mut self, node: NodeId, ctx: &mut Context<Self>) {
        let Some(place) = self.places.get_mut(&node) else { return };
        (place.is_resting, place.has_news) = (true, true);
        ctx.after(
            Timer::Rest(node.clone()),
            REST * (1 << place.failures.min(4)),
            Event::Rested(node),
        );
        place.failures = place.failures.saturating_add(1);
    }

    fn forget(&mut self, node: NodeId, number: u64, ctx: &mut Context<Self>) {
        let Some(place) = self.places.get_mut(&node) else { return };
        place.has_news = true;
        if let Some(Slot::Live(_)) = place.slots.remove(&number) {
            self.rest(node, ctx);
        }
    }

    /// Brings the slots in line with the allotment, and returns the routees that are to stop.
    fn rearrange(&mut self) -> Vec<ActorRef<M>> {
        let shares: Vec<_> = self.places.values().map(Place::share).collect();
        let is_sticky = self.table.plan().strategy == Strategy::ConsistentHashing;
        let quotas = allot(self.size, &shares, is_sticky);
        let mut surpluses = Vec::new();
        for ((place, share), quota) in self.places.values_mut().zip(shares).zip(quotas) {
            for _ in share.has..quota {
                self.last_slot += 1;
                place.slots.insert(self.last_slot, Slot::Starting);
                place.has_news = true;
            }
            let surplus = share.has.saturating_sub(quota);
            surpluses.push(surplus - place.cancel(surplus));
        }
        let reachable = || self.places.values().filter(|place| place.answers);
        let live: usize = self.places.values().map(|place| place.live().count()).sum();
        let is_settled = reachable().all(|place| place.starting() == 0);
        let has_refuge = reachable().any(|place| place.room > 0 && place.live().next().is_some());
        let mut retired = Vec::new();
        for (place, surplus) in self.places.values_mut().zip(surpluses) {
            // Until its successor has started, a routee stays, unless that holds up a leaving node.
            let replaced = live.saturating_sub(self.size + retired.len());
            let may_go = is_settled || (place.room == 0 && has_refuge);
            retired.extend(place.retire(if may_go { surplus } else { surplus.min(replaced) }));
        }
        retired
    }

    fn reconcile(&mut self, ctx: &mut Context<Self>) {
        let retired = self.rearrange();
        let reachable = self.places.values().filter(|place| place.answers);
        self.table.set(reachable.flat_map(Place::live).map(|(_, routee)| routee.clone()).collect());
        retired.iter().for_each(|routee| drop(routee.stop()));

        let owner = self.owner.get_or_insert_with(|| ctx.myself().map(|()| Event::Reconcile));
        let is_due = |place: &Place<M>| place.has_news && place.answers && !place.is_resting;
        for (node, place) in
            self.places.iter_mut().filter(|(_, it)| is_due(it) && it.asking.is_none())
        {
            self.last_request += 1;
            (place.has_news, place.asking) = (false, Some(self.last_request));
            let (node, request, host) = (node.clone(), self.last_request, place.host.clone());
            let (owner, router) = (owner.clone(), ctx.path().to_owned());
            let slots = place.slots.keys().copied().collect();
            ctx.pipe(async move {
                let answer = host.ask(|reply| Want { owner, router, slots, reply }, HOST_TIMEOUT);
                Event::Answer(node, request, answer.await)
            });
        }
    }
}

impl<M: RemoteMessage> Actor for PoolKeeper<M> {
    type Message = Event<M>;

    async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
        if let Some(period) = self.table.review_period() {
            ctx.every(Timer::Review, period, || Event::Command(Command::Review));
        }
        self.site.pipe_members(0, ctx, Event::Members);
        Ok(())
    }

    async fn handle(&mut self, event: Event<M>, ctx: &mut Context<Self>) -> Result<(), Failure> {
        match event {
            Event::Command(Command::Change(Change::Resize(size), reply)) => {
                self.size = self.table.plan().clamp(size);
                reply.send(Ok(self.size));
            }
            Event::Command(Command::Change(_, reply)) => {
                reply.send(Err("a cluster pool chooses its own routees".into()));
            }
            // The resizer judges by the routees in the list, so it waits for those on their way.
            Event::Command(Command::Review) => {
                let size = self.table.reviewed_size();
                let is_complete = self.places.values().all(|it| it.answers && it.starting() == 0);
                self.size = size.filter(|_| is_complete).unwrap_or(self.size);
            }
            Event::Members((version, members)) => {
                self.follow(&members, ctx);
                self.site.pipe_members(version, ctx, Event::Members);
            }
            Event::Answer(node, request, answer) => self.answered(node, request, answer, ctx),
            Event::Gone(node, number) => self.forget(node, number, ctx),
            Event::Rested(node) => {
                self.places.get_mut(&node).into_iter().for_each(|it| it.is_resting = false)
            }
            Event::Reconcile => {
                self.will_reconcile = false;
                self.reconcile(ctx);
                return Ok(());
            }
        }
        if !std::mem::replace(&mut self.will_reconcile, true) {
            // It is refused only while this actor stops.
            let _ = ctx.myself().tell(Event::Reconcile);
        }
        Ok(())
    }

    /// The hosts stop whatever this misses, when they see that this actor has ended.
    async fn stopped(&mut self, reason: &StopReason) {
        self.table.set(Vec::new());
        let end = if *reason == StopReason::Killed { ActorRef::kill } else { ActorRef::stop };
        let reachable = self.places.values().filter(|place| place.answers);
        for stopping in reachable.flat_map(Place::running).map(end).collect::<Vec<_>>() {
            stopping.await;
        }
    }
}
