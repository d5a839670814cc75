//! The methods of a ref that are for routers.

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

    /// The strategy, if this is a router. A ref that is mapped, or that came from another node,
    /// does not count as one, here and in the methods below.
    pub fn strategy(&self) -> Option<Strategy> {
        Some(self.router_state().ok()?.router_config().strategy.clone())
    }

    /// The routees that can be picked now. Empty if this is no router.
    pub fn routees(&self) -> Vec<ActorRef<M>> {
        self.router_state().map(|table| table.list.load().refs.clone()).unwrap_or_default()
    }

    /// Tells `message` to every routee, whatever the strategy. To any other ref it is a `tell`.
    ///
    /// # Errors
    /// If no routee accepts it. Otherwise the copies that are refused are dead letters.
    pub fn broadcast(&self, message: M) -> Result<(), SendError<M>>
    where
        M: Clone,
    {
        let Ok(table) = self.router_state() else { return self.tell(message) };
        let (list, envelope) = (table.list.load_full(), Envelope::new(message));
        let sent = match table.check_routable(&list) {
            Some(error) => Err(envelope.reject(error)),
            None => table.tell_all(&list, envelope, M::clone),
        };
        sent.map_err(|rejected| SendError::new(self, *rejected))
    }

    /// Waits until the router has at least `count` routees, and they have started.
    ///
    /// # Errors
    /// At the timeout, or if this is no router or it stops.
    ///
    /// # Cancel safety
    /// Dropping the future only ends the wait.
    pub async fn routees_ready(&self, count: usize, timeout: Duration) -> Result<(), AskError> {
        let ready = self.await_routees(count, timeout).await;
        ready.map_err(|error| error.in_attempt_to(format_args!("get the routees of {self} ready")))
    }

    async fn await_routees(&self, count: usize, timeout: Duration) -> Result<(), AskError> {
        let table = self.router_state()?;
        let ready = pin!(async {
            let enough = || Some(table.list.load_full()).filter(|list| list.refs.len() >= count);
            for routee in &wait_for(&table.changed, enough).await.refs {
                routee.0.actor_handle().started().await;
            }
        });
        let kind = match tokio::time::timeout(timeout, select(ready, pin!(self.terminated()))).await
        {
            Ok(Either::Left(_)) => return Ok(()),
            Ok(Either::Right(_)) => ErrorKind::Stopped,
            Err(_) => ErrorKind::Timeout,
        };
        let detail = format!("it has {} of {count} routees", table.list.load().refs.len());
        Err(DeliveryError::before_delivery(kind).because(detail).asking(self))
    }

    /// Gives a pool `size` routees, and returns the size that it settled on: at least 1, and within
    /// its resizer's bounds. Routees that leave finish their mailboxes first. A cluster pool
    /// reaches its size a moment later, as far as its members have room.
    ///
    /// # Errors
    /// If this is no pool, or it has stopped.
    ///
    /// # Cancel safety
    /// Once the request is sent, dropping the future does not undo the change.
    pub async fn resize(&self, size: usize) -> Result<usize, AskError> {
        let resized = self.change(RouteeChange::Resize(size)).await;
        resized.map_err(|error| error.in_attempt_to(format_args!("resize {self}")))
    }

    /// Adds an actor to a local router until that actor stops, and returns the new size.
    ///
    /// # Errors
    /// If this is no local router, if it has stopped, or if `routee` routes back to it.
    ///
    /// # Cancel safety
    /// Once the request is sent, dropping the future does not undo the change.
    pub async fn add_routee(&self, routee: ActorRef<M>) -> Result<usize, AskError> {
        let mut added = self.change(RouteeChange::Add(routee.clone())).await;
        // It adopted this router at the same moment and came first, so the table left it out.
        if added.is_ok() && routee.0.passes_through(self.0.actor_handle().id()) {
            let removed = self.change(RouteeChange::Remove(routee.clone())).await;
            added = removed.and(Err(self.unroutable(format!("{routee} leads back to it"))));
        }
        added.map_err(|error| error.in_attempt_to(format_args!("add {routee} to {self}")))
    }

    /// Takes a routee out of a local router, and returns the new size. It is stopped if the
    /// router created it.
    ///
    /// # Errors
    /// If this is no local router, or it has stopped.
    ///
    /// # Cancel safety
    /// Once the request is sent, dropping the future does not undo the change.
    pub async fn remove_routee(&self, routee: &ActorRef<M>) -> Result<usize, AskError> {
        let removed = self.change(RouteeChange::Remove(routee.clone())).await;
        removed.map_err(|error| error.in_attempt_to(format_args!("remove {routee} from {self}")))
    }

    async fn change(&self, change: RouteeChange<M>) -> Result<usize, AskError> {
        let command = |reply| RouterCommand::Change(change, reply);
        let answer = self.router_state()?.router_actor.ask(command, Duration::MAX).await?;
        answer.map_err(|why| self.unroutable(why))
    }

    fn unroutable(&self, why: impl Display) -> AskError {
        DeliveryError::before_delivery(ErrorKind::Unroutable).because(why).asking(self)
    }
}
