//! Starting a router for each deployment entry.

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
    /// A group names it as a routee.
    is_exposed: bool,
}

type StartRouter = Arc<dyn Fn(&Node, &RouterSpec) -> Result<(), SpawnError> + Send + Sync>;

/// How to start a router of each kind, whatever its message type.
#[derive(Default)]
pub(super) struct RouterDeployer {
    kinds: BTreeMap<String, StartRouter>,
    /// For entries that name none. Without it they are left to the program.
    pub(super) default_kind: Option<&'static str>,
}

impl RouterDeployer {
    /// `serve` is given each router of this kind, with its name.
    pub(super) fn add<A: Actor<Message: RemoteMessage>>(
        &mut self,
        kind: &str,
        props: &Props<A>,
        serve: impl Fn(&Node, &str, &ActorRef<A::Message>) + Send + Sync + 'static,
    ) {
        let message_ops = RouteeFactory::new(props.clone()).message_ops;
        let start = move |node: &Node, order: &RouterSpec| {
            let router = match order.is_group {
                true => node.spawn_group(
                    &order.name,
                    group_with(Router::from_config(), message_ops.clone()),
                ),
                false => node.spawn_kind(&order.name, &order.kind, Router::from_config()),
            }?;
            if order.is_exposed {
                node.expose(&router);
            }
            serve(node, &order.name, &router);
            Ok(())
        };
        self.kinds.insert(kind.to_owned(), Arc::new(start));
    }

    /// What `entries` ask for: pools first, since groups may route to them.
    pub(super) fn router_specs(
        &self,
        entries: &[Deployment],
    ) -> Result<Vec<RouterSpec>, ConfigError> {
        let mut orders = Vec::new();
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
            let (Some(name), Some(kind), Some(_)) = (name, kind, &entry.router_config) else {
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
                entries.iter().filter_map(paths_of).any(|paths| paths.contains(&entry.path));
            orders.push(RouterSpec {
                name: name.into(),
                kind: kind.into(),
                is_group: paths_of(entry).is_some(),
                is_exposed,
            });
        }
        orders.sort_by_key(|order| order.is_group);
        Ok(orders)
    }

    pub(super) fn start(&self, node: &Node, orders: &[RouterSpec]) -> Result<(), SpawnError> {
        orders.iter().try_for_each(|order| self.kinds[&order.kind](node, order))
    }
}

fn paths_of(entry: &Deployment) -> Option<&[String]> {
    match &entry.router_config.as_ref()?.routees {
        RouteeSource::Group(paths) => Some(paths),
        RouteeSource::Pool(_) => None,
    }
}
