//! The operations on messages that some routing strategies need.

use std::sync::Arc;

/// Appends the consistent-hashing key of a message to a buffer.
pub(super) type HashKeyFn<M> = Arc<dyn Fn(&M, &mut Vec<u8>) + Send + Sync>;

/// The functions that clone a message and compute its hash key. Some strategies need them, and
/// they come from code because config cannot supply them.
pub struct MessageOps<M> {
    pub(crate) clone: Option<fn(&M) -> M>,
    pub(crate) hash_key: Option<HashKeyFn<M>>,
}

impl<M> Default for MessageOps<M> {
    fn default() -> Self {
        Self { clone: None, hash_key: None }
    }
}

impl<M> Clone for MessageOps<M> {
    fn clone(&self) -> Self {
        Self { clone: self.clone, hash_key: self.hash_key.clone() }
    }
}
