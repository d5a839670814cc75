//! Which thread polls an actor, and for how long.
//!
//! An actor is one future. A dispatcher gives it a [`Station`]: a [`Runner`] that polls it, and
//! the limits of a turn.

pub(crate) mod budget;
mod dispatchers;
mod executor;
pub(crate) mod inline;
mod runner;
mod runtime;
mod settings;
mod thread_pool;
mod warrant;
pub(crate) mod watchdog;

pub(crate) use dispatchers::{Dispatch, Dispatchers, Station};
pub use executor::{ActorInfo, Dispatcher, Executor, Turn, TurnHooks};
pub use runner::{Host, Runner};
pub(crate) use settings::{DispatchTypes, DispatcherSettings};
pub use warrant::{Tenure, Warrant};
