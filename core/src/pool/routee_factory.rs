//! Props without their actor type.

use std::sync::Arc;

use crate::actor::{Actor, ParentPool, Props, Spawner};
use crate::error::SpawnError;
use crate::reference::ActorRef;
use crate::routing::MessageOps;

type SpawnRoutee<M> =
    dyn Fn(&Spawner, &str, ParentPool<'_>) -> Result<ActorRef<M>, SpawnError> + Send + Sync;

/// How to make routees that take `M`.
pub struct RouteeFactory<M> {
    pub(super) spawn: Arc<SpawnRoutee<M>>,
    /// What a router may do with the messages.
    pub message_ops: MessageOps<M>,
}

impl<M: Send + 'static> RouteeFactory<M> {
    /// Routees made from `props`.
    pub fn new<A: Actor<Message = M>>(props: Props<A>) -> Self {
        let message_ops = props.options().map(|it| it.message_ops.clone()).unwrap_or_default();
        let spawn = move |parent: &Spawner, name: &str, pool: ParentPool<'_>| {
            parent.spawn_plain(name, props.clone(), Some(pool))
        };
        Self { spawn: Arc::new(spawn), message_ops }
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
        Self { spawn: self.spawn.clone(), message_ops: self.message_ops.clone() }
    }
}
