//! Registering actors under service keys, and listing them.

use std::fmt;
use std::future::pending;
use std::marker::PhantomData;
use std::sync::Arc;

use airside_core::{ActorRef, Codec, RemoteMessage, ServiceKey};

use super::changes::Changes;
use super::directory::{DirectoryKey, Entry, EntryId, EntryKind};
use super::encoded::EncodedValue;
use super::error::TopicError;
use super::limits::{MAX_DETAILS, check_name};
use super::own_entries::OwnEntry;
use super::pubsub::PubSub;

/// The actors that are registered under one service key, on any node.
pub struct Listing<M> {
    pubsub: Arc<PubSub>,
    key: DirectoryKey,
    message: PhantomData<fn(M)>,
}

/// A registered actor, and the entry that registers it.
pub(crate) struct RegisteredActor<M> {
    pub(crate) id: EntryId,
    pub(crate) actor: ActorRef<M>,
}

fn directory_key<M>(key: &ServiceKey<M>) -> DirectoryKey {
    DirectoryKey { kind: EntryKind::Registration, name: key.name().into() }
}

impl PubSub {
    /// Registers `actor` under `key`, until it stops or is deregistered.
    pub fn register<M: RemoteMessage>(
        self: &Arc<Self>,
        key: &ServiceKey<M>,
        actor: &ActorRef<M>,
    ) -> Result<(), TopicError> {
        check_name("a service key", key.name())?;
        self.check_local(actor)?;
        let key = directory_key(key);
        let value = EncodedValue::new(actor, Codec::Bincode, MAX_DETAILS, &self.resolver)?;
        let mut wakeups = Vec::new();
        let add_entry = || {
            let mut directory = self.directory.lock();
            if let Some(in_use) = directory.own_value_type(&key).filter(|it| *it != M::NAME) {
                return Err(TopicError::wrong_type("service key", &key.name, in_use, M::NAME));
            }
            let serial;
            (serial, wakeups) = directory.add_own(|id| {
                let entry = Entry::new(id, key.clone(), "", M::NAME, value);
                entry.actor.get_or_init(|| Box::new(actor.clone()));
                entry
            })?;
            Ok(OwnEntry { pubsub: self.clone(), serial })
        };
        let task_spawner = self.cluster.network.platform().task_spawner();
        self.registrations.start(&task_spawner, &key.name, actor, pending(), add_entry)
    }

    /// Ends the registration of `actor` under `key`, if there is one.
    pub fn deregister<M: RemoteMessage>(&self, key: &ServiceKey<M>, actor: &ActorRef<M>) {
        self.registrations.cancel(&key.name().into(), actor);
    }

    /// Returns the actors that are registered under `key`.
    pub fn listing<M>(self: &Arc<Self>, key: &ServiceKey<M>) -> Listing<M> {
        Listing { pubsub: self.clone(), key: directory_key(key), message: PhantomData }
    }
}

impl<M: RemoteMessage> Listing<M> {
    /// Returns the actors, ordered by node and then by the time of registration. A node that has just
    /// started first waits to hear from the other members, or for 10 seconds if none answers.
    ///
    /// # Errors
    /// Fails if the key's name is invalid, or the node has stopped.
    pub async fn list(&self) -> Result<Vec<ActorRef<M>>, TopicError> {
        check_name("a service key", &self.key.name)?;
        self.changes().into_snapshot().await
    }

    /// Returns the actors, and then each one that is added or removed.
    pub fn changes(&self) -> Changes<ActorRef<M>> {
        Changes::new(&self.pubsub, &self.key, |entry, pubsub| actor_of(&entry, pubsub))
    }

    /// Returns the changes for a router, which uses each routee as soon as it is known.
    pub(crate) fn routee_changes(&self) -> Changes<RegisteredActor<M>> {
        let changes = Changes::new(&self.pubsub, &self.key, |entry, pubsub| {
            Some(RegisteredActor { id: entry.id.clone(), actor: actor_of(&entry, pubsub)? })
        });
        changes.without_waiting()
    }
}

/// Returns the actor that `entry` registers. An actor of another type is logged and left out.
fn actor_of<M: RemoteMessage>(entry: &Entry, pubsub: &PubSub) -> Option<ActorRef<M>> {
    if let Some(actor) = entry.actor.get().and_then(|it| it.downcast_ref::<ActorRef<M>>()) {
        return Some(actor.clone());
    }
    let decoded = if *entry.value_type == *M::NAME {
        entry.value.decode::<ActorRef<M>>(&pubsub.resolver)
    } else {
        Err(TopicError::wrong_type("service key", &entry.key.name, &entry.value_type, M::NAME))
    };
    match decoded {
        Ok(actor) => {
            entry.actor.get_or_init(|| Box::new(actor.clone()));
            Some(actor)
        }
        Err(error) => {
            let warning = format!("left out an actor of {}: {error}", entry.id.node.address);
            pubsub.cluster.network.warn_throttled(warning);
            None
        }
    }
}

impl<M> Clone for Listing<M> {
    fn clone(&self) -> Self {
        Self { pubsub: self.pubsub.clone(), key: self.key.clone(), message: PhantomData }
    }
}

impl<M> fmt::Debug for Listing<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listing").field(&self.key.name).finish()
    }
}
