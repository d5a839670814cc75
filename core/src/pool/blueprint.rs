//! Props without their actor type.

use std::sync::Arc;

use crate::actor::{Actor, Parent, PoolOf, Props};
use crate::error::SpawnError;
use crate::reference::ActorRef;
use crate::routing::Abilities;

type Spawn<M> = dyn Fn(&Parent, &str, PoolOf<'_>) -> Result<ActorRef<M>, SpawnError> + Send + Sync;

/// How to make routees that take `M`.
pub struct Blueprint<M> {
    pub(super) spawn: Arc<Spawn<M>>,
    /// What a router may do with the messages.
    pub abilities: Abilities<M>,
}

impl<M: Send + 'static> Blueprint<M> {
    /// Routees made from `props`.
    pub fn new<A: Actor<Message = M>>(props: Props<A>) -> Self {
        let abilities = props.options().map(|it| it.abilities.clone()).unwrap_or_default();
        let spawn = move |parent: &Parent, name: &str, pool: PoolOf<'_>| {
            parent.spawn_plain(name, props.clone(), Some(pool))
        };
        Self { spawn: Arc::new(spawn), abilities }
    }

    /// Spawns a routee for the router at the path `router`, whose deployment entry applies.
    pub fn spawn(
        &self,
        parent: &Parent,
        name: &str,
        router: &str,
    ) -> Result<ActorRef<M>, SpawnError> {
        (self.spawn)(parent, name, PoolOf { path: router, team: None })
    }
}

impl<M> Clone for Blueprint<M> {
    fn clone(&self) -> Self {
        Self { spawn: self.spawn.clone(), abilities: self.abilities.clone() }
    }
}
