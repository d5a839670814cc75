//! Clusters in the simulator. `AIRSIDE_FULL_SIZE=1` gives the large tests their full size.

mod actor_phases;
mod akka;
mod asks;
mod bulk;
mod chaos;
mod cut_links;
mod durable;
mod entities;
mod flow;
mod harness;
mod load_reports;
mod logs;
mod membership;
mod methods;
mod mistakes;
mod pools;
mod scripted_actor;
mod security;
mod stuck_actors;
mod topics;
mod versions;
mod watch;
