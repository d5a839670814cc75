//! Builds and starts a node.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use airside_cluster::{Cluster, ClusterSettings, Kinds, KvStore, RemoteKind};
use airside_core::internal::config::ConfigReport;
use airside_core::{Actor, ActorSystem, Config, ConfigError, Extensions, Props, RemoteMessage};
use airside_remote::{OsPlatform, Platform};

use crate::config_check::{check_config, node_warnings};
#[cfg(feature = "durable")]
use crate::durable::NodeStore;
use crate::error::StartError;
use crate::http::{HttpListener, HttpSettings};
use crate::metrics::NodeMetrics;
use crate::node::{Node, Telemetry};

/// The config, kinds and extensions of a node that has not started yet.
#[must_use]
#[derive(Clone)]
pub struct NodeBuilder {
    pub(crate) config: Config,
    pub(crate) extensions: Extensions,
    pub(crate) kinds: Kinds,
    pub(crate) exports_metrics: bool,
}

impl Node {
    /// Returns a builder for a node with this config.
    pub fn builder(config: Config) -> NodeBuilder {
        NodeBuilder {
            config,
            extensions: Extensions::new(),
            kinds: Kinds::default(),
            exports_metrics: false,
        }
    }
}

impl NodeBuilder {
    /// Registers a kind, so that the pools of any member can start routees from `props` on this
    /// node. A later kind with the same name replaces this one. A name has at most 254 bytes, and
    /// contains no `/`.
    pub fn kind<A: Actor<Message: RemoteMessage>>(mut self, name: &str, props: Props<A>) -> Self {
        self.kinds.add(name, props);
        self
    }

    /// Lets this node spawn pools of a kind that only other nodes run.
    pub fn remote_kind<M: RemoteMessage>(mut self, name: &str, kind: RemoteKind<M>) -> Self {
        self.kinds.add_remote(name, &kind);
        self
    }

    /// Registers `extensions`, so that the config can refer to them by name.
    pub fn extensions(self, extensions: Extensions) -> Self {
        Self { extensions, ..self }
    }

    /// Also exports the node's metrics, every two seconds, to the recorder that the process has
    /// installed for the `metrics` crate. Install the recorder before the node starts.
    pub fn export_metrics(self) -> Self {
        Self { exports_metrics: true, ..self }
    }

    /// Makes the node a cluster of one, which needs no other set-up for entities. It is its own voter,
    /// and keeps the quorum's store and a SQLite store for durable entities in `folder`.
    ///
    /// This sets `airside.cluster.standalone`. If the config or `AIRSIDE_STORE` names a store, the
    /// durable entities are kept there instead.
    pub fn standalone(self, folder: impl AsRef<Path>) -> Self {
        let config = self.config.with("airside.cluster.standalone", folder.as_ref().display());
        Self { config, ..self }
    }

    /// Starts the node on the current tokio runtime. It looks for its seeds in the background, and
    /// works alone until it finds them.
    ///
    /// # Errors
    /// Fails if the config is not valid, or if a port cannot be bound. A voter also fails if it has
    /// no `data-dir`, or if its store is damaged, in use, or from a newer release. A node also
    /// fails if it cannot open the store of its durable entities.
    ///
    /// # Cancel safety
    /// Dropping the future frees the ports, but may leave idle tasks until the runtime ends.
    pub async fn start(self) -> Result<Node, StartError> {
        let node = self.start_unready().await?;
        node.set_ready(true);
        Ok(node)
    }

    /// Checks the whole config, and logs the warnings that the actor system does not log.
    pub(crate) fn checked_settings(&self) -> Result<ClusterSettings, ConfigError> {
        let (_, settings) = check_config(&self.config, &self.extensions, ConfigReport::at_start)?;
        for warning in node_warnings(&self.config, &settings)? {
            tracing::warn!("{warning}");
        }
        Ok(settings)
    }

    /// Starts the node, which reports that it is not ready until `Node::set_ready` is called.
    pub(crate) async fn start_unready(self) -> Result<Node, StartError> {
        let settings = self.checked_settings()?;
        let listener = HttpListener::bind(HttpSettings::read(&self.config)?).await?;
        #[cfg(feature = "durable")]
        let store = NodeStore::open(&self.config, &settings).await?;
        #[cfg(not(feature = "durable"))]
        check_no_store(&self.config)?;
        let system = ActorSystem::start_with(&settings.name, self.config.clone(), self.extensions)?;
        let platform = OsPlatform::start(&settings.remote).await.map_err(|error| {
            StartError::environment(format!("cannot start the network thread: {error}"))
        })?;
        let has_metrics = listener.is_some() || self.exports_metrics;
        let metrics =
            has_metrics.then(|| Arc::new(NodeMetrics::start(&system, self.exports_metrics)));
        let node = assemble(NodeParts {
            platform: Arc::new(platform),
            kv_store: None,
            #[cfg(feature = "durable")]
            store,
            system,
            config: self.config,
            settings,
            kinds: self.kinds,
            telemetry: Telemetry { listener, metrics },
        })
        .await?;
        tokio::spawn(node.cluster().shutdown_guard());
        Ok(node)
    }
}

#[cfg(not(feature = "durable"))]
pub(crate) fn check_no_store(config: &Config) -> Result<(), StartError> {
    if config.get::<String>("airside.durable.store")?.is_some_and(|store| !store.is_empty()) {
        return Err(StartError::invalid_config(
            "airside.durable.store: needs a program that is built with the durable feature of airside",
        ));
    }
    Ok(())
}

/// Everything that a real or simulated node is assembled from.
pub(crate) struct NodeParts {
    pub(crate) platform: Arc<dyn Platform>,
    /// A simulated disk, which a voter uses in place of its `data-dir`.
    pub(crate) kv_store: Option<Box<dyn KvStore>>,
    #[cfg(feature = "durable")]
    pub(crate) store: Option<NodeStore>,
    pub(crate) system: ActorSystem,
    pub(crate) config: Config,
    pub(crate) settings: ClusterSettings,
    pub(crate) kinds: Kinds,
    pub(crate) telemetry: Telemetry,
}

/// Makes the actor system a cluster member. If that fails, it shuts the actor system down.
pub(crate) async fn assemble(parts: NodeParts) -> Result<Node, StartError> {
    let NodeParts {
        platform,
        kv_store,
        system,
        config,
        settings,
        kinds,
        telemetry,
        #[cfg(feature = "durable")]
        store,
    } = parts;
    let leave_delay = settings.leave_delay;
    let leave_timeout = settings.leave_timeout;
    match Cluster::join(platform, kv_store, system.clone(), settings, kinds).await {
        Ok(cluster) => {
            let node = Node::new(system, cluster, telemetry, config, leave_delay, leave_timeout);
            #[cfg(feature = "durable")]
            if let Some(store) = store {
                node.attach_store(store);
            }
            Ok(node)
        }
        Err(error) => {
            system.shutdown(leave_timeout).await;
            Err(StartError::from_join_error(error))
        }
    }
}

impl fmt::Debug for NodeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuilder").field("kinds", &self.kinds.names()).finish_non_exhaustive()
    }
}
