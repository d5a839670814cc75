//! Entities and singletons.

mod chaos;
mod chronicle;
mod messages;
mod moves;
mod quorum;
mod troupe;
