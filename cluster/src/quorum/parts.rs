//! Splits a value that is over `max-message-size` into parts, and puts it together again.

use std::mem;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The largest value that is accepted in parts, in bytes.
const MAX_TOTAL: u64 = 256 << 20;

/// Some consecutive bytes of a value's CBOR encoding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Part {
    /// All parts of one value have the same id.
    pub(super) id: u64,
    pub(super) offset: u64,
    /// The length of the whole encoding.
    pub(super) total: u64,
    #[serde(with = "serde_bytes")]
    pub(super) bytes: Vec<u8>,
}

/// An encoded value, from which parts are cut.
pub(super) struct PartSource {
    pub(super) id: u64,
    bytes: Vec<u8>,
}

impl PartSource {
    pub(super) fn new(id: u64, value: &impl Serialize) -> Self {
        let mut bytes = Vec::new();
        ciborium::into_writer(value, &mut bytes).expect("the quorum's values are plain data");
        Self { id, bytes }
    }

    /// Returns up to `max_len` bytes from `offset` on, or `None` if there are none.
    pub(super) fn part(&self, offset: u64, max_len: usize) -> Option<Part> {
        let rest = self.bytes.get(usize::try_from(offset).ok()?..)?;
        let bytes = rest[..rest.len().min(max_len)].to_vec();
        let total = self.bytes.len() as u64;
        (!bytes.is_empty()).then_some(Part { id: self.id, offset, total, bytes })
    }
}

/// A part does not follow the previous one, or the value is too large or cannot be decoded.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct BadPart;

/// Collects the parts of one value at a time.
#[derive(Default)]
pub(super) struct Reassembly {
    id: u64,
    bytes: Vec<u8>,
}

impl Reassembly {
    pub(super) fn next_offset(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// Adds `part`, and returns the value if it is complete. A first part starts a new value.
    pub(super) fn add<T: DeserializeOwned>(&mut self, part: Part) -> Result<Option<T>, BadPart> {
        if part.offset == 0 {
            *self = Self { id: part.id, bytes: Vec::new() };
        }
        let is_next = part.id == self.id && part.offset == self.next_offset();
        if !is_next || part.bytes.is_empty() || part.total > MAX_TOTAL {
            return Err(BadPart);
        }
        self.bytes.extend(part.bytes);
        if self.next_offset() < part.total {
            return Ok(None);
        }
        ciborium::from_reader(&mem::take(&mut self.bytes)[..]).map(Some).map_err(|_| BadPart)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_consecutive_parts_of_one_value_are_put_together() {
        let source = PartSource::new(1, &"0123456789");
        let part = |offset| source.part(offset, 4).unwrap();
        let mut reassembly = Reassembly::default();
        for (part, expected) in [
            (part(4), Err(BadPart)),
            (part(0), Ok(None)),
            (part(8), Err(BadPart)),
            (Part { id: 2, ..part(4) }, Err(BadPart)),
            (Part { total: u64::MAX, ..part(4) }, Err(BadPart)),
            (part(4), Ok(None)),
            (part(8), Ok(Some("0123456789".to_owned()))),
        ] {
            assert_eq!(reassembly.add(part), expected);
        }
        assert_eq!(source.part(11, 4), None);
        assert_eq!(source.part(u64::MAX, usize::MAX), None);
    }
}
