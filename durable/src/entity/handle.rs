//! The handles through which a program reaches durable entities.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use airside_cluster::{Entities, SINGLETON_ID, Sharding};
use airside_core::{ActorRef, AskError, RemoteMessage, ReplyTo, SpawnError};

use super::host::{entity_refs, host};
use super::once::keyed_ref;
use super::{Durable, DurableProps};
use crate::runtime::DurableRuntime;

/// The entities of one durable type, wherever in the cluster they run. It derefs to [`Entities`],
/// whose `get` returns the ref of one entity. Clones are cheap.
pub struct DurableEntities<M>(Entities<M>);

/// A durable singleton, wherever in the cluster it runs. It derefs to the singleton's ref.
pub struct DurableSingleton<M> {
    entities: Entities<M>,
    actor: ActorRef<M>,
}

impl<M: RemoteMessage> DurableEntities<M> {
    /// Asks the entity `id`, which applies the request only once for each `key`. So the ask is safe
    /// to repeat after any error, for as long as `airside.durable.key-retention`.
    ///
    /// A repeat gets the reply that the first request's handler sent. A handler that fails does not
    /// use up the key.
    ///
    /// # Errors
    /// Fails for the same reasons as [`ActorRef::ask`]. A repeat fails with
    /// [`AlreadyApplied`](airside_core::ErrorKind::AlreadyApplied) if the handler did not send the
    /// reply itself, or if the reply had more than 1 MiB.
    pub async fn ask_once<T: Send + 'static>(
        &self,
        id: &str,
        key: &str,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
    ) -> Result<T, AskError> {
        self.get_once(id, key).ask(request, timeout).await
    }

    /// Returns a ref of the entity `id` for one request, which is applied only once for each `key`, as
    /// with [`ask_once`](Self::ask_once). It suits a typed client: `orders.get_once(id, key).pay(card)`.
    pub fn get_once(&self, id: &str, key: &str) -> ActorRef<M> {
        keyed_ref(&self.0, id, key.as_bytes(), None)
    }
}

impl<M: RemoteMessage> DurableSingleton<M> {
    fn new(entities: Entities<M>) -> Self {
        Self { actor: entities.get(SINGLETON_ID), entities }
    }

    /// Does the same as [`DurableEntities::ask_once`].
    ///
    /// # Errors
    /// Fails for the same reasons.
    pub async fn ask_once<T: Send + 'static>(
        &self,
        key: &str,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
    ) -> Result<T, AskError> {
        self.once(key).ask(request, timeout).await
    }

    /// Does the same as [`DurableEntities::get_once`].
    pub fn once(&self, key: &str) -> ActorRef<M> {
        keyed_ref(&self.entities, SINGLETON_ID, key.as_bytes(), None)
    }
}

impl DurableRuntime {
    /// Offers to host the entities of the type `D`.
    pub fn host_entities<D: Durable>(
        self: &Arc<Self>,
        props: DurableProps<D>,
    ) -> Result<DurableEntities<D::Message>, SpawnError> {
        const { assert!(!D::SINGLETON, "this type is a singleton; use durable_singleton") };
        host(self, props).map(DurableEntities)
    }

    /// Offers to host the singleton `D`.
    pub fn host_singleton<D: Durable>(
        self: &Arc<Self>,
        props: DurableProps<D>,
    ) -> Result<DurableSingleton<D::Message>, SpawnError> {
        const {
            assert!(D::SINGLETON, "this type is not a singleton; set its SINGLETON, or use durable")
        };
        host(self, props).map(DurableSingleton::new)
    }

    /// Returns the entities of the type `D`, which needs no store.
    pub fn entity_refs<D: Durable>(
        sharding: &Sharding,
    ) -> Result<DurableEntities<D::Message>, SpawnError> {
        const { assert!(!D::SINGLETON, "this type is a singleton; use remote_durable_singleton") };
        entity_refs::<D>(sharding).map(DurableEntities)
    }

    /// Returns the singleton `D`, which needs no store.
    pub fn singleton_ref<D: Durable>(
        sharding: &Sharding,
    ) -> Result<DurableSingleton<D::Message>, SpawnError> {
        const { assert!(D::SINGLETON, "this type is not a singleton; use remote_durable") };
        entity_refs::<D>(sharding).map(DurableSingleton::new)
    }
}

impl<M> Deref for DurableEntities<M> {
    type Target = Entities<M>;

    fn deref(&self) -> &Entities<M> {
        &self.0
    }
}

impl<M> Deref for DurableSingleton<M> {
    type Target = ActorRef<M>;

    fn deref(&self) -> &ActorRef<M> {
        &self.actor
    }
}

impl<M> Clone for DurableEntities<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> Clone for DurableSingleton<M> {
    fn clone(&self) -> Self {
        Self { entities: self.entities.clone(), actor: self.actor.clone() }
    }
}

impl<M> fmt::Debug for DurableEntities<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DurableEntities").field(&self.0).finish()
    }
}

impl<M> fmt::Debug for DurableSingleton<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DurableSingleton").field(&self.entities).finish()
    }
}
