//! Choosing routees. Owning them is the job of a keeper: see `pool`, and the cluster crate.

mod group;
mod resizer;
mod ring;
mod router_config;
mod router_ref;
mod router_state;
mod rule;
mod rules;

pub use group::Group;
pub use resizer::Resizer;
pub use ring::{HashRing, stable_hash};
pub use router_config::{RouteeSource, Router, RouterConfig, Spread, Strategy};
pub(crate) use router_state::RouterState;
pub use router_state::{MessageOps, RouteeChange, RouterCommand};
pub use rule::{Pick, Routees, Rule};
pub(crate) use rules::{RuleTypes, rule_for};
