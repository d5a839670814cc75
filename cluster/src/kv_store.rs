//! The key-value store that holds a voter's data: a file, or memory in a simulation.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::Failure;
use airside_core::internal::util::Lock;

pub(crate) type Rows = BTreeMap<String, Vec<u8>>;
/// The new value for each key. A value of `None` removes the row.
pub(crate) type Edits = BTreeMap<String, Option<Vec<u8>>>;

/// A durable map from keys to bytes.
pub trait KvStore: Send {
    /// Returns all rows. Only a store that is passed to `Cluster::join` has to implement this.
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
