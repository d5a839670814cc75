//! Spawning actors and routers, and owning the routees of local routers.

mod publisher;
mod routee_factory;
mod router_actor;
mod spawn;

pub use publisher::RouteePublisher;
pub use routee_factory::RouteeFactory;
