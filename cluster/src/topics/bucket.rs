//! The hash buckets by which nodes announce their interest in topics.

use airside_core::internal::routing::stable_hash;
use serde::{Deserialize, Serialize};

/// One of 65,536 groups of topics. The hash and the number of buckets are wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Bucket(pub(super) u16);

impl Bucket {
    /// Returns the bucket of the topic `name`, which is the low 16 bits of its hash.
    pub(super) fn of(name: &str) -> Self {
        Self(stable_hash(name.as_bytes()) as u16)
    }
}
