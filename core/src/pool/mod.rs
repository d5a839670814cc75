//! Spawning actors and routers, and owning the routees of local routers.

mod blueprint;
mod group;
mod keeper;
mod spawn;

pub use blueprint::Blueprint;
pub use group::Group;
