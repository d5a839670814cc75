//! What a voter does: found or join a group, elect a leader, and as the leader keep the register.

mod election;
mod founding;
mod life;
mod seat;
mod steward;
mod succession;

pub(super) use life::Voter;
