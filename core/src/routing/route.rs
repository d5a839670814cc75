//! Routing one message: picking a routee, and picking again if that routee is gone.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::rule::RouteeList;
use super::{Pick, Routees, RouterState, Strategy};
use crate::error::{DeliveryError, ErrorKind};
use crate::reference::{
    ActorHandle, ActorId, ActorRef, Envelope, LoadWatcher, LocalActor, Recipient, SendProgress,
    SendResult,
};

/// A rule's [`Pick`], after it has been checked against the list of routees.
enum PickedRoutees<'a, M> {
    One(&'a ActorRef<M>),
    /// Every routee gets a copy, which this function makes.
    All(fn(&M) -> M),
}

impl<M: Send + 'static> RouterState<M> {
    /// Returns an error if no message can be routed: the router has stopped, or `list` is empty.
    pub(super) fn check_routable(&self, list: &RouteeList<M>) -> Result<(), DeliveryError> {
        if !self.router_actor.0.actor_handle().is_open() {
            return Err(DeliveryError::before_delivery(ErrorKind::Stopped));
        }
        if list.refs.is_empty() {
            return Err(self.no_routees());
        }
        Ok(())
    }

    #[cold]
    fn no_routees(&self) -> DeliveryError {
        let error = DeliveryError::before_delivery(ErrorKind::NoRoutees);
        match &*self.shortfall.lock() {
            Some(why) => error.because(why),
            None => error,
        }
    }

    /// Asks the rule which routees of `list` get `message`.
    #[inline(always)]
    fn pick<'a>(
        &self,
        list: &'a RouteeList<M>,
        message: &M,
    ) -> Result<PickedRoutees<'a, M>, DeliveryError> {
        self.check_routable(list)?;
        let picked = match self.rule.pick(&Routees(list), message) {
            Pick::One(index) => {
                list.refs.get(index).map(PickedRoutees::One).ok_or("no such routee")
            }
            Pick::All => self.clone.map(PickedRoutees::All).ok_or("picking all needs cloneable()"),
            Pick::None => Err("the rule picked nobody"),
        };
        picked.map_err(|why| DeliveryError::before_delivery(ErrorKind::Unroutable).because(why))
    }

    /// Picks routees and calls `deliver` with them. If they turn out to be stopped or unreachable,
    /// it picks again, a limited number of times.
    #[inline(always)]
    fn route(
        &self,
        mut envelope: Envelope<M>,
        mut deliver: impl FnMut(&RouteeList<M>, PickedRoutees<'_, M>, Envelope<M>) -> SendResult<M>,
    ) -> SendResult<M> {
        self.count_message();
        let mut attempts = 0;
        loop {
            let list = self.list.load();
            let picked = match self.pick(&list, &envelope.message) {
                Ok(picked) => picked,
                Err(error) => return Err(envelope.reject(error)),
            };
            let has_tried_all = matches!(picked, PickedRoutees::All(_));
            let Err(rejected) = deliver(&list, picked, envelope) else { return Ok(()) };
            attempts += 1;
            // A broadcast is worth repeating only if the list has been replaced since.
            let has_none_left = has_tried_all && Arc::ptr_eq(&list, &self.list.load());
            // With this many attempts, a random rule nearly always finds the last live routee.
            if has_none_left || attempts > 8 * list.refs.len().min(64) {
                return Err(rejected);
            }
            envelope = rejected.reroute()?;
        }
    }

    /// Waits for room at `routee`. If the routee is gone, the message is routed again.
    async fn send_to_one(&self, routee: ActorRef<M>, envelope: Envelope<M>) -> SendResult<M> {
        let Err(rejected) = routee.0.send(envelope).finish().await else { return Ok(()) };
        let envelope = rejected.reroute()?;
        // This recursion ends. If a routee may be told first, `send` comes here only when that
        // routee is full, and a stopped routee is never full. For any other routee `send` always
        // comes here, so the second attempt is a `tell`.
        if routee.0.may_tell_first() {
            self.send(envelope).finish().await
        } else {
            self.tell(envelope)
        }
    }
}

impl<M: Send + 'static> Recipient<M> for RouterState<M> {
    #[inline]
    fn tell(&self, envelope: Envelope<M>) -> SendResult<M> {
        self.route(envelope, |list, picked, envelope| match picked {
            PickedRoutees::One(routee) => routee.tell_envelope(envelope),
            PickedRoutees::All(clone) => self.tell_all(&list.refs, envelope, clone),
        })
    }

    #[inline]
    fn send(&self, envelope: Envelope<M>) -> SendProgress<'_, M> {
        let mut waiting: Option<BoxFuture<'_, SendResult<M>>> = None;
        let sent = self.route(envelope, |list, picked, envelope| {
            waiting = Some(match picked {
                PickedRoutees::One(routee) if routee.0.may_tell_first() => {
                    // Trying `tell` first saves the allocation of a future when there is room.
                    let Err(rejected) = routee.tell_envelope(envelope) else { return Ok(()) };
                    Box::pin(self.send_to_one(routee.clone(), rejected.retry()?))
                }
                PickedRoutees::One(routee) => Box::pin(self.send_to_one(routee.clone(), envelope)),
                PickedRoutees::All(clone) => match self.send_to_all(&list.refs, envelope, clone) {
                    SendProgress::Done(sent) => return sent,
                    SendProgress::Waiting(waiting) => waiting,
                },
            });
            Ok(())
        });
        match waiting {
            Some(waiting) => SendProgress::Waiting(waiting),
            None => SendProgress::Done(sent),
        }
    }

    fn may_tell_first(&self) -> bool {
        false
    }

    fn actor_handle(&self) -> &dyn ActorHandle {
        self.router_actor.0.actor_handle()
    }

    fn load(&self) -> usize {
        // A mailbox that several routees share is counted only once.
        let mut counted_queues = Vec::new();
        let mut depth = 0;
        for routee in &self.list.load().refs {
            let local_actor = routee.0.actor_handle().as_local();
            depth += match local_actor.and_then(LocalActor::shared_mailbox_load) {
                Some(shared) if counted_queues.contains(&shared.queue) => shared.running,
                Some(shared) => {
                    counted_queues.push(shared.queue);
                    shared.running + shared.queued
                }
                None => routee.depth(),
            };
        }
        2 * depth
    }

    fn watch_load(&self, watcher: &Weak<dyn LoadWatcher>) -> bool {
        self.load_watchers.lock().add(watcher);
        self.list.load().refs.iter().all(|routee| routee.0.watch_load(watcher))
    }

    fn passes_through(&self, router: ActorId) -> bool {
        let routees = self.list.load();
        self.actor_handle().id() == router
            || routees.refs.iter().any(|routee| routee.0.passes_through(router))
    }

    fn ask_limit(&self) -> Option<Duration> {
        match self.router_config().strategy {
            Strategy::ScatterGather(within) => Some(within),
            _ => None,
        }
    }
}
