//! What a voter does: found or join a group, elect a leader, and as the leader keep the register.

mod active;
mod bootstrap;
mod election;
mod leader;
mod reconfigure;
mod task;

pub(super) use task::Voter;
