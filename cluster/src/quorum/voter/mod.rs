//! What a voter does: it creates or joins a Raft group, and takes part in elections. As the leader,
//! it also confirms renewals, and proposes commands and membership changes.

mod active;
mod bootstrap;
mod disk;
mod election;
mod followers;
mod heartbeat;
mod leader;
mod proposal_log;
mod reconfigure;
mod renewals;
mod responses;
mod task;

pub(super) use task::Voter;
