//! What watchers learn when an actor ends.

use std::fmt;
use std::sync::Arc;

/// Why an actor, or one instance of it, ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// It was stopped, and handled its mailbox first. A remote actor that was gone before the
    /// watch began also has this reason.
    Stopped,
    /// It was killed, or aborted at the deadline of a shutdown.
    Killed,
    /// It failed, with this cause.
    Failed(String),
    /// Its node was removed from the cluster. The actor may still run; if the same process
    /// returns, its refs work again.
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

/// The notice that a watched actor has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Terminated {
    pub(super) path: Arc<str>,
    pub(super) reason: StopReason,
}

impl Terminated {
    /// The actor's path on its node.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Why it ended.
    pub fn reason(&self) -> &StopReason {
        &self.reason
    }
}
