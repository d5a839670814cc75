//! Props whose actor type is erased, so that a router needs to know only the message type.

use std::sync::Arc;

use crate::actor::{Actor, ParentPool, Props, Spawner};
use crate::error::SpawnError;
use crate::reference::ActorRef;
use crate::routing::MessageOps;

type SpawnRoutee<M> =
    dyn Fn(&Spawner, &str, ParentPool<'_>) -> Result<ActorRef<M>, SpawnError> + Send + Sync;

/// Spawns routees that accept messages of type `M`.
pub struct RouteeFactory<M> {
    pub(super) spawn: Arc<SpawnRoutee<M>>,
    /// The operations that a router may apply to the messages.
    pub message_ops: MessageOps<M>,
    /// The names in the props.
    dispatcher: Option<String>,
    mailbox: Option<String>,
}

impl<M: Send + 'static> RouteeFactory<M> {
    /// Creates a factory that spawns routees from `props`.
    pub fn new<A: Actor<Message = M>>(props: Props<A>) -> Self {
        let message_ops =
            props.options().map(|options| options.message_ops.clone()).unwrap_or_default();
        let dispatcher = props.options().and_then(|it| it.dispatcher.as_deref()).map(str::to_owned);
        let mailbox = props.options().and_then(|it| it.mailbox.as_deref()).map(str::to_owned);
        let spawn = move |parent: &Spawner, name: &str, pool: ParentPool<'_>| {
            parent.spawn_plain(name, props.clone(), Some(pool))
        };
        Self { spawn: Arc::new(spawn), message_ops, dispatcher, mailbox }
    }

    /// Checks that the config of the system of `parent` has the props' dispatcher and mailbox.
    pub fn check_names(&self, parent: &Spawner) -> Result<(), String> {
        let settings = &parent.system.settings;
        let block = settings.dispatcher_block(self.dispatcher.as_deref())?;
        settings.dispatcher(&block, &mut Vec::new()).map_err(|error| error.to_string())?;
        self.mailbox.as_ref().map_or(Ok(()), |name| settings.mailbox(name).map(drop))
    }

    /// Spawns a routee for the router at the path `router`, whose deployment entry applies.
    pub fn spawn(
        &self,
        parent: &Spawner,
        name: &str,
        router: &str,
    ) -> Result<ActorRef<M>, SpawnError> {
        (self.spawn)(parent, name, ParentPool { path: router, shared_mailbox: None })
    }
}

impl<M> Clone for RouteeFactory<M> {
    fn clone(&self) -> Self {
        Self {
            spawn: self.spawn.clone(),
            message_ops: self.message_ops.clone(),
            dispatcher: self.dispatcher.clone(),
            mailbox: self.mailbox.clone(),
        }
    }
}
