//! The trait that users implement, and what a running actor can do.

use std::fmt;
use std::future::poll_fn;
use std::hash::Hash;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;

use super::inbox::Inbox;
use super::self_events::TimerMessage;
use super::{Props, Spawner};
use crate::actor_registry::{AnyActor, Children};
use crate::error::{Failure, SpawnError};
use crate::mailbox::MailboxSettings;
use crate::reference::{
    ActorHandle, ActorRef, Lifecycle, StopMode, StopReason, Terminated, current_actor,
};
use crate::routing::Group;
use crate::sync::Lock;
use crate::time::deadline_after;

/// State that handles one message at a time, `await`s included.
///
/// Implement the methods as `async fn`. An `Err` or a panic is dealt with by the actor's
/// [`Supervision`](crate::Supervision), which by default restarts it.
pub trait Actor: Sized + Send + 'static {
    /// What it can be sent.
    type Message: Send + 'static;

    /// Handles one message.
    fn handle(
        &mut self,
        message: Self::Message,
        ctx: &mut Context<Self>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Runs before each instance's first message.
    fn started(
        &mut self,
        ctx: &mut Context<Self>,
    ) -> impl Future<Output = Result<(), Failure>> + Send {
        let _ = ctx;
        async { Ok(()) }
    }

    /// Runs when an instance ends, before a restart too, once its children have stopped.
    fn stopped(&mut self, reason: &StopReason) -> impl Future<Output = ()> + Send {
        let _ = reason;
        async {}
    }
}

/// What a running actor can do besides sending.
///
/// Children, watches, timers and pipes end when the actor stops or restarts. The messages that they
/// produce need no room in the mailbox.
pub struct Context<A: Actor> {
    pub(super) inbox: Inbox<A::Message>,
}

impl<A: Actor> Context<A> {
    /// This actor's ref.
    pub fn myself(&self) -> ActorRef<A::Message> {
        ActorRef(self.inbox.cell.clone())
    }

    /// This actor's path.
    pub fn path(&self) -> &str {
        &self.inbox.cell.path
    }

    /// The advertised address of this node, or `None` in a system without a network.
    pub fn node(&self) -> Option<&str> {
        self.inbox.cell.node()
    }

    /// The fencing number of an entity or a singleton, or of the one that this actor descends from.
    /// `None` for any other actor.
    pub fn fence(&self) -> Option<u64> {
        self.inbox.cell.fence()
    }

    /// Refuses new messages, and stops once the mailbox is handled.
    pub fn stop(&self) {
        self.inbox.cell.stop(StopMode::Stop);
    }

    /// Spawns a child, or a router if `props` has one.
    ///
    /// # Errors
    /// As [`ActorSystem::spawn`](crate::ActorSystem::spawn).
    pub fn spawn<C: Actor>(
        &mut self,
        name: &str,
        props: Props<C>,
    ) -> Result<ActorRef<C::Message>, SpawnError> {
        self.supervise_children();
        Spawner::of(self).spawn(name, props)
    }

    /// Spawns a group as a child.
    ///
    /// # Errors
    /// As [`ActorSystem::spawn`](crate::ActorSystem::spawn).
    pub fn spawn_group<M: Send + 'static>(
        &mut self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        Spawner::of(self).spawn_group(name, group)
    }

    /// The child called `name`, if it takes messages of type `M`.
    pub fn child<M: Send + 'static>(&self, name: &str) -> Option<ActorRef<M>> {
        self.inbox.cell.children()?.find(&format!("{}/{name}", self.path()))?.typed()
    }

    /// Handles `notice` of the end of `actor`, once, after all that it sent here before.
    ///
    /// An actor that has already ended is noticed at once. Watching again replaces the watch.
    pub fn watch<M: Send + 'static>(
        &mut self,
        actor: &ActorRef<M>,
        notice: impl FnOnce(Terminated) -> A::Message + Send + 'static,
    ) {
        let (actor, cell) = (actor.clone(), self.inbox.cell.clone());
        self.inbox.self_events().watch(actor.0.actor_handle().id(), async move {
            let terminated = actor.terminated().await;
            if let Some(pending_inbound) = cell.existing_pending_inbound() {
                pending_inbound.flushed().await;
            }
            notice(terminated)
        });
    }

    /// Ends a watch. No notice of it is handled afterwards.
    pub fn unwatch<M: Send + 'static>(&mut self, actor: &ActorRef<M>) {
        self.inbox.self_events().unwatch(actor.0.actor_handle().id());
    }

    /// Handles `message` after `delay`. It replaces any timer with the same `key`.
    pub fn after(
        &mut self,
        key: impl Hash + Eq + Send + Sync + 'static,
        delay: Duration,
        message: A::Message,
    ) {
        self.inbox.self_events().set_timer(
            Arc::new(key),
            deadline_after(delay),
            TimerMessage::Once(message),
        );
    }

    /// Handles a `message` every `period`, of at least 1 ms. Ticks that the actor is too busy for
    /// are skipped. It replaces any timer with the same `key`.
    pub fn every(
        &mut self,
        key: impl Hash + Eq + Send + Sync + 'static,
        period: Duration,
        message: impl FnMut() -> A::Message + Send + 'static,
    ) {
        let period = period.max(Duration::from_millis(1));
        let timer = TimerMessage::Every(period, Box::new(message));
        self.inbox.self_events().set_timer(Arc::new(key), deadline_after(period), timer);
    }

    /// Cancels the timer with `key`, and says whether there was one. No message of it is handled
    /// afterwards.
    pub fn cancel_timer(&mut self, key: impl Hash + Eq + Send + Sync + 'static) -> bool {
        self.inbox.self_events().cancel_timer(&key)
    }

    /// Runs `future` beside the handlers, on this actor's executor, and handles its result as a
    /// message. A panic in it is this actor's failure.
    pub fn pipe(&mut self, future: impl Future<Output = A::Message> + Send + 'static) {
        let (work, result) = future.remote_handle();
        // A full thread pool polls it inside this call, where it must not pass for the handler.
        let mut work = Box::pin(work);
        let dispatch = self.inbox.cell.dispatch.clone();
        let work = poll_fn(move |cx| match dispatch.lease_lost() {
            true => Poll::Ready(()),
            false => current_actor::as_actor(None, || work.as_mut().poll(cx)).0,
        });
        self.inbox.cell.dispatch.task_spawner.spawn(work);
        self.inbox.self_events().pipe(result);
    }

    /// Sets `message` aside until [`unstash`](Self::unstash) or a restart. If the actor stops
    /// first, it is a dead letter.
    ///
    /// # Errors
    /// If `stash-capacity` messages are stashed already. The error hands the message back.
    pub fn stash(&mut self, message: A::Message) -> Result<(), StashFull<A::Message>> {
        let cold = self.inbox.cold();
        let (capacity, stash) =
            (cold.stash_capacity.unwrap_or(MailboxSettings::DEFAULT_STASH), &mut cold.stash);
        if stash.len() >= capacity {
            return Err(StashFull { capacity, message: Lock::new(message) });
        }
        stash.push_back(message);
        Ok(())
    }

    /// Has the stashed messages handled next, in their order.
    pub fn unstash(&mut self) {
        self.inbox.unstash();
    }

    pub(crate) fn lifecycle(&self) -> Arc<dyn Lifecycle> {
        self.inbox.cell.clone()
    }

    /// This actor's children, whose escalated failures become its own.
    pub(crate) fn supervise_children(&mut self) -> Arc<Children> {
        let children = self.inbox.cell.children_or_init();
        self.inbox.self_events().watch_escalations(&children);
        children
    }
}

impl<A: Actor> fmt::Debug for Context<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// The stash has no room for a message.
#[derive(thiserror::Error)]
#[error("the stash is full, with {capacity} messages")]
pub struct StashFull<M> {
    capacity: usize,
    /// Under a lock only to be `Sync` whatever `M` is.
    message: Lock<M>,
}

impl<M> StashFull<M> {
    /// The message that was not stashed.
    pub fn into_message(self) -> M {
        self.message.into_inner()
    }
}

impl<M> fmt::Debug for StashFull<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StashFull").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
