//! Entities and singletons.

mod bulk;
mod chaos;
mod disks;
mod entity_cluster;
mod event_log;
mod late_answers;
mod messages;
mod moves;
mod quorum;
mod renewals;
mod voters;
