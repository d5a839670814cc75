//! Why a store cannot be used.

/// Why a call to the store failed. No text in it has a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// There is no connection or no answer, or the file cannot be opened.
    #[error("the store is unreachable: {0}")]
    Unreachable(String),
    /// Another writer is in the way.
    #[error("the store is locked: {0}")]
    Locked(String),
    /// The store belongs to another program or cluster.
    #[error("the store is foreign, so this node must not use it: {0}")]
    Foreign(String),
    /// The store has this format, which is from a later release.
    #[error("the store is from a newer release: it has format {0}, and this release knows {known}", known = super::identity::FORMAT)]
    Newer(i64),
    /// The file or a table is not as it should be.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// The store does not exist yet, and the caller would not create it.
    #[error("there is no store yet")]
    Missing,
    /// The database has refused a call for another reason, such as a full disk.
    #[error("the store has failed: {0}")]
    Failed(String),
}
