//! Spawning actors, and what stands behind their refs.

use std::sync::Arc;

pub use crate::actor::{Spawner, UnstartedActor};
pub use crate::dispatch::Lease;
pub use crate::reference::{ActorHandle, ActorId, Lifecycle, RouteeStatus, StopMode};
use crate::{Actor, ActorRef, ActorSystem, Context, Failure, Props, SpawnError};

/// The place of a system's top-level actors.
pub fn root(system: &ActorSystem) -> &Spawner {
    &system.0
}

/// What is behind `actor`, whatever its message type.
pub fn actor_handle<M: Send + 'static>(actor: &ActorRef<M>) -> &dyn ActorHandle {
    actor.0.actor_handle()
}

/// Props whose `factory` is given the actor's path and fence.
pub fn props_with_context<A: Actor, F>(
    factory: impl Fn(&str, Option<u64>) -> F + Send + Sync + 'static,
) -> Props<A>
where
    F: Future<Output = Result<A, Failure>> + Send + 'static,
{
    Props::with_context_factory(factory)
}

/// The error of a spawn at `path` that names something unknown or unfit.
pub fn spawn_config_error(path: &str, reason: impl std::fmt::Display) -> SpawnError {
    SpawnError::config(path, reason)
}

/// Returns the lifecycle of the actor whose context is `ctx`.
pub fn lifecycle_of<A: Actor>(ctx: &Context<A>) -> Arc<dyn Lifecycle> {
    ctx.lifecycle()
}
