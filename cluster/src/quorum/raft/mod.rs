//! Raft, as much of it as Airside uses. No other module names openraft.

mod convert;
mod network;
mod node;
mod runtime;
mod storage;

pub(super) use node::RaftNode;
