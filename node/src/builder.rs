//! Putting a node together.

use std::fmt;
use std::sync::Arc;

use airside_cluster::{Cluster, ClusterSettings, Kinds, KvStore, RemoteKind};
use airside_core::{Actor, ActorSystem, Config, Extensions, Props, RemoteMessage};
use airside_remote::{OsPlatform, Platform};

use crate::error::StartError;
use crate::http::{HttpListener, HttpSettings};
use crate::metrics::NodeMetrics;
use crate::node::{Node, Telemetry};

/// The config and the code of a node that is yet to start.
#[must_use]
#[derive(Clone)]
pub struct NodeBuilder {
    pub(crate) config: Config,
    pub(crate) extensions: Extensions,
    pub(crate) kinds: Kinds,
    pub(crate) exports_metrics: bool,
}

impl Node {
    /// Begins to describe a node.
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
    /// Lets the pools of any member start routees from `props` on this node. A later kind of the
    /// same name replaces this one. A name has at most 254 bytes, and no `/`.
    pub fn kind<A: Actor<Message: RemoteMessage>>(mut self, name: &str, props: Props<A>) -> Self {
        self.kinds.add(name, props);
        self
    }

    /// Lets this node spawn pools of a kind that only other nodes run.
    pub fn remote_kind<M: RemoteMessage>(mut self, name: &str, kind: RemoteKind<M>) -> Self {
        self.kinds.add_remote(name, &kind);
        self
    }

    /// Lets the config name `extensions`.
    pub fn extensions(self, extensions: Extensions) -> Self {
        Self { extensions, ..self }
    }

    /// Also gives the node's metrics to the recorder that the process has installed for the
    /// `metrics` crate, every two seconds. Install that first.
    pub fn export_metrics(self) -> Self {
        Self { exports_metrics: true, ..self }
    }

    /// Starts the node on the current tokio runtime. It looks for its seeds in the background, and
    /// works alone until it finds them.
    ///
    /// # Errors
    /// If the config is not valid, or a port cannot be bound; or if this node is a voter, and its
    /// store is missing from the config, damaged, in use or from a newer release.
    ///
    /// # Cancel safety
    /// Dropping the future frees the ports, but may leave idle tasks until the runtime ends.
    pub async fn start(self) -> Result<Node, StartError> {
        self.start_unready().await.inspect(|node| node.set_ready(true))
    }

    pub(crate) async fn start_unready(self) -> Result<Node, StartError> {
        let settings = ClusterSettings::read(&self.config)?;
        let listener = HttpListener::bind(HttpSettings::read(&self.config)?).await?;
        let system = ActorSystem::start_with(&settings.name, self.config.clone(), self.extensions)?;
        let machine = OsPlatform::start(&settings.remote).await;
        let machine =
            machine.map_err(|it| StartError::of_machine(format!("no network thread: {it}")))?;
        let has_metrics = listener.is_some() || self.exports_metrics;
        let metrics =
            has_metrics.then(|| Arc::new(NodeMetrics::start(&system, self.exports_metrics)));
        let node = assemble(
            (Arc::new(machine), None),
            system,
            (self.config, settings),
            self.kinds,
            Telemetry { listener, metrics },
        )
        .await?;
        tokio::spawn(node.cluster().shutdown_guard());
        Ok(node)
    }
}

pub(crate) async fn assemble(
    machine: (Arc<dyn Platform>, Option<Box<dyn KvStore>>),
    system: ActorSystem,
    (config, settings): (Config, ClusterSettings),
    kinds: Kinds,
    telemetry: Telemetry,
) -> Result<Node, StartError> {
    let (leave_delay, leave_timeout) = (settings.leave_delay, settings.leave_timeout);
    match Cluster::join(machine.0, machine.1, system.clone(), settings, kinds).await {
        Ok(cluster) => {
            Ok(Node::new(system, cluster, telemetry, (config, leave_delay, leave_timeout)))
        }
        Err(error) => {
            system.shutdown(leave_timeout).await;
            Err(StartError::of_joining(error))
        }
    }
}

impl fmt::Debug for NodeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NodeBuilder").field("kinds", &self.kinds.names()).finish_non_exhaustive()
    }
}
