//! Why a node could not start to look for its cluster.

use airside_core::SpawnError;
use airside_remote::{Address, ListenError};

/// Why a node could not start to look for its cluster.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// Its network could not start.
    #[error(transparent)]
    Listen(#[from] ListenError),
    /// One of its own actors could not.
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    /// It is a voter, and has nowhere to store.
    #[error("{0} is a voter, so it needs a folder: set airside.cluster.data-dir, or --data-dir")]
    NoDataDir(Address),
    /// It is a voter, and its store is refused for this reason.
    #[error("{0}")]
    Store(String),
    /// Its network thread has ended.
    #[error("the network thread has stopped")]
    Stopped,
}
