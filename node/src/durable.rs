//! A node's durable entities and projections.

use std::sync::Arc;

use airside_cluster::ClusterSettings;
use airside_core::internal::actors::spawn_config_error;
use airside_core::{Config, SpawnError};
use airside_durable::{
    Durable, DurableEntities, DurableProps, DurableRuntime, DurableSettings, DurableSingleton,
    OpenStore, Projection, ProjectionRef, StoreLocation, view_ref,
};
use serde::de::IgnoredAny;

use crate::error::StartError;
use crate::http::NO_VOTERS;
use crate::node::Node;

const NO_STORE: &str = "durable entities need a store: set airside.durable.store (--store), or run \
    a single node with airside.cluster.standalone (--standalone DIR)";

/// A store that a node has opened, and the settings with which it is used.
pub(crate) struct NodeStore {
    pub(crate) store: OpenStore,
    pub(crate) settings: DurableSettings,
}

impl NodeStore {
    /// Checks the settings, and returns the store that they name.
    pub(crate) fn location(
        config: &Config,
        cluster: &ClusterSettings,
    ) -> Result<Option<StoreLocation>, StartError> {
        DurableSettings::read(config)?;
        let quorum = &cluster.quorum;
        let location = DurableSettings::store_location(config, quorum.standalone.as_deref())?;
        if location.is_some() && quorum.voters.is_empty() && quorum.standalone.is_none() {
            return Err(StartError::invalid_config(format!(
                "airside.durable.store is set, but {NO_VOTERS}, as with --standalone DIR"
            )));
        }
        Ok(location)
    }

    pub(crate) async fn open(
        config: &Config,
        cluster: &ClusterSettings,
    ) -> Result<Option<Self>, StartError> {
        let Some(location) = Self::location(config, cluster)? else { return Ok(None) };
        let store = location.open().await;
        let store = store
            .map_err(|error| StartError::environment(format!("cannot use {location}: {error}")))?;
        tracing::info!("durable entities are stored in {location}");
        Ok(Some(Self { store, settings: DurableSettings::read(config)? }))
    }
}

impl Node {
    /// Hosts the durable entities of the type `D`, and returns a handle that reaches them on any
    /// node. `factory` makes the part of an entity that is not stored.
    ///
    /// This method waits for neither the quorum nor the store. Messages wait until both are there.
    ///
    /// ```
    /// # use airside::*;
    /// struct Cart;
    ///
    /// impl Durable for Cart {
    ///     const NAME: &'static str = "cart";
    ///     type Message = String;
    ///     type State = Vec<String>;
    ///     type Event = ();
    ///
    ///     async fn handle(
    ///         &mut self,
    ///         item: String,
    ///         items: &mut State<Vec<String>>,
    ///         _: &mut DurableContext<Self>,
    ///     ) -> Result<(), Failure> {
    ///         items.push(item);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// fn shop(node: &Node) -> Result<(), Failure> {
    ///     let carts = node.durable(|| Cart)?;
    ///     Ok(carts.get("customer-7").tell("tea".into())?)
    /// }
    /// ```
    ///
    /// # Errors
    /// Fails if the node has no store, if the type's name is not valid, and for the same reasons as
    /// [`entities`](Self::entities).
    #[doc(alias = "persistent", alias = "persistence")]
    pub fn durable<D: Durable>(
        &self,
        factory: impl Into<DurableProps<D>>,
    ) -> Result<DurableEntities<D::Message>, SpawnError> {
        self.runtime_for(D::NAME)?.host_entities(factory.into())
    }

    /// Offers to host the durable singleton `D`, and returns a handle that reaches it on any node.
    ///
    /// # Errors
    /// Fails for the same reasons as [`durable`](Self::durable).
    pub fn durable_singleton<D: Durable>(
        &self,
        factory: impl Into<DurableProps<D>>,
    ) -> Result<DurableSingleton<D::Message>, SpawnError> {
        self.runtime_for(D::NAME)?.host_singleton(factory.into())
    }

    /// Returns a handle to the durable entities of the type `D`, without hosting any. This node needs
    /// no store for it.
    ///
    /// # Errors
    /// Fails for the same reasons as [`remote_entities`](Self::remote_entities).
    pub fn remote_durable<D: Durable>(&self) -> Result<DurableEntities<D::Message>, SpawnError> {
        DurableRuntime::entity_refs::<D>(self.sharding(D::NAME)?)
    }

    /// Returns a handle to the durable singleton `D`, without offering to host it.
    ///
    /// # Errors
    /// Fails for the same reasons as [`remote_singleton`](Self::remote_singleton).
    pub fn remote_durable_singleton<D: Durable>(
        &self,
    ) -> Result<DurableSingleton<D::Message>, SpawnError> {
        DurableRuntime::singleton_ref::<D>(self.sharding(D::NAME)?)
    }

    /// Offers to run the projection `P`, and returns a handle that reaches it on any node. It runs on
    /// one of the nodes that offer it, and goes on from its stored positions.
    ///
    /// # Errors
    /// Fails for the same reasons as [`durable`](Self::durable).
    pub fn projection<P: Projection>(
        &self,
        factory: impl Into<DurableProps<P>>,
    ) -> Result<ProjectionRef<P>, SpawnError> {
        self.runtime_for(P::NAME)?.host_projection(factory.into())
    }

    /// Answers `POST /ask/{name}` with the view of `projection`, as JSON. The name is its `NAME`, and the
    /// request needs no body.
    pub fn serve_projection<P: Projection>(&self, projection: &ProjectionRef<P>) {
        self.serve(P::NAME, &view_ref(projection), |_: IgnoredAny, reply| reply);
    }

    fn runtime_for(&self, name: &str) -> Result<&Arc<DurableRuntime>, SpawnError> {
        self.durable_runtime().ok_or_else(|| spawn_config_error(&format!("/{name}"), NO_STORE))
    }
}
