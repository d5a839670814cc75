//! A running router: a rule, and the current routees.

use std::any::{Any, type_name};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::Notify;

use super::rule::List;
use super::{Pick, Plan, Resizer, Routees, Rule, Strategy};
use crate::dead_letters::DeadLetters;
use crate::error::{ErrorKind, Fault};
use crate::reference::{
    ActorId, ActorRef, Control, Envelope, Family, Named, Recipient, ReplyTo, Sending, Sent,
};

pub(super) type HashKey<M> = Arc<dyn Fn(&M, &mut Vec<u8>) + Send + Sync>;

/// Held while a router that has routers for routees checks and replaces its list, so that two
/// cannot adopt each other at once. It guards no data, and is not a system's because a cycle may
/// span systems.
static NESTING: Mutex<()> = Mutex::new(());

/// What some strategies need to do with a message, and config cannot supply.
pub struct Abilities<M> {
    pub(crate) clone: Option<fn(&M) -> M>,
    pub(crate) hash_key: Option<HashKey<M>>,
}

impl<M> Default for Abilities<M> {
    fn default() -> Self {
        Self { clone: None, hash_key: None }
    }
}

impl<M> Clone for Abilities<M> {
    fn clone(&self) -> Self {
        Self { clone: self.clone, hash_key: self.hash_key.clone() }
    }
}

/// What a router asks of its keeper, the actor that owns its routees.
pub enum Command<M> {
    /// Make a change, and answer with the new size or the reason why not.
    Change(Change<M>, ReplyTo<Result<usize, String>>),
    /// Consult [`Table::reviewed_size`].
    Review,
}

/// A change to a router's routees.
pub enum Change<M> {
    /// Have this many.
    Resize(usize),
    /// Route to this one too.
    Add(ActorRef<M>),
    /// Route to this one no more.
    Remove(ActorRef<M>),
}

/// A router. It picks on the sender's thread; its keeper only replaces the list.
pub struct Table<M> {
    /// The keeper's.
    family: Arc<Family>,
    pub(super) list: ArcSwap<List<M>>,
    pub(super) changed: Notify,
    pub(super) keeper: ActorRef<Command<M>>,
    plan: Plan,
    rule: Box<dyn Rule>,
    clone: Option<fn(&M) -> M>,
    dead_letters: Arc<DeadLetters>,
    routed: AtomicU64,
    review_requested: AtomicBool,
}

impl<M: Send + 'static> Table<M> {
    pub(crate) fn new(
        plan: Plan,
        rule: Box<dyn Rule>,
        abilities: &Abilities<M>,
        (keeper, family): (ActorRef<Command<M>>, Arc<Family>),
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self {
            list: ArcSwap::from_pointee(List::new(Vec::new(), plan.ring_points)),
            changed: Notify::new(),
            keeper,
            family,
            plan,
            rule,
            clone: abilities.clone,
            dead_letters,
            routed: AtomicU64::new(0),
            review_requested: AtomicBool::new(false),
        }
    }

    /// What this router is.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Replaces the routees, leaving out any from which a message could come back here.
    pub fn set(&self, mut routees: Vec<ActorRef<M>>) {
        let is_router = |it: &ActorRef<M>| it.0.passes_through(it.0.control().id());
        let nesting = routees.iter().any(is_router).then(|| NESTING.lock());
        if nesting.is_some() {
            routees.retain(|routee| !routee.0.passes_through(self.control().id()));
        }
        if self.list.load().refs != routees {
            routees.iter().for_each(|routee| routee.0.control().follow_load());
            self.list.store(Arc::new(List::new(routees, self.plan.ring_points)));
            self.changed.notify_waiters();
        }
    }

    /// How often the keeper should review the size by itself, if there is a resizer.
    pub fn review_period(&self) -> Option<Duration> {
        self.plan.resizer.as_ref().map(|_| Resizer::IDLE_REVIEW)
    }

    /// The size that the resizer wants now, if there is one.
    pub fn reviewed_size(&self) -> Option<usize> {
        self.review_requested.store(false, Relaxed);
        let resizer = self.plan.resizer.as_ref()?;
        Some(resizer.size_for(self.list.load().refs.iter().map(ActorRef::depth)))
    }

    fn count_message(&self) {
        if let Some(resizer) = &self.plan.resizer
            && (self.routed.fetch_add(1, Relaxed) + 1).is_multiple_of(resizer.messages_per_resize)
            && !self.review_requested.swap(true, Relaxed)
        {
            // A keeper that has stopped has no pool to resize.
            let _ = self.keeper.tell(Command::Review);
        }
    }

    /// Why no routee at all can be picked from `list`.
    pub(super) fn obstacle(&self, list: &List<M>) -> Option<Fault> {
        if !self.keeper.0.control().is_open() {
            return Some(Fault::before_delivery(ErrorKind::Stopped));
        }
        list.refs.is_empty().then(|| Fault::before_delivery(ErrorKind::NoRoutees))
    }

    fn pick<'a>(&self, list: &'a List<M>, message: &M) -> Result<Picked<'a, M>, Fault> {
        let unroutable = |why| Fault::before_delivery(ErrorKind::Unroutable).because(why);
        self.obstacle(list).map_or(Ok(()), Err)?;
        match self.rule.pick(&Routees(list), message) {
            Pick::One(index) => list.refs.get(index).map(Picked::One).ok_or("no such routee"),
            Pick::All => self.clone.map(Picked::All).ok_or("picking all needs cloneable()"),
            Pick::None => Err("the rule picked nobody"),
        }
        .map_err(unroutable)
    }

    /// Offers `envelope` through `hand_over` until a routee that still exists is found.
    fn route(
        &self,
        mut envelope: Envelope<M>,
        mut hand_over: impl FnMut(&List<M>, Picked<'_, M>, Envelope<M>) -> Sent<M>,
    ) -> Sent<M> {
        self.count_message();
        let mut attempts = 0;
        loop {
            let list = self.list.load();
            let refusal = match self.pick(&list, &envelope.message) {
                Ok(picked) => match hand_over(&list, picked, envelope) {
                    Ok(()) => return Ok(()),
                    Err(refusal) => refusal,
                },
                Err(fault) => return Err(envelope.refuse(fault)),
            };
            // Enough for a random rule to find the last routee alive, nearly always.
            attempts += 1;
            if attempts > 8 * list.refs.len().min(64) {
                return Err(refusal);
            }
            envelope = refusal.reroute()?;
        }
    }

    /// Tells a copy to each routee.
    pub(super) fn tell_all(
        &self,
        list: &List<M>,
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> Sent<M> {
        let copies = copies(&list.refs, envelope, clone);
        self.sum_up(copies.map(|(routee, copy)| (routee, routee.0.tell(copy))))
    }

    /// If any routee took its copy, the message was accepted and the other copies are dead letters.
    fn sum_up<'a>(&self, outcomes: impl Iterator<Item = (&'a ActorRef<M>, Sent<M>)>) -> Sent<M> {
        let (mut accepted, mut refusals) = (false, Vec::new());
        for (routee, sent) in outcomes {
            accepted |= sent.map_err(|refusal| refusals.push((routee, refusal))).is_ok();
        }
        let returned = if accepted { None } else { refusals.pop() };
        for (routee, refusal) in refusals {
            let fault = refusal.discard();
            if accepted {
                self.dead_letters.record(routee.0.control().path(), type_name::<M>(), &fault);
            }
        }
        returned.map_or(Ok(()), |(_, refusal)| Err(refusal))
    }

    async fn send_to_all(
        &self,
        routees: Vec<ActorRef<M>>,
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> Sent<M> {
        let sends = copies(&routees, envelope, clone).map(|(to, copy)| to.0.send(copy).finish());
        let sends: Vec<_> = sends.collect();
        self.sum_up(routees.iter().zip(join_all(sends).await))
    }

    async fn send_to_one(&self, routee: ActorRef<M>, envelope: Envelope<M>) -> Sent<M> {
        let Err(refusal) = routee.0.send(envelope).finish().await else { return Ok(()) };
        let envelope = refusal.reroute()?;
        // A routee that can be told first is waited for only while it is full, which a stopped
        // one is not. So this does not go round for ever.
        if routee.0.may_tell_first() {
            self.send(envelope).finish().await
        } else {
            self.tell(envelope)
        }
    }
}

enum Picked<'a, M> {
    One(&'a ActorRef<M>),
    All(fn(&M) -> M),
}

/// Pairs each routee with a copy of `envelope`, and the last with the original.
fn copies<M>(
    routees: &[ActorRef<M>],
    envelope: Envelope<M>,
    clone: fn(&M) -> M,
) -> impl Iterator<Item = (&ActorRef<M>, Envelope<M>)> {
    let mut original = Some(envelope);
    routees.iter().enumerate().filter_map(move |(index, routee)| {
        let copy = match original.as_ref().filter(|_| index + 1 < routees.len()) {
            Some(it) => {
                Envelope { message: clone(&it.message), ask: it.ask, trail: it.trail.clone() }
            }
            None => original.take()?,
        };
        Some((routee, copy))
    })
}

impl<M: Send + 'static> Recipient<M> for Table<M> {
    fn tell(&self, envelope: Envelope<M>) -> Sent<M> {
        self.route(envelope, |list, picked, envelope| match picked {
            Picked::One(routee) => routee.0.tell(envelope),
            Picked::All(clone) => self.tell_all(list, envelope, clone),
        })
    }

    fn send(&self, envelope: Envelope<M>) -> Sending<'_, M> {
        let mut waiting: Option<BoxFuture<'_, Sent<M>>> = None;
        let sent = self.route(envelope, |list, picked, envelope| {
            waiting = Some(match picked {
                Picked::One(routee) if routee.0.may_tell_first() => match routee.0.tell(envelope) {
                    Ok(()) => return Ok(()),
                    Err(refusal) => Box::pin(self.send_to_one(routee.clone(), refusal.retry()?)),
                },
                Picked::One(routee) => Box::pin(self.send_to_one(routee.clone(), envelope)),
                Picked::All(clone) => {
                    Box::pin(self.send_to_all(list.refs.clone(), envelope, clone))
                }
            });
            Ok(())
        });
        waiting.map_or(Sending::Done(sent), Sending::Waiting)
    }

    fn may_tell_first(&self) -> bool {
        false
    }

    fn control(&self) -> &dyn Control {
        self.keeper.0.control()
    }

    fn load(&self) -> usize {
        let mut queues = Vec::new();
        let load_of = |routee: &ActorRef<M>| match routee.0.control().share() {
            Some(share) if queues.contains(&share.queue) => share.running,
            Some(share) => {
                queues.push(share.queue);
                share.running + share.queued
            }
            None => routee.depth(),
        };
        2 * self.list.load().refs.iter().map(load_of).sum::<usize>()
    }

    fn passes_through(&self, router: ActorId) -> bool {
        let routees = self.list.load();
        self.control().id() == router || routees.refs.iter().any(|it| it.0.passes_through(router))
    }

    fn ask_limit(&self) -> Option<Duration> {
        match self.plan.strategy {
            Strategy::ScatterGather(within) => Some(within),
            _ => None,
        }
    }
}

impl<M: Send + 'static> Named for Table<M> {
    fn as_control(&self) -> &dyn Control {
        self.control()
    }

    fn family(&self) -> Option<Arc<Family>> {
        Some(self.family.clone())
    }

    fn put_ref(self: Arc<Self>, place: &mut dyn Any) {
        if let Some(place) = place.downcast_mut::<Option<ActorRef<M>>>() {
            *place = Some(ActorRef(self));
        }
    }
}
