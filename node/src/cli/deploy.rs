//! Starts a router for each deployment entry in the config.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::config::Deployment;
use airside_core::internal::routing::{RouteeFactory, RouteeSource, group_with};
use airside_core::{Actor, ActorRef, ConfigError, Props, RemoteMessage, Router, SpawnError};

use crate::node::Node;

/// A router to start.
pub(super) struct RouterSpec {
    name: String,
    kind: String,
    is_group: bool,
    /// Whether a group lists this router as a routee, so that other nodes must be able to find it.
    is_exposed: bool,
}

type StartRouter = Arc<dyn Fn(&Node, &RouterSpec) -> Result<(), SpawnError> + Send + Sync>;

/// Starts routers by the name of their kind, whatever the kind's message type is.
#[derive(Default)]
pub(super) struct RouterDeployer {
    kinds: BTreeMap<String, StartRouter>,
    /// The kind of the entries that name no kind. If this is `None`, the program has to start those
    /// routers itself.
    pub(super) default_kind: Option<&'static str>,
}

impl RouterDeployer {
    /// Registers a kind. `serve` is called with the name and the ref of each router of this kind,
    /// after the router has started.
    pub(super) fn add<A: Actor<Message: RemoteMessage>>(
        &mut self,
        kind: &str,
        props: &Props<A>,
        serve: impl Fn(&Node, &str, &ActorRef<A::Message>) + Send + Sync + 'static,
    ) {
        let message_ops = RouteeFactory::new(props.clone()).message_ops;
        let start = move |node: &Node, spec: &RouterSpec| {
            let router = if spec.is_group {
                node.spawn_group(
                    &spec.name,
                    group_with(Router::from_config(), message_ops.clone()),
                )?
            } else {
                node.spawn_kind(&spec.name, &spec.kind, Router::from_config())?
            };
            if spec.is_exposed {
                node.expose(&router);
            }
            serve(node, &spec.name, &router);
            Ok(())
        };
        self.kinds.insert(kind.to_owned(), Arc::new(start));
    }

    /// The routers that `entries` ask for. Pools come first, because groups may route to them.
    pub(super) fn router_specs(
        &self,
        entries: &[Deployment],
    ) -> Result<Vec<RouterSpec>, ConfigError> {
        let mut specs = Vec::new();
        for entry in entries {
            let name = entry.path.strip_prefix('/').filter(|name| !name.contains(['/', '*']));
            let kind = match (&entry.kind, name, &entry.router_config) {
                (Some(_), None, _) => {
                    return Err(entry.error("kind", "needs a top-level path, such as /jobs"));
                }
                (Some(_), _, None) => {
                    return Err(entry.error("kind", "needs a router, such as round-robin"));
                }
                (kind, ..) => kind.as_deref().or(self.default_kind),
            };
            let (Some(name), Some(kind), Some(router)) = (name, kind, &entry.router_config) else {
                continue;
            };
            if !self.kinds.contains_key(kind) {
                let known: Vec<_> = self.kinds.keys().collect();
                return Err(entry.error(
                    "kind",
                    format!("there is no kind {kind:?}; this program has {known:?}"),
                ));
            }
            let is_exposed =
                entries.iter().filter_map(group_paths).any(|paths| paths.contains(&entry.path));
            specs.push(RouterSpec {
                name: name.into(),
                kind: kind.into(),
                is_group: !matches!(router.routees, RouteeSource::Pool(_)),
                is_exposed,
            });
        }
        specs.sort_by_key(|spec| spec.is_group);
        Ok(specs)
    }

    pub(super) fn start(&self, node: &Node, specs: &[RouterSpec]) -> Result<(), SpawnError> {
        for spec in specs {
            let start_router = &self.kinds[&spec.kind];
            start_router(node, spec)?;
        }
        Ok(())
    }
}

/// The paths of the routees, if `entry` describes a group with paths.
fn group_paths(entry: &Deployment) -> Option<&[String]> {
    match &entry.router_config.as_ref()?.routees {
        RouteeSource::Group(paths) => Some(paths),
        RouteeSource::Pool(_) | RouteeSource::Key(_) => None,
    }
}
