//! Durable entities, on the simulator's store.

mod bank;
mod cluster;
mod commits;
mod keys;
mod limits;
mod messages;
mod projections;
mod publications;
mod reminders;
mod scripted;
mod stores;
mod versions;
