//! Actors: what users write, and the loop that runs it.

mod cell;
mod context;
mod errands;
mod from_fn;
mod guard;
mod inbox;
mod life;
mod nursery;
mod props;
mod scrutiny;
mod spawn;
mod supervision;
mod timer_key;

pub use context::{Actor, Context, StashFull};
pub use from_fn::FnActor;
pub use nursery::Nursery;
pub use props::Props;
pub use spawn::Parent;
pub(crate) use spawn::PoolOf;
pub use supervision::Supervision;
