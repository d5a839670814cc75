//! Testing actors: a system on the test's own runtime, and probes.
//!
//! ```
//! # use std::time::Duration;
//! # use airside_core::{Actor, ActorRef, Config, Context, Failure, Props, testkit};
//! struct Alarm(ActorRef<&'static str>);
//!
//! impl Actor for Alarm {
//!     type Message = ();
//!
//!     async fn started(&mut self, ctx: &mut Context<Self>) -> Result<(), Failure> {
//!         ctx.after("ring", Duration::from_secs(3600), ());
//!         Ok(())
//!     }
//!
//!     async fn handle(&mut self, (): (), _: &mut Context<Self>) -> Result<(), Failure> {
//!         Ok(self.0.tell("ring")?)
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), Failure> {
//! // In a #[tokio::test(start_paused = true)]:
//! let system = testkit::system(Config::parse("mine.type = PinnedDispatcher")?)?;
//! let mut probe = testkit::Probe::new(&system);
//! let listener = probe.actor_ref();
//! system.spawn("alarm", Props::new(move || Alarm(listener.clone())).with_dispatcher("mine"))?;
//!
//! probe.expect_nothing(Duration::from_secs(3599)).await;
//! assert_eq!(probe.receive().await, "ring");
//! # Ok(())
//! # }
//! ```

mod probe;

pub use crate::wire::round_trip;
pub use probe::Probe;

use crate::config::{Config, ConfigError};
use crate::dispatch::{Dispatchers, TaskSpawner};
use crate::settings::Extensions;
use crate::system::ActorSystem;

/// Starts a system that runs every actor on the current tokio runtime, whatever dispatchers the
/// config names, so that paused time works. Mailboxes, throughput and routers are as configured,
/// and random routers make the same choices in every run.
///
/// # Errors
/// Fails for the same reasons as [`ActorSystem::start`].
///
/// # Panics
/// Panics if it is called outside a tokio runtime.
pub fn system(config: Config) -> Result<ActorSystem, ConfigError> {
    system_with(config, Extensions::new())
}

/// Starts a system as [`system`] does, with a config that may name `extensions`.
///
/// # Errors
/// Fails for the same reasons as [`ActorSystem::start`].
///
/// # Panics
/// Panics if it is called outside a tokio runtime.
pub fn system_with(config: Config, extensions: Extensions) -> Result<ActorSystem, ConfigError> {
    let dispatchers =
        Dispatchers::single_runtime(TaskSpawner::Tokio(tokio::runtime::Handle::current()));
    ActorSystem::start_on("test", &config, extensions, dispatchers, 0)
}
