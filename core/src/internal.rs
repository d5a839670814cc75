//! What the other Airside crates build on. **Not for users:** it may change in any release.

use std::sync::Arc;

pub use crate::actor::{EntitySpawner, Spawner};
pub use crate::capacity::shrink_target;
pub use crate::config::{ConfigBlock, read_text};
pub use crate::dead_letters::DeadLetters;
pub use crate::dispatch::inline::forbid_on_this_thread as forbid_inline_turns;
pub use crate::dispatch::{Lease, LeaseGuard, SimulatedSpawner, TaskSpawner};
pub use crate::error::DeliveryError;
pub use crate::events::EventPublisher;
pub use crate::observable::{Observable, wait_for};
pub use crate::observe::{HistogramFactory, MetricsSnapshot, RestartRecord};
pub use crate::pool::RouteeFactory;
pub use crate::reference::{
    ActorHandle, ActorId, Envelope, Metadata, PendingInbound, Recipient, SendProgress, SendResult,
    StopMode, WireRef,
};
pub use crate::routing::{
    HashRing, MessageOps, RouteeChange, RouteeSource, RouterCommand, RouterConfig, RouterState,
    stable_hash,
};
pub use crate::settings::{ConfigReport, Deployment, DispatcherReport};
pub use crate::sync::Lock;
pub use crate::throttle::LogThrottle;
pub use crate::time::deadline_after;
pub use crate::wire::{
    LocalTarget, RefResolver, RemoteTarget, ReplyChannel, ResolvedRef, SendMetadata,
    SerializedMessage, decode, deliver, encode, export, proxied, resolve,
};
use crate::{ActorRef, ActorSystem, Config, ConfigError, Extensions, SpawnError};

/// Starts a system whose every actor runs on `task_spawner`, with randomness from `seed`.
pub fn start_single_runtime(
    name: &str,
    config: &Config,
    extensions: Extensions,
    task_spawner: TaskSpawner,
    seed: u64,
) -> Result<ActorSystem, ConfigError> {
    ActorSystem::start_on(
        name,
        config,
        extensions,
        crate::dispatch::Dispatchers::single_runtime(task_spawner),
        seed,
    )
}

/// The place of a system's top-level actors.
pub fn root(system: &ActorSystem) -> &Spawner {
    &system.0
}

/// The default executor of `system`.
pub fn default_spawner(system: &ActorSystem) -> TaskSpawner {
    system.0.system.internal.task_spawner.clone()
}

/// Where `system` records its dead letters.
pub fn dead_letters(system: &ActorSystem) -> Arc<DeadLetters> {
    system.0.system.dead_letters.clone()
}

/// Has `system` meter the actors that it spawns from now on.
pub fn start_metrics(system: &ActorSystem, stopwatches: HistogramFactory) {
    system.0.system.metrics.start(stopwatches);
}

/// The figures of `system`. It visits every actor.
pub fn read_metrics(system: &ActorSystem) -> Vec<MetricsSnapshot> {
    system
        .0
        .system
        .metrics
        .read(|add| system.0.children.visit(&mut |actor| actor.read_metrics(add)))
}

/// The latest restarts of metered actors, the newest first.
pub fn recent_restarts(system: &ActorSystem) -> Vec<RestartRecord> {
    system.0.system.metrics.recent_restarts()
}

/// `props`, whose actors are metered as `kind`.
pub fn with_kind<A: crate::Actor>(props: crate::Props<A>, kind: &str) -> crate::Props<A> {
    props.with_kind(kind)
}

/// Props whose `factory` is given the actor's path and fence.
pub fn props_with_context<A: crate::Actor, F>(
    factory: impl Fn(&str, Option<u64>) -> F + Send + Sync + 'static,
) -> crate::Props<A>
where
    F: Future<Output = Result<A, crate::Failure>> + Send + 'static,
{
    crate::Props::with_context_factory(factory)
}

/// What is behind `actor`.
pub fn recipient<M>(actor: &ActorRef<M>) -> &dyn Recipient<M> {
    &*actor.0
}

/// Gives `system` the address of its node, once.
pub fn set_address(system: &ActorSystem, address: String) {
    system.0.system.address.get_or_init(|| address);
}

/// What is behind `actor`, whatever its message type.
pub fn handle<M: Send + 'static>(actor: &ActorRef<M>) -> &dyn ActorHandle {
    actor.0.handle()
}

/// What a router may do with the messages of `group`.
pub fn message_ops<M>(group: &crate::Group<M>) -> MessageOps<M> {
    group.message_ops.clone()
}

/// A group as `router` describes it, that may do what `message_ops` allows.
pub fn group_with<M>(router: crate::Router, message_ops: MessageOps<M>) -> crate::Group<M> {
    crate::Group { router, refs: Vec::new(), message_ops }
}

/// The error of a spawn at `path` that names something unknown or unfit.
pub fn spawn_config_error(path: &str, reason: impl std::fmt::Display) -> SpawnError {
    SpawnError::config(path, reason)
}
