//! A node's topics, presences and service keys.

use airside_cluster::{Listing, Presence, Topic, TopicError};
use airside_core::{ActorRef, RemoteMessage, ServiceKey};

use crate::http::TopicAccess;
use crate::node::Node;

impl Node {
    /// Returns the topic `name`, whose messages are of type `M`. A name has 1 to 1,024 bytes.
    ///
    /// ```
    /// # async fn run(node: airside::Node) -> Result<(), airside::Failure> {
    /// let news = node.topic::<String>("news");
    /// let mut feed = news.subscribe().await?;
    /// news.publish("hello".to_owned())?;
    /// while let Some(item) = feed.next().await {
    ///     match item {
    ///         Ok(message) => println!("{message}"),
    ///         Err(gap) => println!("{gap}"),
    ///     }
    /// }
    /// # Ok(())
    /// # }
    /// ```
    #[doc(alias = "pubsub", alias = "publish", alias = "subscribe")]
    pub fn topic<M: RemoteMessage + Clone + Sync>(&self, name: &str) -> Topic<M> {
        self.cluster().pubsub().topic(name)
    }

    /// Returns who is present at `name`, each with details of type `D`. Use `()` for no details. A
    /// presence is independent of the topic of the same name.
    pub fn presence<D: RemoteMessage>(&self, name: &str) -> Presence<D> {
        self.cluster().pubsub().presence(name)
    }

    /// Registers `actor` under `key`, until it stops or is deregistered. Every node then finds it in
    /// the key's [`listing`](Self::listing), and [`Group::for_key`](crate::Group::for_key) routes to
    /// it. Registering it again changes nothing.
    ///
    /// # Errors
    /// Fails if the key's name is invalid or is in use on this node with another message type, if
    /// the actor is not on this node, at `max-entries`, or if the node has stopped.
    #[doc(alias = "receptionist")]
    pub fn register<M: RemoteMessage>(
        &self,
        key: &ServiceKey<M>,
        actor: &ActorRef<M>,
    ) -> Result<(), TopicError> {
        self.cluster().pubsub().register(key, actor)
    }

    /// Ends the registration of `actor` under `key`, if there is one.
    pub fn deregister<M: RemoteMessage>(&self, key: &ServiceKey<M>, actor: &ActorRef<M>) {
        self.cluster().pubsub().deregister(key, actor);
    }

    /// Returns the actors that are registered under `key`, on any node.
    pub fn listing<M: RemoteMessage>(&self, key: &ServiceKey<M>) -> Listing<M> {
        self.cluster().pubsub().listing(key)
    }

    /// Serves the topics whose names begin with `prefix` at `/topics/NAME` on the HTTP API. Clients
    /// can publish, subscribe and be present there, with messages of type `M` as JSON.
    ///
    /// If several prefixes match a name, the longest applies.
    pub fn serve_topics<M: RemoteMessage + Clone + Sync>(&self, prefix: &str) {
        self.http_registry().topics.serve::<M>(prefix, TopicAccess::ReadAndWrite);
    }

    /// Does the same as [`serve_topics`](Self::serve_topics), but clients cannot publish.
    pub fn serve_topics_read_only<M: RemoteMessage + Clone + Sync>(&self, prefix: &str) {
        self.http_registry().topics.serve::<M>(prefix, TopicAccess::ReadOnly);
    }
}
