//! What a voter does: found or join a group, elect a leader, and as the leader keep the register.

mod election;
mod founding;
mod seat;
mod service;
mod steward;
mod succession;

pub(super) use service::Voter;
