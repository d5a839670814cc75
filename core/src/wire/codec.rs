//! Values to parcels and back.

use std::any::type_name;
use std::sync::Arc;

use bincode::error::{DecodeError, EncodeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::bounded::{Budget, Unborrowed};
use super::shape::USE_CBOR;
use super::{Codec, Directory, Parcel, session, shape};
use crate::error::{ErrorKind, Failure, Fault};
use crate::reference::scope;

/// Encodes `value` behind `preamble`. The parcel holds a copy of each reply in it.
#[inline]
pub fn encode<T: Serialize>(
    value: &T,
    codec: Codec,
    preamble: &[u8],
    directory: &Arc<dyn Directory>,
) -> Result<Parcel, Fault> {
    let (mut body, mut askers) = (Vec::with_capacity(192), Vec::new());
    if !preamble.is_empty() {
        body.extend_from_slice(preamble);
    }
    let write = || caught(|| to_bytes(value, codec, &mut body));
    match session::enter(directory, codec, &mut askers, write) {
        Ok(shape) => Ok(Parcel { codec, shape, body, askers }),
        Err(why) => Err(fault::<T>(ErrorKind::Encode, &why)),
    }
}

/// Decodes `parcel`. On an error its asks are ended, and `ask` alone counts as not delivered.
#[inline]
pub fn decode<T: Serialize + DeserializeOwned>(
    mut parcel: Parcel<impl AsRef<[u8]>>,
    ask: usize,
    directory: &Arc<dyn Directory>,
) -> Result<T, Fault> {
    let (codec, shape, body) = (parcel.codec, parcel.shape, parcel.body.as_ref());
    let read = || match codec {
        Codec::Cbor => from_cbor(body),
        Codec::Bincode => {
            let value = from_bincode(body)?;
            let differs = "the sender has another version of this type";
            if shape::checksum(&value)? == shape { Ok(value) } else { Err(differs.to_owned()) }
        }
    };
    session::enter(directory, codec, &mut parcel.askers, || caught(read)).map_err(|why| {
        let fault = fault::<T>(ErrorKind::Decode, &why);
        parcel.fail(ask, &fault);
        fault
    })
}

#[cold]
fn fault<T>(kind: ErrorKind, why: &str) -> Fault {
    Fault::before_delivery(kind).because(format_args!("{}: {why}", type_name::<T>()))
}

/// Runs a user's serde code. A half-built value that it drops must not end the asks in it.
#[inline]
fn caught<R>(work: impl FnOnce() -> Result<R, String>) -> Result<R, String> {
    scope::moving(work).unwrap_or_else(|panic| Err(Failure::from_panic(panic).to_string()))
}

/// Returns the shape.
#[inline]
fn to_bytes<T: Serialize>(value: &T, codec: Codec, body: &mut Vec<u8>) -> Result<u32, String> {
    if codec == Codec::Cbor {
        ciborium::into_writer(value, body).map_err(|error| error.to_string())?;
        return Ok(0);
    }
    let shape = shape::checksum(value)?;
    match bincode::serde::encode_into_std_write(value, body, bincode::config::standard()) {
        Ok(_) => Ok(shape),
        Err(EncodeError::Serde(_)) => Err(USE_CBOR.to_owned()),
        Err(EncodeError::OtherString(text)) => Err(text),
        Err(error) => Err(error.to_string()),
    }
}

#[inline]
fn from_bincode<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    let budget = Budget::borrowing(body.len());
    match bincode::serde::seed_decode_from_slice(budget.seed(), body, bincode::config::standard()) {
        Ok((value, used)) => all_read(value, body.len() - used),
        Err(DecodeError::Serde(_)) => Err(USE_CBOR.to_owned()),
        Err(DecodeError::OtherString(text)) => Err(text),
        Err(error) => Err(format!("{error}; the sender has another version of this type")),
    }
}

fn from_cbor<T: DeserializeOwned>(mut body: &[u8]) -> Result<T, String> {
    match ciborium::from_reader(&mut body) {
        Ok(Unborrowed(value)) => all_read(value, body.len()),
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
