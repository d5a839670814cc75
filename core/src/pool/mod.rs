//! Spawning actors and routers, and owning the routees of local routers.

mod group;
mod routee_factory;
mod router_actor;
mod spawn;

pub use group::Group;
pub use routee_factory::RouteeFactory;
