//! A running router: a rule, and the current routees.

use std::any::{Any, type_name};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::{BoxFuture, join_all};
use tokio::sync::Notify;

use super::rule::RouteeList;
use super::{Pick, Resizer, Routees, RouterConfig, Rule, Strategy};
use crate::actor_registry::{AnyActor, Children};
use crate::dead_letters::DeadLetters;
use crate::error::{DeliveryError, ErrorKind};
use crate::reference::{
    ActorHandle, ActorId, ActorRef, Envelope, LocalActor, Recipient, ReplyTo, SendProgress,
    SendResult,
};

pub(super) type HashKeyFn<M> = Arc<dyn Fn(&M, &mut Vec<u8>) + Send + Sync>;

/// Held while a router that has routers for routees checks and replaces its list, so that two
/// cannot adopt each other at once. It guards no data, and is not a system's because a cycle may
/// span systems.
static NESTING: Mutex<()> = Mutex::new(());

/// What some strategies need to do with a message, and config cannot supply.
pub struct MessageOps<M> {
    pub(crate) clone: Option<fn(&M) -> M>,
    pub(crate) hash_key: Option<HashKeyFn<M>>,
}

impl<M> Default for MessageOps<M> {
    fn default() -> Self {
        Self { clone: None, hash_key: None }
    }
}

impl<M> Clone for MessageOps<M> {
    fn clone(&self) -> Self {
        Self { clone: self.clone, hash_key: self.hash_key.clone() }
    }
}

/// What a router asks of its keeper, the actor that owns its routees.
pub enum RouterCommand<M> {
    /// Make a change, and answer with the new size or the reason why not.
    Change(RouteeChange<M>, ReplyTo<Result<usize, String>>),
    /// Consult [`RouterState::reviewed_size`].
    Review,
}

/// A change to a router's routees.
pub enum RouteeChange<M> {
    /// Have this many.
    Resize(usize),
    /// Route to this one too.
    Add(ActorRef<M>),
    /// Route to this one no more.
    Remove(ActorRef<M>),
}

/// A router. It picks on the sender's thread; its keeper only replaces the list.
pub(crate) struct RouterState<M> {
    /// The keeper's.
    children: Arc<Children>,
    pub(super) list: ArcSwap<RouteeList<M>>,
    pub(super) changed: Notify,
    pub(super) router_actor: ActorRef<RouterCommand<M>>,
    router_config: RouterConfig,
    rule: Box<dyn Rule>,
    clone: Option<fn(&M) -> M>,
    dead_letters: Arc<DeadLetters>,
    routed: AtomicU64,
    review_requested: AtomicBool,
}

impl<M: Send + 'static> RouterState<M> {
    pub(crate) fn new(
        router_config: RouterConfig,
        rule: Box<dyn Rule>,
        message_ops: &MessageOps<M>,
        (router_actor, children): (ActorRef<RouterCommand<M>>, Arc<Children>),
        dead_letters: Arc<DeadLetters>,
    ) -> Self {
        Self {
            list: ArcSwap::from_pointee(RouteeList::new(Vec::new(), router_config.ring_points)),
            changed: Notify::new(),
            router_actor,
            children,
            router_config,
            rule,
            clone: message_ops.clone,
            dead_letters,
            routed: AtomicU64::new(0),
            review_requested: AtomicBool::new(false),
        }
    }

    /// What this router is.
    pub(crate) fn router_config(&self) -> &RouterConfig {
        &self.router_config
    }

    /// Replaces the routees, leaving out any from which a message could come back here.
    pub(crate) fn set(&self, mut routees: Vec<ActorRef<M>>) {
        let is_router = |it: &ActorRef<M>| it.0.passes_through(it.0.actor_handle().id());
        let nesting = routees.iter().any(is_router).then(|| NESTING.lock());
        if nesting.is_some() {
            routees.retain(|routee| !routee.0.passes_through(self.actor_handle().id()));
        }
        if self.list.load().refs != routees {
            for routee in &routees {
                if let Some(status) = routee.0.actor_handle().routee_status() {
                    status.subscribe_load();
                }
            }
            self.list.store(Arc::new(RouteeList::new(routees, self.router_config.ring_points)));
            self.changed.notify_waiters();
        }
    }

    /// How often the keeper should review the size by itself, if there is a resizer.
    pub(crate) fn review_period(&self) -> Option<Duration> {
        self.router_config.resizer.as_ref().map(|_| Resizer::IDLE_REVIEW)
    }

    /// The size that the resizer wants now, if there is one.
    pub(crate) fn reviewed_size(&self) -> Option<usize> {
        self.review_requested.store(false, Relaxed);
        let resizer = self.router_config.resizer.as_ref()?;
        Some(resizer.size_for(self.list.load().refs.iter().map(ActorRef::depth)))
    }

    fn count_message(&self) {
        if let Some(resizer) = &self.router_config.resizer
            && (self.routed.fetch_add(1, Relaxed) + 1).is_multiple_of(resizer.messages_per_resize)
            && !self.review_requested.swap(true, Relaxed)
        {
            // A keeper that has stopped has no pool to resize.
            let _ = self.router_actor.tell(RouterCommand::Review);
        }
    }

    /// Why no routee at all can be picked from `list`.
    pub(super) fn check_routable(&self, list: &RouteeList<M>) -> Option<DeliveryError> {
        if !self.router_actor.0.actor_handle().is_open() {
            return Some(DeliveryError::before_delivery(ErrorKind::Stopped));
        }
        list.refs.is_empty().then(|| DeliveryError::before_delivery(ErrorKind::NoRoutees))
    }

    fn pick<'a>(
        &self,
        list: &'a RouteeList<M>,
        message: &M,
    ) -> Result<PickedRoutees<'a, M>, DeliveryError> {
        let unroutable = |why| DeliveryError::before_delivery(ErrorKind::Unroutable).because(why);
        self.check_routable(list).map_or(Ok(()), Err)?;
        match self.rule.pick(&Routees(list), message) {
            Pick::One(index) => {
                list.refs.get(index).map(PickedRoutees::One).ok_or("no such routee")
            }
            Pick::All => self.clone.map(PickedRoutees::All).ok_or("picking all needs cloneable()"),
            Pick::None => Err("the rule picked nobody"),
        }
        .map_err(unroutable)
    }

    /// Offers `envelope` through `hand_over` until a routee that still exists is found.
    fn route(
        &self,
        mut envelope: Envelope<M>,
        mut hand_over: impl FnMut(&RouteeList<M>, PickedRoutees<'_, M>, Envelope<M>) -> SendResult<M>,
    ) -> SendResult<M> {
        self.count_message();
        let mut attempts = 0;
        loop {
            let list = self.list.load();
            let rejected = match self.pick(&list, &envelope.message) {
                Ok(picked) => match hand_over(&list, picked, envelope) {
                    Ok(()) => return Ok(()),
                    Err(rejected) => rejected,
                },
                Err(error) => return Err(envelope.reject(error)),
            };
            // Enough for a random rule to find the last routee alive, nearly always.
            attempts += 1;
            if attempts > 8 * list.refs.len().min(64) {
                return Err(rejected);
            }
            envelope = rejected.reroute()?;
        }
    }

    /// Tells a copy to each routee.
    pub(super) fn tell_all(
        &self,
        list: &RouteeList<M>,
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> SendResult<M> {
        let copies = copies(&list.refs, envelope, clone);
        self.combine_results(copies.map(|(routee, copy)| (routee, routee.0.tell(copy))))
    }

    /// If any routee took its copy, the message was accepted and the other copies are dead letters.
    fn combine_results<'a>(
        &self,
        outcomes: impl Iterator<Item = (&'a ActorRef<M>, SendResult<M>)>,
    ) -> SendResult<M> {
        let (mut accepted, mut rejections) = (false, Vec::new());
        for (routee, sent) in outcomes {
            accepted |= sent.map_err(|rejected| rejections.push((routee, rejected))).is_ok();
        }
        let returned = if accepted { None } else { rejections.pop() };
        for (routee, rejected) in rejections {
            let error = rejected.discard();
            if accepted {
                self.dead_letters.record(routee.0.actor_handle().path(), type_name::<M>(), &error);
            }
        }
        returned.map_or(Ok(()), |(_, rejected)| Err(rejected))
    }

    async fn send_to_all(
        &self,
        routees: Vec<ActorRef<M>>,
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> SendResult<M> {
        let sends = copies(&routees, envelope, clone).map(|(to, copy)| to.0.send(copy).finish());
        let sends: Vec<_> = sends.collect();
        self.combine_results(routees.iter().zip(join_all(sends).await))
    }

    async fn send_to_one(&self, routee: ActorRef<M>, envelope: Envelope<M>) -> SendResult<M> {
        let Err(rejected) = routee.0.send(envelope).finish().await else { return Ok(()) };
        let envelope = rejected.reroute()?;
        // A routee that can be told first is waited for only while it is full, which a stopped
        // one is not. So this does not go round for ever.
        if routee.0.may_tell_first() {
            self.send(envelope).finish().await
        } else {
            self.tell(envelope)
        }
    }
}

enum PickedRoutees<'a, M> {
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
                Envelope { message: clone(&it.message), ask: it.ask, metadata: it.metadata.clone() }
            }
            None => original.take()?,
        };
        Some((routee, copy))
    })
}

impl<M: Send + 'static> Recipient<M> for RouterState<M> {
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M> {
        self.route(envelope, |list, picked, envelope| match picked {
            PickedRoutees::One(routee) => routee.0.tell(envelope),
            PickedRoutees::All(clone) => self.tell_all(list, envelope, clone),
        })
    }

    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        let mut waiting: Option<BoxFuture<'_, SendResult<M>>> = None;
        let sent = self.route(envelope, |list, picked, envelope| {
            waiting = Some(match picked {
                PickedRoutees::One(routee) if routee.0.may_tell_first() => match routee
                    .0
                    .tell(envelope)
                {
                    Ok(()) => return Ok(()),
                    Err(rejected) => Box::pin(self.send_to_one(routee.clone(), rejected.retry()?)),
                },
                PickedRoutees::One(routee) => Box::pin(self.send_to_one(routee.clone(), envelope)),
                PickedRoutees::All(clone) => {
                    Box::pin(self.send_to_all(list.refs.clone(), envelope, clone))
                }
            });
            Ok(())
        });
        waiting.map_or(SendProgress::Done(sent), SendProgress::Waiting)
    }

    fn may_tell_first(&self) -> bool {
        false
    }

    fn actor_handle(&self) -> &dyn ActorHandle {
        self.router_actor.0.actor_handle()
    }

    fn load(&self) -> usize {
        let mut queues = Vec::new();
        let load_of = |routee: &ActorRef<M>| match routee
            .0
            .actor_handle()
            .as_local()
            .and_then(LocalActor::shared_mailbox_load)
        {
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
        self.actor_handle().id() == router
            || routees.refs.iter().any(|it| it.0.passes_through(router))
    }

    fn ask_limit(&self) -> Option<Duration> {
        match self.router_config.strategy {
            Strategy::ScatterGather(within) => Some(within),
            _ => None,
        }
    }
}

impl<M: Send + 'static> AnyActor for RouterState<M> {
    fn local_actor(&self) -> &dyn LocalActor {
        self.actor_handle().as_local().expect("a router actor runs on the node of its router")
    }

    fn children(&self) -> Option<Arc<Children>> {
        Some(self.children.clone())
    }

    fn put_ref(self: Arc<Self>, place: &mut dyn Any) {
        if let Some(place) = place.downcast_mut::<Option<ActorRef<M>>>() {
            *place = Some(ActorRef(self));
        }
    }
}
