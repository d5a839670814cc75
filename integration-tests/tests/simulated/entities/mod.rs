//! Entities and singletons.

mod chaos;
mod entity_cluster;
mod event_log;
mod messages;
mod moves;
mod quorum;
