//! Clusters in the simulator. `AIRSIDE_FULL_SIZE=1` gives the large tests their full size.

mod akka;
mod asks;
mod chaos;
mod entities;
mod flow;
mod logs;
mod membership;
mod pools;
mod puppet;
mod security;
mod stage;
mod versions;
mod watch;
