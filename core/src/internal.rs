//! What the other Airside crates build on. **Not for users:** it may change in any release.

use std::sync::Arc;

pub use crate::actor::{Nursery, Parent};
pub use crate::config::{Block, read_text};
pub use crate::dead_letters::DeadLetters;
pub use crate::dispatch::inline::forbid_on_this_thread as forbid_inline_turns;
pub use crate::dispatch::{Host, Runner, Tenure, Warrant};
pub use crate::error::Fault;
pub use crate::events::Publisher;
pub use crate::observe::{Reading, Restart, Stopwatches};
pub use crate::observed::{Observed, wait_for};
pub use crate::pool::Blueprint;
pub use crate::reference::{
    ActorId, Control, End, Envelope, Inflow, Recipient, Sending, Sent, Trail, WireRef,
};
pub use crate::routing::{
    Abilities, Change, Command, Plan, PlannedRoutees, Ring, Table, stable_hash,
};
pub use crate::settings::{Deployment, DispatcherReport, Report};
pub use crate::slack::without_slack;
pub use crate::sync::Lock;
pub use crate::throttle::Throttle;
pub use crate::time::deadline_after;
pub use crate::wire::{
    Asker, Directory, Endpoint, Parcel, Proxy, Resolved, Stamp, decode, deliver, encode, export,
    proxied, resolve,
};
use crate::{ActorRef, ActorSystem, Config, ConfigError, Extensions, SpawnError};

/// Starts a system whose every actor runs on `runner`, with randomness from `seed`.
pub fn start_folded(
    name: &str,
    config: &Config,
    extensions: Extensions,
    runner: Runner,
    seed: u64,
) -> Result<ActorSystem, ConfigError> {
    ActorSystem::start_on(
        name,
        config,
        extensions,
        crate::dispatch::Dispatchers::folded(runner),
        seed,
    )
}

/// The place of a system's top-level actors.
pub fn root(system: &ActorSystem) -> &Parent {
    &system.0
}

/// The default executor of `system`.
pub fn default_runner(system: &ActorSystem) -> Runner {
    system.0.services.internal.runner.clone()
}

/// Where `system` records its dead letters.
pub fn dead_letters(system: &ActorSystem) -> Arc<DeadLetters> {
    system.0.services.dead_letters.clone()
}

/// Has `system` meter the actors that it spawns from now on.
pub fn start_meters(system: &ActorSystem, stopwatches: Stopwatches) {
    system.0.services.meters.start(stopwatches);
}

/// The figures of `system`. It visits every actor.
pub fn read_meters(system: &ActorSystem) -> Vec<Reading> {
    system.0.services.meters.read(|add| system.0.family.visit(&mut |actor| actor.read_meter(add)))
}

/// The latest restarts of metered actors, the newest first.
pub fn recent_restarts(system: &ActorSystem) -> Vec<Restart> {
    system.0.services.meters.recent_restarts()
}

/// `props`, whose actors are metered as `kind`.
pub fn with_kind<A: crate::Actor>(props: crate::Props<A>, kind: &str) -> crate::Props<A> {
    props.with_kind(kind)
}

/// Props whose `factory` is given the actor's path and fence.
pub fn props_from<A: crate::Actor, F>(
    factory: impl Fn(&str, Option<u64>) -> F + Send + Sync + 'static,
) -> crate::Props<A>
where
    F: Future<Output = Result<A, crate::Failure>> + Send + 'static,
{
    crate::Props::from_place(factory)
}

/// What is behind `actor`.
pub fn recipient<M>(actor: &ActorRef<M>) -> &dyn Recipient<M> {
    &*actor.0
}

/// Gives `system` the address of its node, once.
pub fn set_address(system: &ActorSystem, address: String) {
    system.0.services.address.get_or_init(|| address);
}

/// What is behind `actor`, whatever its message type.
pub fn control<M: Send + 'static>(actor: &ActorRef<M>) -> &dyn Control {
    actor.0.control()
}

/// What a router may do with the messages of `group`.
pub fn abilities<M>(group: &crate::Group<M>) -> Abilities<M> {
    group.abilities.clone()
}

/// A group as `router` describes it, that may do what `abilities` allows.
pub fn group_with<M>(router: crate::Router, abilities: Abilities<M>) -> crate::Group<M> {
    crate::Group { router, refs: Vec::new(), abilities }
}

/// The error of a spawn at `path` that names something unknown or unfit.
pub fn unfit_spawn(path: &str, reason: impl std::fmt::Display) -> SpawnError {
    SpawnError::config(path, reason)
}
