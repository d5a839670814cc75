//! Which thread polls an actor, and for how long.
//!
//! An actor is one future. A *turn* is one uninterrupted run of that future on a thread. A
//! dispatcher gives each actor a [`DispatchContext`], which holds the [`TaskSpawner`] that polls
//! the actor, and the limits of a turn.
//!
//! [`Dispatchers`] turns [`DispatcherSettings`] into a [`DispatcherInstance`], and the instance
//! makes the contexts.

pub(crate) mod budget;
mod context;
mod dispatchers;
mod executor;
pub(crate) mod inline;
mod instance;
mod lease;
pub(crate) mod linger;
mod owned_executors;
mod runtime;
mod settings;
mod task_spawner;
mod thread_pool;
pub(crate) mod watchdog;

pub(crate) use context::DispatchContext;
pub(crate) use dispatchers::Dispatchers;
pub use executor::{ActorInfo, Dispatcher, Executor, Turn, TurnHooks};
pub(crate) use instance::DispatcherInstance;
pub use lease::Lease;
pub(crate) use lease::LeasedContexts;
pub(crate) use settings::{DispatchExtensions, DispatcherSettings};
pub use task_spawner::{SimulatedSpawner, TaskSpawner};
