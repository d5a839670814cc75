//! Starting a router for each deployment entry.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::{Blueprint, Deployment, PlannedRoutees, group_with};
use airside_core::{Actor, ActorRef, ConfigError, Props, RemoteMessage, Router, SpawnError};

use crate::node::Node;

/// A router to start.
pub(super) struct Order {
    name: String,
    kind: String,
    is_group: bool,
    /// A group names it as a routee.
    is_exposed: bool,
}

type Start = Arc<dyn Fn(&Node, &Order) -> Result<(), SpawnError> + Send + Sync>;

/// How to start a router of each kind, whatever its message type.
#[derive(Default)]
pub(super) struct Deployer {
    kinds: BTreeMap<String, Start>,
    /// For entries that name none. Without it they are left to the program.
    pub(super) default_kind: Option<&'static str>,
}

impl Deployer {
    /// `serve` is given each router of this kind, with its name.
    pub(super) fn add<A: Actor<Message: RemoteMessage>>(
        &mut self,
        kind: &str,
        props: &Props<A>,
        serve: impl Fn(&Node, &str, &ActorRef<A::Message>) + Send + Sync + 'static,
    ) {
        let abilities = Blueprint::new(props.clone()).abilities;
        let start = move |node: &Node, order: &Order| {
            let router = match order.is_group {
                true => node
                    .spawn_group(&order.name, group_with(Router::from_config(), abilities.clone())),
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
    pub(super) fn orders(&self, entries: &[Deployment]) -> Result<Vec<Order>, ConfigError> {
        let mut orders = Vec::new();
        for entry in entries {
            let name = entry.path.strip_prefix('/').filter(|name| !name.contains(['/', '*']));
            let kind = match (&entry.kind, name, &entry.plan) {
                (Some(_), None, _) => {
                    return Err(entry.error("kind", "needs a top-level path, such as /jobs"));
                }
                (Some(_), _, None) => {
                    return Err(entry.error("kind", "needs a router, such as round-robin"));
                }
                (kind, ..) => kind.as_deref().or(self.default_kind),
            };
            let (Some(name), Some(kind), Some(_)) = (name, kind, &entry.plan) else { continue };
            if !self.kinds.contains_key(kind) {
                let known: Vec<_> = self.kinds.keys().collect();
                return Err(entry.error(
                    "kind",
                    format!("there is no kind {kind:?}; this program has {known:?}"),
                ));
            }
            let is_exposed =
                entries.iter().filter_map(paths_of).any(|paths| paths.contains(&entry.path));
            orders.push(Order {
                name: name.into(),
                kind: kind.into(),
                is_group: paths_of(entry).is_some(),
                is_exposed,
            });
        }
        orders.sort_by_key(|order| order.is_group);
        Ok(orders)
    }

    pub(super) fn start(&self, node: &Node, orders: &[Order]) -> Result<(), SpawnError> {
        orders.iter().try_for_each(|order| self.kinds[&order.kind](node, order))
    }
}

fn paths_of(entry: &Deployment) -> Option<&[String]> {
    match &entry.plan.as_ref()?.routees {
        PlannedRoutees::Group(paths) => Some(paths),
        PlannedRoutees::Pool(_) => None,
    }
}
