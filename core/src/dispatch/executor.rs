//! What a user implements to decide where actors run.

use std::fmt;
use std::sync::Arc;

use async_task::Runnable;
use tokio::runtime::Handle;

/// Runs turns on threads. Register one with [`Extensions::executor`](crate::Extensions::executor).
pub trait Executor: Send + Sync + 'static {
    /// Arranges for `turn` to run, soon and on any thread.
    ///
    /// This is called by whichever thread wakes the actor, so it must not block, and should not
    /// run the turn itself. Dropping a turn aborts its actor.
    fn execute(&self, turn: Turn);

    /// Called when the system has shut down, for the executor that a dispatcher's config names.
    fn shutdown(&self) {}
}

/// Chooses an executor for each actor. Register one with
/// [`Extensions::dispatcher`](crate::Extensions::dispatcher).
pub trait Dispatcher: Send + Sync + 'static {
    /// The executor that runs every turn of `actor`. Called once, when it is spawned.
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

/// What a [`Dispatcher`] knows of an actor.
pub struct ActorInfo<'a> {
    pub(super) path: &'a str,
    pub(super) actor_type: &'static str,
    pub(super) executor: &'a Arc<dyn Executor>,
}

impl ActorInfo<'_> {
    /// The actor's path.
    pub fn path(&self) -> &str {
        self.path
    }

    /// The name of the actor's type, for people to read.
    pub fn actor_type(&self) -> &str {
        self.actor_type
    }

    /// The executor that the dispatcher's config names.
    pub fn configured_executor(&self) -> Arc<dyn Executor> {
        self.executor.clone()
    }
}

impl fmt::Debug for ActorInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActorInfo").field("path", &self.path).finish_non_exhaustive()
    }
}

/// One stretch of an actor's work: until it waits, or has handled `throughput` messages.
#[derive(Debug)]
pub struct Turn {
    pub(super) task: Runnable,
    pub(super) runtime: Handle,
    /// It is handed over by the previous turn of the same actor, as that one ends.
    pub(super) continues: bool,
}

impl Turn {
    /// Does the work on this thread, where tokio's timers and sockets work meanwhile. A panic in
    /// the actor does not come through.
    pub fn run(self) {
        let _entered = self.runtime.enter();
        self.task.run();
    }
}
