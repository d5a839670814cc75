//! Values to parcels and back.

use std::any::type_name;
use std::sync::Arc;

use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bounded::{BoundedValue, DecodeBudget};
use super::schema_hash::USE_CBOR;
use super::{Codec, RefResolver, SerializedMessage, schema_hash, serde_context};
use crate::error::{DeliveryError, ErrorKind, Failure};
use crate::reference::current_actor;

/// Encodes `value` behind `preamble`. The parcel holds a copy of each reply in it.
#[inline]
pub fn encode<T: Serialize>(
    value: &T,
    codec: Codec,
    preamble: &[u8],
    resolver: &Arc<dyn RefResolver>,
) -> Result<SerializedMessage, DeliveryError> {
    let (mut body, mut reply_channels) = (Vec::with_capacity(192), Vec::new());
    if !preamble.is_empty() {
        body.extend_from_slice(preamble);
    }
    let write = || caught(|| to_bytes(value, codec, &mut body));
    match serde_context::enter(resolver, codec, &mut reply_channels, write) {
        Ok(schema_hash) => Ok(SerializedMessage { codec, schema_hash, body, reply_channels }),
        Err(why) => Err(error::<T>(ErrorKind::Encode, &why)),
    }
}

/// Decodes `serialized`. On an error its asks are ended, and `ask` alone counts as not delivered.
#[inline]
pub fn decode<T: Serialize + DeserializeOwned>(
    mut serialized: SerializedMessage<impl AsRef<[u8]>>,
    ask: usize,
    resolver: &Arc<dyn RefResolver>,
) -> Result<T, DeliveryError> {
    let (codec, shape, body) = (serialized.codec, serialized.schema_hash, serialized.body.as_ref());
    let read = || match codec {
        Codec::Cbor => from_cbor(body),
        Codec::Bincode => {
            let value = from_bincode(body)?;
            let differs = "the sender has another version of this type";
            if schema_hash::checksum(&value)? == shape {
                Ok(value)
            } else {
                Err(differs.to_owned())
            }
        }
    };
    serde_context::enter(resolver, codec, &mut serialized.reply_channels, || caught(read)).map_err(
        |why| {
            let error = error::<T>(ErrorKind::Decode, &why);
            serialized.fail(ask, &error);
            error
        },
    )
}

#[cold]
fn error<T>(kind: ErrorKind, why: &str) -> DeliveryError {
    DeliveryError::before_delivery(kind).because(format_args!("{}: {why}", type_name::<T>()))
}

/// Runs a user's serde code. A half-built value that it drops must not end the asks in it.
#[inline]
fn caught<R>(work: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
    current_actor::moving(work).unwrap_or_else(|panic| Err(Failure::from_panic(panic).to_string()))
}

/// Returns the shape.
#[inline]
fn to_bytes<T: Serialize>(value: &T, codec: Codec, body: &mut Vec<u8>) -> Result<u32, String> {
    if codec == Codec::Cbor {
        ciborium::into_writer(value, body).map_err(|error| error.to_string())?;
        return Ok(0);
    }
    let shape = schema_hash::checksum(value)?;
    match bincode::serde::encode_into_std_write(value, body, bincode::config::standard()) {
        Ok(_) => Ok(shape),
        Err(EncodeError::Serde(_)) => Err(USE_CBOR.to_owned()),
        Err(EncodeError::OtherString(text)) => Err(text),
        Err(error) => Err(error.to_string()),
    }
}

#[inline]
fn from_bincode<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let budget = DecodeBudget::borrowing(body.len());
    match bincode::serde::seed_decode_from_slice(budget.seed(), body, bincode::config::standard()) {
        Ok((value, used)) => all_read(value, body.len() - used),
        Err(DecodeError::Serde(_)) => Err(USE_CBOR.to_owned()),
        Err(DecodeError::OtherString(text)) => Err(text),
        Err(error) => Err(format!("{error}; the sender has another version of this type")),
    }
}

fn from_cbor<T: DeserializeOwned>(mut body: &[u8]) -> Result<T, String> {
    match ciborium::from_reader(&mut body) {
        Ok(BoundedValue(value)) => all_read(value, body.len()),
        Err(ciborium::de::Error::Semantic(_, text)) => Err(text),
        Err(error) => Err(error.to_string()),
    }
}

#[inline]
fn all_read<T>(value: T, left: usize) -> Result<T, String> {
    match left {
        0 => Ok(value),
        _ => {
            Err(format!("{left} bytes are left over; the sender has another version of this type"))
        }
    }
}
