//! Looking at the actors and the problems of the whole cluster, from any node.
//!
//! Each node has an inspector, which answers for that node alone. It runs on the network thread, so
//! it answers while the users' actors block their threads. `gather` asks all members' inspectors.

mod gather;
mod inspector;
mod problems;
mod protocol;

pub(crate) use gather::{KillError, actors_of_cluster, kill_actor, problems_of_cluster};
pub(crate) use inspector::start_inspector;
pub(crate) use problems::{ProblemSources, SeenProblem};
pub(crate) use protocol::{ActorSort, MAX_ACTORS};
