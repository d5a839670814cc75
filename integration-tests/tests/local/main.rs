//! Tests of the public API of `airside-core`, written as a user would use it. They are not in that
//! package, because it is optimised in dev builds, and these tests would take minutes to compile.
//!
//! The stress tests run at a reduced size unless `AIRSIDE_FULL_SIZE=1` is set.

// Helpers that the tests share.
mod child_process;
mod event_log;
mod gate;
mod logs;
#[macro_use]
mod systems;
mod worker;

mod asks;
mod auto_traits;
mod balancing;
mod calling_thread;
mod config_errors;
mod config_sources;
mod config_spellings;
mod deployment;
mod dispatcher;
mod executors;
mod extensions;
mod failure_under_load;
mod floods;
mod graceful_stops;
mod groups;
mod large_mailboxes;
mod lifecycle;
mod liveness;
mod mailboxes;
mod methods;
mod pinned;
mod pools;
mod self_events;
mod shutdown;
mod start_failures;
mod strategies;
mod supervision;
mod test_kit;
mod time_limits;
