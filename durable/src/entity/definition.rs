//! The trait of a durable entity type.

use airside_cluster::SHARDS;
use airside_core::{Failure, RemoteMessage};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{DurableContext, State};
use crate::value::{Stored, Versions};

/// An entity whose state, outgoing messages, reminders and events survive any crash.
///
/// All that a handler does through `state` and `ctx` is committed together, or not at all. Its
/// replies leave after that commit, while the entity goes on to its next message.
///
/// `self` holds what is not stored, such as clients and caches. After a failure, a panic or a lost
/// commit it is made anew, and the state is what the earlier handlers have left.
pub trait Durable: Sized + Send + 'static {
    /// The name of the type, in the cluster and in the store: 1 to 128 letters, digits, dots, dashes
    /// and underscores.
    const NAME: &'static str;

    /// Whether the type has one entity that always runs, and not one for each id.
    const SINGLETON: bool = false;

    /// The version that is stored with each state, message and event of this type. Raise it whenever
    /// one of them gains, loses or changes a field or a variant.
    const VERSION: u32 = 1;

    /// The newest version that this code can read, with the help of the `upgrade_` functions.
    const NEWEST_READABLE: u32 = Self::VERSION;

    /// The type of the entity's messages, whether they are sent to a ref or stored.
    type Message: RemoteMessage;

    /// What is stored for each entity. An entity that has never changed has the default.
    type State: Serialize + DeserializeOwned + Default + Send + 'static;

    /// What the entity [emits](DurableContext::emit) for projections, or `()`.
    type Event: Serialize + DeserializeOwned + Send + 'static;

    /// Handles one message. On an error or a panic nothing that it did is stored, and its asks fail.
    fn handle(
        &mut self,
        message: Self::Message,
        state: &mut State<Self::State>,
        ctx: &mut DurableContext<Self>,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Runs each time that the entity has been loaded, and is committed like a handler.
    ///
    /// A reminder that is due also loads its entity. If this hook always set that reminder again, it
    /// would never fire, so record in the state that it is set.
    fn started(
        &mut self,
        state: &mut State<Self::State>,
        ctx: &mut DurableContext<Self>,
    ) -> impl Future<Output = Result<(), Failure>> + Send {
        let _ = (state, ctx);
        async { Ok(()) }
    }

    /// Reads a state that another version has stored. By default it is decoded as the present type,
    /// which is enough for a new field with `#[serde(default)]`.
    ///
    /// # Errors
    /// On an error the entity does not load, and the stored state stays as it is.
    fn upgrade_state(stored: Stored<'_>) -> Result<Self::State, Failure> {
        stored.decode()
    }

    /// Reads a message or a reminder that another version has stored.
    ///
    /// # Errors
    /// On an error the message waits, and so do the entity's other stored messages.
    fn upgrade_message(stored: Stored<'_>) -> Result<Self::Message, Failure> {
        stored.decode()
    }

    /// Reads an event that another version has stored.
    ///
    /// # Errors
    /// On an error the projection waits at this event.
    fn upgrade_event(stored: Stored<'_>) -> Result<Self::Event, Failure> {
        stored.decode()
    }
}

pub(crate) fn versions<D: Durable>() -> Versions {
    Versions { written: D::VERSION, newest_readable: D::NEWEST_READABLE }
}

pub(super) fn shard_count<D: Durable>() -> u16 {
    if D::SINGLETON { 1 } else { SHARDS }
}
