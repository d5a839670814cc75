//! What a voter does: it creates or joins a Raft group, and takes part in elections. As the leader,
//! it also proposes the commands of the state machine and the membership changes.

mod active;
mod bootstrap;
mod election;
mod leader;
mod proposal_log;
mod reconfigure;
mod task;

pub(super) use task::Voter;
