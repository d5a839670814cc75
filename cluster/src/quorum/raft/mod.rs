//! Raft, as much of it as Airside uses. No other module names openraft.

mod consensus;
mod convert;
mod network;
mod runtime;
mod storage;

pub(super) use consensus::Consensus;
