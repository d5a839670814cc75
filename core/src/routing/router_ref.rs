//! The methods of `ActorRef` that apply to routers.

use std::any::Any;
use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select};

use super::{RouteeChange, RouterCommand, RouterState, Strategy};
use crate::error::{AskError, DeliveryError, ErrorKind};
use crate::observable::wait_for;
use crate::reference::{ActorRef, Envelope, SendError};

impl<M: Send + 'static> ActorRef<M> {
    fn router_state(&self) -> Result<&RouterState<M>, AskError> {
        (&*self.0 as &dyn Any).downcast_ref().ok_or_else(|| self.unroutable("it is not a router"))
    }

    /// Returns the strategy, if this is a router.
    ///
    /// A ref that is mapped, or that came from another node, does not count as a router. The same
    /// holds for the other router methods.
    pub fn strategy(&self) -> Option<Strategy> {
        Some(self.router_state().ok()?.router_config().strategy.clone())
    }

    /// Returns the routees that can be picked now. The list is empty if this is not a router.
    pub fn routees(&self) -> Vec<ActorRef<M>> {
        self.router_state().map(|router| router.list.load().refs.clone()).unwrap_or_default()
    }

    /// Sends `message` to every routee without waiting, whatever the strategy is. If this is not a
    /// router, it does the same as `tell`.
    ///
    /// # Errors
    /// Fails if no routee accepts the message. If some do, the rejected copies become dead letters.
    pub fn broadcast(&self, message: M) -> Result<(), SendError<M>>
    where
        M: Clone,
    {
        let Ok(router) = self.router_state() else { return self.tell(message) };
        let list = router.list.load_full();
        let envelope = Envelope::new(message);
        let sent = match router.check_routable(&list) {
            Ok(()) => router.tell_all(&list.refs, envelope, M::clone),
            Err(error) => Err(envelope.reject(error)),
        };
        sent.map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Waits until the router has at least `count` routees, and they have started.
    ///
    /// # Errors
    /// Fails at the timeout, if this is not a router, or if the router stops.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the wait.
    pub async fn routees_ready(&self, count: usize, timeout: Duration) -> Result<(), AskError> {
        let ready = self.await_routees(count, timeout).await;
        ready.map_err(|error| error.in_attempt_to(format_args!("get the routees of {self} ready")))
    }

    async fn await_routees(&self, count: usize, timeout: Duration) -> Result<(), AskError> {
        let router = self.router_state()?;
        let ready = pin!(async {
            let enough = || Some(router.list.load_full()).filter(|list| list.refs.len() >= count);
            for routee in &wait_for(&router.changed, enough).await.refs {
                routee.0.actor_handle().started().await;
            }
        });
        let kind = match tokio::time::timeout(timeout, select(ready, pin!(self.terminated()))).await
        {
            Ok(Either::Left(_)) => return Ok(()),
            Ok(Either::Right(_)) => ErrorKind::Stopped,
            Err(_) => ErrorKind::Timeout,
        };
        let mut detail = format!("it has {} of {count} routees", router.list.load().refs.len());
        if let Some(why) = &*router.shortfall.lock() {
            detail = format!("{detail}: {why}");
        }
        Err(DeliveryError::before_delivery(kind).because(detail).asking(self))
    }

    /// Resizes a pool to `size` routees, and returns the size that was actually set. That size is
    /// at least 1, and within the bounds of the pool's resizer.
    ///
    /// Routees that are removed handle their mailboxes before they stop. A cluster pool reaches its
    /// size a moment later, as far as the members have room.
    ///
    /// # Errors
    /// Fails if this is not a pool, or if the pool has stopped.
    ///
    /// # Cancel safety
    /// Once the request is sent, dropping the future does not undo the change.
    pub async fn resize(&self, size: usize) -> Result<usize, AskError> {
        let resized = self.request_change(RouteeChange::Resize(size)).await;
        resized.map_err(|error| error.in_attempt_to(format_args!("resize {self}")))
    }

    /// Adds an actor to a local router until that actor stops, and returns the new size.
    ///
    /// # Errors
    /// Fails if this is not a local router, if the router has stopped, or if `routee` routes
    /// messages back to this router.
    ///
    /// # Cancel safety
    /// Once the request is sent, dropping the future does not undo the change.
    pub async fn add_routee(&self, routee: ActorRef<M>) -> Result<usize, AskError> {
        let mut added = self.request_change(RouteeChange::Add(routee.clone())).await;
        // `routee` may have added this router at the same time and won the race. In that case
        // `set_routees` has left `routee` out, and the router actor must forget it too.
        if added.is_ok() && routee.0.passes_through(self.0.actor_handle().id()) {
            let removed = self.request_change(RouteeChange::Remove(routee.clone())).await;
            added = removed.and(Err(self.unroutable(format!("{routee} leads back to it"))));
        }
        added.map_err(|error| error.in_attempt_to(format_args!("add {routee} to {self}")))
    }

    /// Removes a routee from a local router, and returns the new size. The routee is stopped if the
    /// router created it.
    ///
    /// # Errors
    /// Fails if this is not a local router, or if the router has stopped.
    ///
    /// # Cancel safety
    /// Once the request is sent, dropping the future does not undo the change.
    pub async fn remove_routee(&self, routee: &ActorRef<M>) -> Result<usize, AskError> {
        let removed = self.request_change(RouteeChange::Remove(routee.clone())).await;
        removed.map_err(|error| error.in_attempt_to(format_args!("remove {routee} from {self}")))
    }

    async fn request_change(&self, change: RouteeChange<M>) -> Result<usize, AskError> {
        let command = |reply| RouterCommand::Change(change, reply);
        let answer = self.router_state()?.router_actor.ask(command, Duration::MAX).await?;
        answer.map_err(|why| self.unroutable(why))
    }

    fn unroutable(&self, why: impl Display) -> AskError {
        DeliveryError::before_delivery(ErrorKind::Unroutable).because(why).asking(self)
    }
}
