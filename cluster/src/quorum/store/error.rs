//! The reasons why a voter's store cannot be used.

use std::path::{Path, PathBuf};

/// A voter's store cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the store in {folder:?} {kind}")]
pub struct StoreError {
    folder: PathBuf,
    kind: StoreErrorKind,
}

/// What is wrong with a store. Each message continues the sentence that `StoreError` starts.
#[derive(Debug, thiserror::Error)]
pub(super) enum StoreErrorKind {
    #[error("is in use by another process: stop that, or give each voter a data-dir of its own")]
    Locked,
    #[error("has the format {0}, which only a newer release of Airside can read")]
    Newer(u32),
    #[error(
        "was written by another version of the redb library ({0}). It has not been changed. Run \
         the release of Airside that wrote it"
    )]
    OtherRedbVersion(String),
    #[error(
        "is damaged ({0}). It has not been changed. Move the folder away, and this node rejoins \
         as a new voter; if most voters have lost theirs, run `airside recover`"
    )]
    Damaged(String),
    #[error("cannot be used: {0}")]
    Unusable(String),
}

impl StoreErrorKind {
    pub(super) fn in_folder(self, folder: &Path) -> StoreError {
        StoreError { folder: folder.to_owned(), kind: self }
    }
}
