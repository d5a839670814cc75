//! Locks, waiting, events, deadlines and log limits.

pub use crate::capacity::shrink_target;
pub use crate::events::EventPublisher;
pub use crate::observable::{Observable, wait_for};
pub use crate::sync::Lock;
pub use crate::throttle::LogThrottle;
pub use crate::time::deadline_after;
