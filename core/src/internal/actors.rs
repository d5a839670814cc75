//! Spawning actors, and reaching the handles behind their refs.

use std::sync::Arc;

pub use crate::actor::{Spawner, UnstartedActor};
pub use crate::dispatch::Lease;
pub use crate::reference::{
    ActorControl, ActorHandle, ActorId, LoadWatcher, RouteeStatus, StopMode,
};
use crate::{Actor, ActorRef, ActorSystem, Context, Failure, Props, SpawnError};

/// Returns the spawner of the top-level actors of `system`.
pub fn root(system: &ActorSystem) -> &Spawner {
    system.root()
}

/// Returns the handle behind `actor`, which does not depend on the message type.
pub fn actor_handle<M: Send + 'static>(actor: &ActorRef<M>) -> &dyn ActorHandle {
    actor.0.actor_handle()
}

/// Creates props whose `factory` receives the actor's path and fencing number.
pub fn props_with_context<A: Actor, F>(
    factory: impl Fn(&str, Option<u64>) -> F + Send + Sync + 'static,
) -> Props<A>
where
    F: Future<Output = Result<A, Failure>> + Send + 'static,
{
    Props::with_context_factory(factory)
}

/// Creates the error for a spawn at `path` whose settings name something unknown or unsuitable.
pub fn spawn_config_error(path: &str, reason: impl std::fmt::Display) -> SpawnError {
    SpawnError::config(path, reason)
}

/// Returns the lifecycle of the actor whose context is `ctx`.
pub fn lifecycle_of<A: Actor>(ctx: &Context<A>) -> Arc<dyn ActorControl> {
    ctx.lifecycle()
}

/// Returns the failure for a panic whose payload is `panic`.
pub fn failure_from_panic(panic: Box<dyn std::any::Any + Send>) -> Failure {
    Failure::from_panic(panic)
}
