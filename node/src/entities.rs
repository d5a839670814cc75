//! A node's entities and singletons.

use airside_cluster::{Entities, EntityProps, Sharding};
use airside_core::internal::actors::spawn_config_error;
use airside_core::{Actor, ActorRef, RemoteMessage, ReplyTo, SpawnError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::http::{HttpMethods, JsonAsk, NO_VOTERS};
use crate::node::Node;

impl Node {
    /// Hosts entities of the type `name`, and returns a handle that reaches them on any node.
    ///
    /// Each id has at most one instance in the cluster at a time. An entity starts on its first
    /// message, is passivated when it is idle, and moves when nodes join and leave. Its state is
    /// not kept: load it in the factory, and guard writes with the [fence](crate::Entity::fence).
    ///
    /// This method does not wait for the quorum. Messages are buffered until there is one.
    ///
    /// ```
    /// # use airside::*;
    /// struct Cart(Vec<String>);
    ///
    /// impl Actor for Cart {
    ///     type Message = String;
    ///
    ///     async fn handle(&mut self, item: String, _: &mut Context<Self>) -> Result<(), Failure> {
    ///         self.0.push(item);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// fn shop(node: &Node) -> Result<(), Failure> {
    ///     let carts = node.entities("carts", async |_: Entity| Ok(Cart(Vec::new())))?;
    ///     Ok(carts.get("customer-7").tell("tea".into())?)
    /// }
    /// ```
    ///
    /// # Errors
    /// Fails for the same reasons as [`remote_entities`](Self::remote_entities), and for the same
    /// reasons as [`ActorSystem::spawn`](crate::ActorSystem::spawn) at `/name`.
    pub fn entities<A: Actor<Message: RemoteMessage>>(
        &self,
        name: &str,
        factory: impl Into<EntityProps<A>>,
    ) -> Result<Entities<A::Message>, SpawnError> {
        self.sharding(name)?.entities(name, factory.into())
    }

    /// Offers to host the singleton `name`, and returns a ref that reaches it on any node.
    ///
    /// A singleton is an entity that always runs. It moves only when its node leaves or is lost.
    ///
    /// # Errors
    /// Fails for the same reasons as [`entities`](Self::entities).
    pub fn singleton<A: Actor<Message: RemoteMessage>>(
        &self,
        name: &str,
        props: impl Into<EntityProps<A>>,
    ) -> Result<ActorRef<A::Message>, SpawnError> {
        self.sharding(name)?.singleton(name, props.into())
    }

    /// Returns a handle to the entities of the type `name`, without hosting any on this node.
    ///
    /// # Errors
    /// Fails if `airside.cluster.voters` is not set. Also fails if this node has already registered
    /// `name` with another message type or as a singleton, or if it has already registered 256
    /// entity types and singletons.
    pub fn remote_entities<M: RemoteMessage>(&self, name: &str) -> Result<Entities<M>, SpawnError> {
        self.sharding(name)?.entity_refs(name)
    }

    /// Returns a ref to the singleton `name`, without offering to host it.
    ///
    /// # Errors
    /// Fails for the same reasons as [`remote_entities`](Self::remote_entities), except that `name`
    /// must not be registered as an entity type.
    pub fn remote_singleton<M: RemoteMessage>(
        &self,
        name: &str,
    ) -> Result<ActorRef<M>, SpawnError> {
        self.sharding(name)?.singleton_ref(name)
    }

    /// The address of the quorum's leader, or `None` while no leader answers this node.
    pub fn quorum_leader(&self) -> Option<String> {
        self.cluster().sharding()?.leader()
    }

    /// Answers `POST /entities/{type}/{id}` on the HTTP API, as [`serve`](Self::serve) does.
    ///
    /// A durable entity applies a request with an `Idempotency-Key` header only once.
    pub fn serve_entities<M, R, T>(
        &self,
        entities: &Entities<M>,
        request: impl Fn(R, ReplyTo<T>) -> M + Send + Sync + 'static,
    ) where
        M: RemoteMessage,
        R: DeserializeOwned + Send + 'static,
        T: Serialize + Send + 'static,
    {
        self.http_registry().entities.serve(entities.name(), self.entity_finder(entities), request);
    }

    /// Answers `POST /entities/{type}/{id}` as [`serve_methods`](Self::serve_methods) does, and with the
    /// `Idempotency-Key` of [`serve_entities`](Self::serve_entities).
    pub fn serve_entity_methods<M: RemoteMessage + HttpMethods>(&self, entities: &Entities<M>) {
        let find = self.entity_finder(entities);
        self.http_registry().entities.serve_with(entities.name(), find, M::answer);
    }

    /// Returns a function that gives the ref for an HTTP request.
    fn entity_finder<M: RemoteMessage>(
        &self,
        entities: &Entities<M>,
    ) -> impl Fn(&JsonAsk) -> ActorRef<M> + Send + Sync + use<M> {
        let handle = entities.clone();
        #[cfg(feature = "durable")]
        let cluster = self.cluster().clone();
        move |ask: &JsonAsk| {
            #[cfg(feature = "durable")]
            if let Some(key) = &ask.idempotency_key
                && cluster.sharding().is_some_and(|sharding| !sharding.is_plain_type(handle.name()))
            {
                return airside_durable::keyed_ref(
                    &handle,
                    &ask.entity_id,
                    key.as_bytes(),
                    Some(&ask.body),
                );
            }
            handle.get(&ask.entity_id)
        }
    }

    pub(crate) fn sharding(&self, name: &str) -> Result<&Sharding, SpawnError> {
        self.cluster().sharding().ok_or_else(|| spawn_config_error(&format!("/{name}"), NO_VOTERS))
    }
}
