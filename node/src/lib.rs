//! A distributed actor system: actors on dispatchers, routers over them, and a QUIC cluster.
//!
//! The same program runs on every node. Each node registers a *kind* of actor, which is a name for
//! its `Props`. A router then spreads routees of that kind over the members.
//!
//! ```
//! use std::time::Duration;
//! use airside::{Actor, ActorRef, Config, Failure, Node, Props, Router, messages};
//!
//! struct Worker;
//!
//! #[messages(remote)]
//! impl Actor for Worker {
//!     fn square(&self, number: u64) -> u64 {
//!         number * number
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Failure> {
//!     let config = Config::from_env().with("airside.remote.bind", "127.0.0.1:0");
//!     let node = Node::builder(config).kind("worker", Props::new(|| Worker)).start().await?;
//!     let router = Router::round_robin(4);
//!     let workers: ActorRef<WorkerMessage> = node.spawn_kind("workers", "worker", router)?;
//!
//!     workers.routees_ready(4, Duration::from_secs(5)).await?;
//!     assert_eq!(workers.square(7).await?, 49);
//!     node.leave().await?;
//!     Ok(())
//! }
//! ```
//!
//! Start with [`Actor`], [`messages`] and [`ActorRef`], then [`Router`] and [`Node`]. [`App`] gives a
//! binary of your own the `airside` command line.
//!
//! | Feature | What it adds |
//! |---|---|
//! | `entities`, on by default | `Node::entities` and `Node::singleton`, with Raft and its store |
//! | `durable`, on by default | `Node::durable` and `Node::projection`, with the SQLite store |
//! | `postgres` | The PostgreSQL store |
//! | `opentelemetry` | Traces for OpenTelemetry, which `App` exports as the `OTEL_*` variables say |
//! | `simulator` | `testkit::Simulation`, for `dev-dependencies` |

#[cfg(feature = "durable")]
mod account;
mod builder;
mod cli;
mod config_check;
#[cfg(feature = "entities")]
mod counter;
#[cfg(feature = "durable")]
mod durable;
mod echo;
#[cfg(feature = "entities")]
mod entities;
mod error;
mod http;
mod inspect;
mod json_message;
mod metrics;
mod node;
mod reports;
pub mod testkit;
mod topics;

pub use airside_cluster::{
    Change, Changes, Gap, Listing, Member, Presence, PresenceGuard, Present, RemoteKind, Status,
    Subscription, Topic, TopicError, TopicErrorKind,
};
#[cfg(feature = "entities")]
pub use airside_cluster::{Entities, Entity, EntityProps};
pub use airside_core::{
    Actor, ActorInfo, ActorRef, ActorSystem, AskError, Call, CallError, Codec, Config, ConfigError,
    Context, DeadLetter, Dispatcher, ErrorKind, Events, Executor, Extensions, Failure, FnActor,
    Group, KeepAlive, Mailbox, Missed, ParseTraceContextError, Pick, Props, RemoteMessage, ReplyTo,
    Resizer, Routees, Router, Rule, SendError, ServiceKey, Shutdown, SpawnError, SpawnErrorKind,
    Spread, StashFull, StopReason, Stopping, Strategy, Supervision, Terminated, Ticket,
    TraceContext, Turn, TurnHooks, bail,
};
#[cfg(feature = "durable")]
pub use airside_durable::{
    Durable, DurableContext, DurableEntities, DurableProps, DurableSingleton, Projection,
    ProjectionRef, State, Stored, StoredEvent,
};
/// ```
/// # use airside::{RemoteMessage, ReplyTo};
/// #[derive(serde::Serialize, serde::Deserialize, RemoteMessage)]
/// #[message(name = "images.resize", codec = Cbor)]
/// struct Resize { image: String, reply: ReplyTo<u64> }
/// ```
pub use airside_macros::RemoteMessage;
#[doc = include_str!("messages.md")]
pub use airside_macros::messages;
pub use builder::NodeBuilder;
pub use cli::App;
pub use error::{LeaveError, StartError};
pub use http::{HttpAsk, HttpMethods, HttpReply};
pub use node::Node;
