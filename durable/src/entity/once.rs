//! Requests with a key, which an entity applies only once.

use airside_cluster::{Entities, once_ref};
use airside_core::internal::delivery::DeliveryError;
use airside_core::internal::wire::{ReplyChannel, SerializedMessage};
use airside_core::{ActorRef, Codec, ErrorKind, RemoteMessage};
use ring::digest::{Context, SHA256, digest};

use crate::limits::MAX_VALUE;
use crate::shard::HeldReplies;
use crate::store::{AppliedRequest, Hash, Millis};

/// The codecs of stored replies. The index is stored format.
const CODECS: [Codec; 2] = [Codec::Bincode, Codec::Cbor];

/// Returns a ref to the entity `id`, whose message is applied once for `key`. If a `body` is given,
/// a repeat with another body is refused.
pub fn keyed_ref<M: RemoteMessage>(
    entities: &Entities<M>,
    id: &str,
    key: &[u8],
    body: Option<&[u8]>,
) -> ActorRef<M> {
    let mut once = hash_key(entities.name(), id, key).to_vec();
    if let Some(body) = body {
        once.extend_from_slice(digest(&SHA256, body).as_ref());
    }
    once_ref(entities, id, &once)
}

/// The hash is stored format.
fn hash_key(entity_type: &str, id: &str, key: &[u8]) -> Hash {
    let mut hash = Context::new(&SHA256);
    for part in [entity_type.as_bytes(), id.as_bytes(), key] {
        hash.update(&(part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    hash.finish().as_ref().try_into().expect("SHA-256 has 32 bytes")
}

/// A request with a key, as its entity receives it.
pub(super) struct KeyedRequest {
    pub(super) key: Hash,
    fingerprint: Option<Vec<u8>>,
    /// The token of the request's ask.
    ask: usize,
}

impl KeyedRequest {
    /// Reads the bytes that `keyed_ref` has made.
    pub(super) fn read(once: &[u8], ask: usize) -> Option<Self> {
        let (key, rest) = once.split_first_chunk()?;
        Some(Self { key: *key, fingerprint: (!rest.is_empty()).then(|| rest.to_vec()), ask })
    }

    /// Returns the record of this request, with the reply that its handler has sent.
    pub(super) fn applied(self, replies: &HeldReplies, expires: Millis) -> AppliedRequest {
        let channel = replies.received.iter().find(|channel| channel.token() == self.ask);
        let reply = channel
            .and_then(|channel| replies.sent.iter().find_map(|reply| reply.answer_on(&**channel)));
        AppliedRequest {
            key: self.key,
            fingerprint: self.fingerprint,
            reply: reply.and_then(write_reply),
            expires,
        }
    }

    /// Answers a repeat of the request `first`.
    pub(super) fn repeat(&self, first: &AppliedRequest, mut replies: HeldReplies) {
        if let (Some(own), Some(first)) = (&self.fingerprint, &first.fingerprint)
            && own != first
        {
            return replies.fail(&DeliveryError::before_delivery(ErrorKind::KeyReused));
        }
        let index = replies.received.iter().position(|channel| channel.token() == self.ask);
        if let (Some(index), Some(reply)) = (index, first.reply.as_deref().and_then(read_reply)) {
            let channel = replies.received.remove(index);
            channel.answer(reply);
            HeldReplies::new(vec![channel]).release();
        }
        replies.fail(&DeliveryError::after_delivery(ErrorKind::AlreadyApplied));
    }
}

/// A stored reply is its codec in one byte, its schema hash in four, and its body.
fn write_reply(reply: &SerializedMessage) -> Option<Vec<u8>> {
    if !reply.reply_channels.is_empty() || reply.body.len() > MAX_VALUE {
        return None;
    }
    let codec = CODECS.iter().position(|codec| *codec == reply.codec)? as u8;
    Some([&[codec][..], &reply.schema_hash.to_le_bytes(), &reply.body].concat())
}

pub(crate) fn read_reply(bytes: &[u8]) -> Option<SerializedMessage> {
    let (codec, rest) = bytes.split_first()?;
    let (schema_hash, body) = rest.split_first_chunk()?;
    Some(SerializedMessage {
        codec: *CODECS.get(usize::from(*codec))?,
        schema_hash: u32::from_le_bytes(*schema_hash),
        body: body.to_vec(),
        reply_channels: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_and_a_stored_reply_have_their_golden_bytes() {
        assert_eq!(
            hex::encode(hash_key("account", "ann", b"k")),
            "f0e694011cd2d022ffe55f865acc5cb448bbdf48c0df9face8af0271d5971769"
        );
        assert_ne!(hash_key("account", "an", b"nk"), hash_key("account", "ann", b"k"));
        let bytes = b"\x01\x04\x03\x02\x01body";
        let reply = read_reply(bytes).unwrap();
        assert_eq!(
            (reply.codec, reply.schema_hash, &reply.body[..]),
            (Codec::Cbor, 0x0102_0304, &b"body"[..])
        );
        assert_eq!(write_reply(&reply).unwrap(), bytes);
        assert!(read_reply(b"\x02\0\0\0\0").is_none() && read_reply(b"\0\0\0\0").is_none());
    }
}
