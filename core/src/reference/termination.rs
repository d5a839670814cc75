//! What watchers learn when an actor terminates.

use std::fmt;
use std::sync::Arc;

/// Why an actor, or one instance of it, terminated.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// The actor was stopped, and handled its mailbox first. A remote actor that had terminated
    /// before the watch began also has this reason.
    Stopped,
    /// The actor was killed, or aborted at the deadline of a shutdown.
    Killed,
    /// The actor failed, with this cause.
    Failed(String),
    /// The actor's node was removed from the cluster. The actor may still be running. If the same
    /// process returns to the cluster, the actor's refs work again.
    NodeLost,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => f.write_str("stopped"),
            Self::Killed => f.write_str("killed"),
            Self::Failed(cause) => write!(f, "failed: {cause}"),
            Self::NodeLost => f.write_str("its node was lost"),
        }
    }
}

/// The notification that a watched actor has terminated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terminated {
    pub(super) path: Arc<str>,
    pub(super) reason: StopReason,
}

impl Terminated {
    /// Returns the actor's path on its node.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Returns why the actor terminated.
    pub fn reason(&self) -> &StopReason {
        &self.reason
    }
}
