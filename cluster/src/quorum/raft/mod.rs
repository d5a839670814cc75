//! Wraps the parts of openraft that Airside uses. No other module refers to openraft.

mod convert;
mod network;
mod node;
mod runtime;
mod storage;

pub(super) use node::RaftNode;
pub(super) use runtime::RaftTasks;
