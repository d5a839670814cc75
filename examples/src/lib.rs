//! The examples are in `src/bin`. This library only runs the manual's samples as doc tests.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/actors.md")]
mod actors {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/cluster.md")]
mod cluster {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/configuration.md")]
mod configuration {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/deploying.md")]
mod deploying {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/dispatchers.md")]
mod dispatchers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/durable.md")]
mod durable {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/projections.md")]
mod projections {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/entities.md")]
mod entities {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/from-akka.md")]
mod from_akka {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/mailboxes.md")]
mod mailboxes {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/routers.md")]
mod routers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/simulator.md")]
mod simulator {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/topics.md")]
mod topics {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/upgrades.md")]
mod upgrades {}
