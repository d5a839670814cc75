//! The traits that a user implements to decide where actors run.

use std::fmt;
use std::sync::Arc;

use async_task::Runnable;
use tokio::runtime::Handle;

/// Runs turns on threads. Register one with [`Extensions::executor`](crate::Extensions::executor).
pub trait Executor: Send + Sync + 'static {
    /// Arranges for `turn` to run, soon and on any thread.
    ///
    /// The thread that wakes the actor calls this method. So the method must not block, and should
    /// not run the turn itself. Dropping a turn aborts its actor.
    fn execute(&self, turn: Turn);

    /// Called when the system has shut down. Only an executor that a dispatcher's config names gets
    /// this call.
    fn shutdown(&self) {}
}

/// Chooses an executor for each actor. Register one with
/// [`Extensions::dispatcher`](crate::Extensions::dispatcher).
pub trait Dispatcher: Send + Sync + 'static {
    /// Returns the executor that runs every turn of `actor`. This is called once, when the actor is
    /// spawned.
    fn attach(&self, actor: &ActorInfo<'_>) -> Arc<dyn Executor>;
}

/// Code that a thread pool runs around each turn, on the turn's thread. Register it with
/// [`Extensions::hooks`](crate::Extensions::hooks). A panic in a hook does not affect the turn.
pub trait TurnHooks: Send + Sync + 'static {
    /// Called before a turn.
    fn before_turn(&self) {}

    /// Called after a turn.
    fn after_turn(&self) {}
}

/// Describes a new actor to a [`Dispatcher`].
pub struct ActorInfo<'a> {
    pub(super) path: &'a str,
    pub(super) actor_type: &'static str,
    pub(super) executor: &'a Arc<dyn Executor>,
}

impl ActorInfo<'_> {
    /// Returns the actor's path.
    pub fn path(&self) -> &str {
        self.path
    }

    /// Returns the name of the actor's type, for people to read.
    pub fn actor_type(&self) -> &str {
        self.actor_type
    }

    /// Returns the executor that the dispatcher's config names.
    pub fn configured_executor(&self) -> Arc<dyn Executor> {
        self.executor.clone()
    }
}

impl fmt::Debug for ActorInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActorInfo").field("path", &self.path).finish_non_exhaustive()
    }
}

/// One uninterrupted run of an actor. A turn ends when the actor has to wait, or has handled
/// `throughput` messages.
#[doc(alias = "Runnable")]
#[derive(Debug)]
pub struct Turn {
    pub(super) task: Runnable,
    pub(super) runtime: Handle,
    /// Whether the actor was woken during its previous turn. If so, the thread of the previous turn
    /// schedules this turn as the previous turn ends.
    pub(super) continues: bool,
}

impl Turn {
    /// Runs the actor on this thread. The actor can use tokio's timers and sockets during the turn.
    /// A panic in the actor does not reach the caller.
    pub fn run(self) {
        let _entered = self.runtime.enter();
        self.task.run();
    }
}
