//! Choosing routees. A router actor owns the routees: see `pool`, and the cluster crate.

mod broadcast;
mod command;
mod group;
mod message_ops;
mod resizer;
mod ring;
mod route;
mod router_config;
mod router_ref;
mod router_state;
mod rule;
mod rules;
mod service_key;

pub use command::{RouteeChange, RouterCommand};
pub use group::Group;
pub use message_ops::MessageOps;
pub use resizer::Resizer;
pub use ring::{HashRing, stable_hash};
pub use router_config::{RouteeSource, Router, RouterConfig, Spread, Strategy};
pub(crate) use router_state::RouterState;
pub use rule::{Pick, Routees, Rule};
pub(crate) use rules::{RuleTypes, rule_for};
pub use service_key::ServiceKey;
