//! Encodes values as serialized messages, and decodes them again.

use std::any::type_name;
use std::sync::Arc;

use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bounded::{BoundedValue, DecodeBudget};
use super::schema_hash::USE_CBOR;
use super::{Codec, RefResolver, RemoteMessage, SerializedMessage, schema_hash, serde_context};
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::reference::current_actor;

/// Encodes `value` into a body that starts with `body_prefix`. The result holds a reply channel for
/// each `ReplyTo` in `value`.
#[inline]
pub fn encode<T: Serialize>(
    value: &T,
    codec: Codec,
    body_prefix: &[u8],
    resolver: &Arc<dyn RefResolver>,
) -> Result<SerializedMessage, DeliveryError> {
    let mut body = Vec::with_capacity(192);
    let mut reply_channels = Vec::new();
    if !body_prefix.is_empty() {
        body.extend_from_slice(body_prefix);
    }
    let write = || run_user_code(|| to_bytes(value, codec, &mut body));
    match serde_context::enter(resolver, codec, &mut reply_channels, write) {
        Ok(schema_hash) => Ok(SerializedMessage { codec, schema_hash, body, reply_channels }),
        Err(why) => Err(codec_error::<T>(ErrorKind::Encode, &why)),
    }
}

/// Encodes a message. A user's type with the CBOR codec is also decoded once, because some of serde's
/// attributes write what they cannot read, and only the sender can return that error.
#[inline]
pub fn encode_message<M: RemoteMessage>(
    message: &M,
    body_prefix: &[u8],
    resolver: &Arc<dyn RefResolver>,
) -> Result<SerializedMessage, DeliveryError> {
    let mut serialized = encode(message, M::CODEC, body_prefix, resolver)?;
    if M::CODEC == Codec::Cbor && !M::NAME.starts_with("airside.") {
        let body = &serialized.body[body_prefix.len()..];
        let read = || run_user_code(|| from_cbor::<M>(body).map(drop));
        let decoded =
            serde_context::enter(resolver, Codec::Cbor, &mut serialized.reply_channels, read);
        // A type may write other names than it reads, on purpose, during a rolling upgrade.
        let is_about_names =
            |why: &str| why.starts_with("missing field") || why.starts_with("unknown ");
        if let Some(why) = decoded.err().filter(|why| !is_about_names(why)) {
            return Err(codec_error::<M>(
                ErrorKind::Encode,
                &format!("no node could read it: {why}"),
            ));
        }
    }
    Ok(serialized)
}

/// Decodes `serialized`. On an error, the asks in it are failed, and only `ask` is marked as not
/// delivered.
#[inline]
pub fn decode<T: Serialize + DeserializeOwned>(
    mut serialized: SerializedMessage<impl AsRef<[u8]>>,
    ask: usize,
    resolver: &Arc<dyn RefResolver>,
) -> Result<T, DeliveryError> {
    let codec = serialized.codec;
    let sender_hash = serialized.schema_hash;
    let body = serialized.body.as_ref();
    let read = || match codec {
        Codec::Cbor => from_cbor(body),
        Codec::Bincode => {
            let value = from_bincode(body)?;
            if schema_hash::checksum(&value)? == sender_hash {
                Ok(value)
            } else {
                Err("the sender has another version of this type".to_owned())
            }
        }
    };
    let decoded = serde_context::enter(resolver, codec, &mut serialized.reply_channels, || {
        run_user_code(read)
    });
    decoded.map_err(|why| {
        let error = codec_error::<T>(ErrorKind::Decode, &why);
        serialized.fail(ask, &error);
        error
    })
}

/// Runs `work`, which encodes or decodes a value that is not a message between nodes. The value may
/// hold the refs that `resolver` allows, but no `ReplyTo`. A panic becomes an error.
pub fn with_refs<R>(
    resolver: &Arc<dyn RefResolver>,
    work: impl FnOnce() -> Result<R, String>,
) -> Result<R, String> {
    let mut reply_channels = Vec::new();
    let result =
        serde_context::enter(resolver, Codec::Cbor, &mut reply_channels, || run_user_code(work));
    if reply_channels.is_empty() { result } else { Err("it holds a ReplyTo".to_owned()) }
}

#[cold]
fn codec_error<T>(kind: ErrorKind, why: &str) -> DeliveryError {
    DeliveryError::before_delivery(kind).because(format_args!("{}: {why}", type_name::<T>()))
}

/// Runs a user's serde code, and turns a panic into an error. If that code drops a half-built
/// value, the drop records no error for the asks in the value.
#[inline]
fn run_user_code<R>(work: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
    current_actor::moving(work).unwrap_or_else(|panic| Err(Failure::from_panic(panic).to_string()))
}

/// Appends the encoding of `value` to `body`. Returns the schema hash, which is 0 for CBOR.
#[inline]
fn to_bytes<T: Serialize>(value: &T, codec: Codec, body: &mut Vec<u8>) -> Result<u32, String> {
    if codec == Codec::Cbor {
        ciborium::into_writer(value, body).map_err(|error| error.to_string())?;
        return Ok(0);
    }
    let hash = schema_hash::checksum(value)?;
    match bincode::serde::encode_into_std_write(value, body, bincode::config::standard()) {
        Ok(_) => Ok(hash),
        Err(EncodeError::Serde(_)) => Err(USE_CBOR.to_owned()),
        Err(EncodeError::OtherString(text)) => Err(text),
        Err(error) => Err(error.to_string()),
    }
}

#[inline]
fn from_bincode<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let budget = DecodeBudget::borrowing(body.len());
    match bincode::serde::seed_decode_from_slice(budget.seed(), body, bincode::config::standard()) {
        Ok((value, used)) => check_fully_read(value, body.len() - used),
        Err(DecodeError::Serde(_)) => Err(USE_CBOR.to_owned()),
        Err(DecodeError::OtherString(text)) => Err(text),
        Err(error) => Err(format!("{error}; the sender has another version of this type")),
    }
}

fn from_cbor<T: DeserializeOwned>(mut body: &[u8]) -> Result<T, String> {
    // A string that a type reads with `deserialize_str` must fit in this buffer.
    let mut buffer = vec![0; body.len()];
    match ciborium::de::from_reader_with_buffer(&mut body, &mut buffer) {
        Ok(BoundedValue(value)) => check_fully_read(value, body.len()),
        Err(ciborium::de::Error::Semantic(_, text)) => Err(text),
        Err(error) => Err(error.to_string()),
    }
}

/// Returns `value` if its decoding has left no bytes over.
#[inline]
fn check_fully_read<T>(value: T, left: usize) -> Result<T, String> {
    if left == 0 {
        Ok(value)
    } else {
        Err(format!("{left} bytes are left over; the sender has another version of this type"))
    }
}
