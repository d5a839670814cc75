//! Which thread polls an actor, and for how long.
//!
//! An actor is one future. A dispatcher gives it a [`DispatchContext`]: a [`TaskSpawner`] that polls it, and
//! the limits of a turn.

pub(crate) mod budget;
mod dispatchers;
mod executor;
pub(crate) mod inline;
mod lease;
mod runtime;
mod settings;
mod task_spawner;
mod thread_pool;
pub(crate) mod watchdog;

pub(crate) use dispatchers::{DispatchContext, DispatcherInstance, Dispatchers};
pub use executor::{ActorInfo, Dispatcher, Executor, Turn, TurnHooks};
pub use lease::Lease;
pub(crate) use lease::LeasedContexts;
pub(crate) use settings::{DispatchExtensions, DispatcherSettings};
pub use task_spawner::{SimulatedSpawner, TaskSpawner};
