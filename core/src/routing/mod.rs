//! Choosing routees. Owning them is the job of a keeper: see `pool`, and the cluster crate.

mod plan;
mod resizer;
mod ring;
mod router_ref;
mod rule;
mod rules;
mod table;

pub use plan::{Plan, PlannedRoutees, Router, Spread, Strategy};
pub use resizer::Resizer;
pub use ring::{Ring, stable_hash};
pub use rule::{Pick, Routees, Rule};
pub(crate) use rules::{RuleTypes, rule_for};
pub use table::{Abilities, Change, Command, Table};
