//! Where a voter's store goes: a file, or a simulator's memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::Failure;
use airside_core::internal::util::Lock;

pub(crate) type Rows = BTreeMap<String, Vec<u8>>;
/// `None` removes a row.
pub(crate) type Edits = BTreeMap<String, Option<Vec<u8>>>;

/// Rows of bytes, by key.
pub trait KvStore: Send {
    /// The rows, of a disk that is handed to a node.
    fn rows(&self) -> Rows {
        Rows::new()
    }

    /// Makes all of `edits` durable, or none.
    fn write(&mut self, edits: Edits) -> Result<(), Failure>;
}

/// A simulated node's disk. Clones share their rows.
#[derive(Clone, Default)]
pub struct MemoryKvStore(Arc<Lock<Rows>>);

impl KvStore for MemoryKvStore {
    fn rows(&self) -> Rows {
        self.0.lock().clone()
    }

    fn write(&mut self, edits: Edits) -> Result<(), Failure> {
        let mut rows = self.0.lock();
        for (key, value) in edits {
            match value {
                Some(value) => rows.insert(key, value),
                None => rows.remove(&key),
            };
        }
        Ok(())
    }
}
