//! Why a node could not start to look for its cluster.

use airside_core::SpawnError;
use airside_remote::{Address, ListenError};

/// Why a node could not start to look for its cluster.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// The network could not start.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// One of the node's system actors could not start.
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    /// The node is a voter, but has no folder for its data.
    #[error("{0} is a voter, so it needs a folder: set airside.cluster.data-dir, or --data-dir")]
    NoDataDir(Address),
    /// The node is a voter, but its store cannot be used. The text says why.
    #[error("{0}")]
    Store(String),
    /// The network thread has ended.
    #[error("the network thread has stopped")]
    Stopped,
}
