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
use super::{KeepAlive, Props, Spawner};
use crate::actor_registry::{AnyActor, Children};
use crate::error::{Failure, SpawnError};
use crate::reference::{
    ActorControl, ActorHandle, ActorRef, StopMode, StopReason, Terminated, current_actor,
};
use crate::routing::Group;
use crate::sync::Lock;
use crate::time::deadline_after;

/// State that handles one message at a time. The next message waits even while a handler awaits.
///
/// Implement the methods as `async fn`. An `Err` or a panic goes to the actor's
/// [`Supervision`](crate::Supervision), which by default restarts the actor.
pub trait Actor: Sized + Send + 'static {
    /// The type of the actor's messages.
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

    /// Runs when an instance ends, after its children have stopped. It also runs before a restart.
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
    /// Returns this actor's ref.
    pub fn myself(&self) -> ActorRef<A::Message> {
        ActorRef(self.inbox.cell.clone())
    }

    /// Returns this actor's path.
    pub fn path(&self) -> &str {
        &self.inbox.cell.path
    }

    /// Returns the advertised address of this node, or `None` in a system without a network.
    pub fn node(&self) -> Option<&str> {
        self.inbox.cell.node()
    }

    /// Returns the fencing number of the entity or singleton that this actor is, or descends from.
    /// Returns `None` for any other actor.
    pub fn fence(&self) -> Option<u64> {
        self.inbox.cell.fence()
    }

    /// Refuses new messages, and stops the actor once it has handled its mailbox.
    pub fn stop(&self) {
        self.inbox.cell.stop(StopMode::Stop);
    }

    /// Returns a guard that keeps this actor busy until the guard is dropped.
    ///
    /// A busy entity is not passivated. When a busy actor's shard moves, its pool shrinks or its
    /// system shuts down, it refuses new messages, but still gets its timers and pipes for a
    /// limited time. [`stop`](ActorRef::stop) and [`kill`](ActorRef::kill) do not wait for a guard.
    ///
    /// An actor that has a pipe running, and also an unanswered ask or a stash, is busy without a
    /// guard. Keep the guard in the actor's state, or move it into a pipe or a timer's message.
    pub fn keep_alive(&self) -> KeepAlive {
        KeepAlive::new(self.inbox.cell.work_or_init())
    }

    /// Spawns a child, or a router if `props` has one.
    ///
    /// # Errors
    /// Fails for the same reasons as [`ActorSystem::spawn`](crate::ActorSystem::spawn).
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
    /// Fails for the same reasons as [`ActorSystem::spawn`](crate::ActorSystem::spawn).
    pub fn spawn_group<M: Send + 'static>(
        &mut self,
        name: &str,
        group: Group<M>,
    ) -> Result<ActorRef<M>, SpawnError> {
        Spawner::of(self).spawn_group(name, group)
    }

    /// Returns the child called `name`, if it takes messages of type `M`.
    pub fn child<M: Send + 'static>(&self, name: &str) -> Option<ActorRef<M>> {
        self.inbox.cell.children()?.find(&format!("{}/{name}", self.path()))?.typed()
    }

    /// Watches `actor`. When it terminates, `notice` turns the [`Terminated`] into a message.
    ///
    /// This actor handles that message once, after all messages that `actor` sent to it before. If
    /// `actor` has already terminated, the message is produced at once. Watching the same actor
    /// again replaces the earlier watch.
    pub fn watch<M: Send + 'static>(
        &mut self,
        actor: &ActorRef<M>,
        notice: impl FnOnce(Terminated) -> A::Message + Send + 'static,
    ) {
        let actor = actor.clone();
        let cell = self.inbox.cell.clone();
        self.inbox.self_events().watch(actor.0.actor_handle().id(), async move {
            let terminated = actor.terminated().await;
            // The last messages of a remote actor may not have reached the mailbox yet.
            if let Some(pending_inbound) = cell.existing_pending_inbound() {
                pending_inbound.flushed().await;
            }
            notice(terminated)
        });
    }

    /// Stops watching `actor`. No message from that watch is handled afterwards.
    pub fn unwatch<M: Send + 'static>(&mut self, actor: &ActorRef<M>) {
        self.inbox.self_events().unwatch(actor.0.actor_handle().id());
    }

    /// Starts a timer that delivers `message` to this actor after `delay`. It replaces any timer
    /// with the same `key`.
    #[doc(alias = "timer", alias = "schedule")]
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

    /// Starts a timer that calls `message` every `period`, and delivers the result to this actor.
    /// It replaces any timer with the same `key`.
    ///
    /// A period below 1 ms is raised to 1 ms. Ticks that the actor is too busy for are skipped.
    #[doc(alias = "timer", alias = "schedule")]
    pub fn every(
        &mut self,
        key: impl Hash + Eq + Send + Sync + 'static,
        period: Duration,
        message: impl FnMut() -> A::Message + Send + 'static,
    ) {
        let period = period.max(Duration::from_millis(1));
        let timer = TimerMessage::Every { period, make: Box::new(message) };
        self.inbox.self_events().set_timer(Arc::new(key), deadline_after(period), timer);
    }

    /// Cancels the timer with `key`, and returns whether there was one. No message from that timer
    /// is handled afterwards.
    pub fn cancel_timer(&mut self, key: impl Hash + Eq + Send + Sync + 'static) -> bool {
        self.inbox.self_events().cancel_timer(&key)
    }

    /// Runs `future` concurrently with the handlers, on this actor's executor, and delivers its
    /// result to this actor as a message. A panic in `future` is a failure of this actor.
    #[doc(alias = "pipeToSelf")]
    pub fn pipe(&mut self, future: impl Future<Output = A::Message> + Send + 'static) {
        let (work, result) = future.remote_handle();
        let mut work = Box::pin(work);
        let dispatch = self.inbox.cell.dispatch.clone();
        let work = poll_fn(move |cx| {
            if dispatch.lease_lost() {
                return Poll::Ready(());
            }
            // A full thread pool polls the future inside the call to `spawn`. The current actor is
            // cleared, so that the future is not mistaken for the running handler.
            let (polled, _) = current_actor::as_actor(None, || work.as_mut().poll(cx));
            polled
        });
        self.inbox.cell.dispatch.task_spawner.spawn(work);
        self.inbox.self_events().pipe(result);
        self.inbox.publish_work();
    }

    /// Sets `message` aside until [`unstash`](Self::unstash) or a restart. If the actor stops
    /// first, the message becomes a dead letter.
    ///
    /// # Errors
    /// Fails if the stash already holds `stash-capacity` messages. The error contains `message`.
    pub fn stash(&mut self, message: A::Message) -> Result<(), StashFull<A::Message>> {
        let cold = self.inbox.cold();
        let capacity = cold.stash_capacity();
        if cold.stash.len() >= capacity {
            return Err(StashFull { capacity, message: Lock::new(message) });
        }
        cold.stash.push_back(message);
        self.inbox.publish_work();
        Ok(())
    }

    /// Makes the actor handle the stashed messages next, in the order in which they were stashed.
    pub fn unstash(&mut self) {
        self.inbox.unstash();
    }

    pub(crate) fn lifecycle(&self) -> Arc<dyn ActorControl> {
        self.inbox.cell.clone()
    }

    /// Returns this actor's children, and makes the actor fail when one of them escalates.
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
    /// The lock only makes this error `Sync`, even if `M` is not.
    message: Lock<M>,
}

impl<M> StashFull<M> {
    /// Returns the message that was not stashed.
    pub fn into_message(self) -> M {
        self.message.into_inner()
    }
}

impl<M> fmt::Debug for StashFull<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StashFull").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
