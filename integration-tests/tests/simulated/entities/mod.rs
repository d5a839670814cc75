//! Entities and singletons.

mod bulk;
mod chaos;
mod cut_link;
mod disks;
mod entity_cluster;
mod event_log;
mod late_answers;
mod messages;
mod moves;
mod overload;
mod quorum;
mod renewals;
mod voters;
mod work_in_progress;
mod worker;
