//! Actors: the API that users implement, and the loop that runs their code.

mod cell;
mod context;
mod from_fn;
mod inbox;
mod instrumentation;
mod props;
mod run_loop;
mod self_events;
mod spawn;
mod start_failure;
mod stopped_hook;
mod supervised;
mod supervision;
mod time_limits;
mod timer_key;
mod work_in_progress;

pub use context::{Actor, Context, StashFull};
pub use from_fn::FnActor;
pub use props::Props;
pub(crate) use spawn::ParentPool;
pub use spawn::{Spawner, UnstartedActor};
pub use supervision::Supervision;
pub(crate) use time_limits::TimeLimits;
pub use work_in_progress::KeepAlive;
