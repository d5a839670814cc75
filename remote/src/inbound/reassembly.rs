//! Joins the `Part` frames of large messages and replies into whole bodies.

use rustc_hash::FxHashMap;

use crate::frame::Substream;
use crate::link::credit_cost;

/// The incomplete bodies on one connection. Each substream has at most one.
#[derive(Default)]
pub(super) struct Reassembler {
    bodies: FxHashMap<Substream, PartialBody>,
    /// The sum of the costs of `bodies`.
    held_bytes: usize,
}

/// The parts of one body that have arrived so far.
#[derive(Default)]
pub(super) struct PartialBody {
    /// The joined parts. This is empty if `len` is over the size limit.
    pub(super) bytes: Vec<u8>,
    /// The total size of the parts, including the parts that were discarded.
    pub(super) len: usize,
}

impl Reassembler {
    /// Returns the memory that the incomplete bodies use, including an overhead for each body.
    pub(super) fn held_bytes(&self) -> usize {
        self.held_bytes
    }

    /// Appends `part` to the incomplete body of `substream`.
    pub(super) fn add_part(&mut self, substream: Substream, part: &[u8], limit: usize) {
        let mut body = self.take(substream).unwrap_or_default();
        body.append(part, limit);
        self.held_bytes += body.cost();
        self.bodies.insert(substream, body);
    }

    /// Removes and returns the incomplete body of `substream`, if it has one.
    #[inline]
    pub(super) fn take(&mut self, substream: Substream) -> Option<PartialBody> {
        let body = self.bodies.remove(&substream)?;
        self.held_bytes -= body.cost();
        debug_assert_eq!(self.bodies.is_empty(), self.held_bytes == 0);
        Some(body)
    }
}

impl PartialBody {
    /// Appends `part`. When the body grows beyond `limit`, its bytes are discarded and only its
    /// size is counted.
    #[inline]
    pub(super) fn append(&mut self, part: &[u8], limit: usize) {
        self.len = self.len.saturating_add(part.len());
        if self.len <= limit {
            self.bytes.extend_from_slice(part);
        } else {
            self.bytes = Vec::new();
        }
    }

    #[inline]
    fn cost(&self) -> usize {
        credit_cost(self.bytes.len(), 0)
    }
}
