//! Local actors with dispatchers, mailboxes and routers. For a cluster, depend on `airside`,
//! which re-exports all of this.
//!
//! ```
//! use std::time::Duration;
//! use airside_core::{Actor, ActorSystem, Config, Context, Failure, Props, ReplyTo};
//!
//! #[derive(Default)]
//! struct Total(u64);
//!
//! impl Actor for Total {
//!     type Message = (u64, ReplyTo<u64>);
//!
//!     async fn handle(
//!         &mut self,
//!         (add, reply): Self::Message,
//!         _: &mut Context<Self>,
//!     ) -> Result<(), Failure> {
//!         self.0 += add;
//!         reply.send(self.0);
//!         Ok(())
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Failure> {
//!     let system = ActorSystem::start("sums", Config::default())?;
//!     let total = system.spawn("total", Props::new(Total::default))?;
//!     assert_eq!(total.ask(|reply| (2, reply), Duration::from_secs(1)).await?, 2);
//!     Ok(())
//! }
//! ```

// Without the `internal` feature, the items that only the other Airside crates use are unreachable.
#![cfg_attr(not(feature = "internal"), allow(dead_code, unused_imports, unreachable_pub))]

mod actor;
mod actor_registry;
mod capacity;
mod config;
mod dead_letters;
mod dispatch;
mod error;
mod events;
#[cfg(feature = "internal")]
pub mod internal;
mod mailbox;
mod observable;
mod observe;
mod pool;
mod reference;
mod routing;
mod settings;
#[cfg(not(airside_loom))]
mod spin_lock;
mod sync;
mod system;
mod system_shared;
pub mod testkit;
mod throttle;
mod time;
mod wire;

pub use crate::config::{Config, ConfigError};
pub use actor::{Actor, Context, FnActor, KeepAlive, Props, StashFull, Supervision};
/// It is `airside::messages`, for programs that have only local actors.
pub use airside_macros::core_messages as messages;
pub use dead_letters::DeadLetter;
pub use dispatch::{ActorInfo, Dispatcher, Executor, Turn, TurnHooks};
pub use error::{AskError, ErrorKind, Failure, SpawnError, SpawnErrorKind};
pub use events::{Events, Missed};
pub use mailbox::{Mailbox, Ticket};
pub use observe::{ParseTraceContextError, TraceContext};
pub use reference::{
    ActorRef, Call, CallError, ReplyTo, SendError, StopReason, Stopping, Terminated,
};
pub use routing::{Group, Pick, Resizer, Routees, Router, Rule, ServiceKey, Spread, Strategy};
pub use settings::Extensions;
pub use system::{ActorSystem, Shutdown};
pub use wire::{Codec, RemoteMessage};
