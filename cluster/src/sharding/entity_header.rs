//! The header in front of each message to an entity, and the mapping from ids to shards. Both are
//! wire format.
//!
//! ```text
//! | op: u8 | length of the id: u16 LE | id | message |
//! ```

use airside_core::internal::routing::stable_hash;

/// How many shards an entity type has. A singleton has one.
pub const SHARDS: u16 = 256;
/// The longest id, in bytes.
pub const MAX_ID: usize = 1024;
/// The id of every singleton.
pub const SINGLETON_ID: &str = "singleton";

/// What the owner of the shard is to do with the bytes after the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EntityOp {
    /// The bytes are a message for the entity.
    Deliver = 0,
    /// The bytes are a `StopEntity`.
    Stop = 1,
    /// The bytes are a length byte, that many bytes which identify the request, and a message. A
    /// durable entity applies the request only once.
    DeliverOnce = 2,
}

/// Returns the shard of the entity `id`, given the number of `shards` of its type.
pub fn shard_of(id: &str, shards: u16) -> u16 {
    (stable_hash(id.as_bytes()) % u64::from(shards)) as u16
}

/// Encodes a header, or returns `None` if the id is too long.
pub(super) fn write(op: EntityOp, id: &str) -> Option<Vec<u8>> {
    if id.len() > MAX_ID {
        return None;
    }
    let len = id.len() as u16;
    Some([&[op as u8][..], &len.to_le_bytes(), id.as_bytes()].concat())
}

/// Splits `body` into the op, the id and the message, or returns `None` if the header is malformed.
#[inline]
pub(super) fn read(body: &[u8]) -> Option<(EntityOp, &str, &[u8])> {
    let (&[op, low, high], rest) = body.split_first_chunk()?;
    let (id, rest) = rest.split_at_checked(u16::from_le_bytes([low, high]).into())?;
    let op = match op {
        0 => EntityOp::Deliver,
        1 => EntityOp::Stop,
        2 => EntityOp::DeliverOnce,
        _ => return None,
    };
    Some((op, str::from_utf8(id).ok()?, rest))
}

pub(super) fn is_stop(body: &[u8]) -> bool {
    body.first() == Some(&(EntityOp::Stop as u8))
}

/// Splits the bytes after a `DeliverOnce` header into the request's identity and the message.
pub(super) fn read_once(rest: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&len, rest) = rest.split_first()?;
    rest.split_at_checked(len.into())
}

/// Checks that a header which can be read is written as the same bytes.
#[cfg(feature = "fuzzing")]
pub(crate) fn fuzz_header(body: &[u8]) {
    let Some((op, id, rest)) = read(body) else { return };
    assert!(write(op, id).is_none_or(|header| [&header, rest].concat() == body));
    read_once(rest);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_never_change_their_shard() {
        let shards = ["", "a", "customer-1", "客户"].map(|id| shard_of(id, SHARDS));
        assert_eq!(shards, [215, 73, 70, 203]);
    }

    #[test]
    fn a_header_has_its_golden_bytes_and_a_malformed_header_is_rejected() {
        let bytes = write(EntityOp::Stop, "ab").unwrap();
        assert_eq!(bytes, b"\x01\x02\0ab");
        assert_eq!(read(b"\x01\x02\0abc"), Some((EntityOp::Stop, "ab", &b"c"[..])));
        assert!((0..bytes.len()).all(|len| read(&bytes[..len]).is_none()));
        assert_eq!((read(b"\x03\0\0"), read(b"\0\x01\0\xff")), (None, None));
        assert_eq!(read(b"\x02\0\0k"), Some((EntityOp::DeliverOnce, "", &b"k"[..])));
        assert_eq!(read_once(b"\x01km"), Some((&b"k"[..], &b"m"[..])));
        assert_eq!((read_once(b""), read_once(b"\x02k")), (None, None));
    }
}
