//! Encoding states, messages and events as CBOR, and decoding them without losing anything.

use std::any::type_name;
use std::fmt;
use std::sync::Arc;

use airside_core::Failure;
use airside_core::internal::wire::{LocalTarget, RefResolver, ResolvedRef, WireRef, with_refs};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};

use crate::store::StoredValue;

/// A state, message or event that another version of a durable type has stored.
pub struct Stored<'a> {
    value: &'a StoredValue,
}

impl Stored<'_> {
    /// Returns the `VERSION` of the type that stored the value.
    pub fn version(&self) -> u32 {
        self.value.version
    }

    /// Decodes the value as a `T`.
    ///
    /// # Errors
    /// Fails if the value is not a `T`, or has a field that `T` would drop.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        Ok(from_cbor(self.value.cbor())?)
    }
}

impl fmt::Debug for Stored<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored").field("version", &self.version()).finish_non_exhaustive()
    }
}

/// The versions of a durable type.
#[derive(Clone, Copy)]
pub(crate) struct Versions {
    pub(crate) written: u32,
    pub(crate) newest_readable: u32,
}

/// Encodes and decodes the values of one node.
pub(crate) struct ValueCodec {
    resolver: Arc<dyn RefResolver>,
    entity_refs_only: Arc<dyn RefResolver>,
}

impl ValueCodec {
    pub(crate) fn new(resolver: Arc<dyn RefResolver>) -> Self {
        Self { entity_refs_only: Arc::new(EntityRefsOnly(resolver.clone())), resolver }
    }

    /// Encodes `value` in at most `limit` bytes. It also decodes the result, so that a value which
    /// could never be read fails the handler that made it.
    pub(crate) fn encode<T: Serialize + DeserializeOwned>(
        &self,
        value: &T,
        version: u32,
        limit: usize,
    ) -> Result<StoredValue, String> {
        let mut bytes = Vec::with_capacity(64);
        let encoded = with_refs(&self.entity_refs_only, || {
            ciborium::into_writer(value, &mut bytes).map_err(|error| match error {
                ciborium::ser::Error::Value(text) => text,
                error => error.to_string(),
            })?;
            if bytes.len() > limit {
                return Err(format!("it has {} bytes, and the limit is {limit}", bytes.len()));
            }
            from_cbor::<T>(&bytes)
                .map(drop)
                .map_err(|why| format!("it could not be read back: {why}"))
        });
        match encoded {
            Ok(()) => Ok(StoredValue { version, bytes }),
            Err(why) => Err(format!("cannot store a {}: {why}", type_name::<T>())),
        }
    }

    /// Decodes `value`. A value of another version goes through `upgrade`.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        value: &StoredValue,
        versions: Versions,
        upgrade: impl FnOnce(Stored<'_>) -> Result<T, Failure>,
    ) -> Result<T, String> {
        let newest = versions.newest_readable.max(versions.written);
        let version = value.version;
        let decoded = with_refs(&self.resolver, || {
            if version > newest {
                Err(format!("this node reads versions up to {newest}"))
            } else if version == versions.written {
                from_cbor(value.cbor())
            } else {
                upgrade(Stored { value }).map_err(|failure| failure.to_string())
            }
        });
        decoded.map_err(|why| {
            format!("cannot read a stored {} of version {version}: {why}", type_name::<T>())
        })
    }
}

pub(crate) fn from_cbor<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, String> {
    // A string that a type reads with `deserialize_str` must fit in this buffer.
    let mut buffer = vec![0; bytes.len().max(1024)];
    match ciborium::de::from_reader_with_buffer(&mut bytes, &mut buffer) {
        Ok(NoUnknownFields(value)) if bytes.is_empty() => Ok(value),
        Ok(_) => Err(format!("{} bytes are left over", bytes.len())),
        Err(ciborium::de::Error::Semantic(_, text)) => Err(text),
        Err(ciborium::de::Error::RecursionLimitExceeded) => {
            Err("it is nested more than 256 levels deep".to_owned())
        }
        Err(_) => Err("the bytes are not valid CBOR".to_owned()),
    }
}

/// Decodes a `T`, and fails if `T` skips a field. The next write would otherwise drop that field.
struct NoUnknownFields<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for NoUnknownFields<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut unknown = None;
        let value = serde_ignored::deserialize(deserializer, |path| {
            unknown.get_or_insert_with(|| path.to_string());
        })?;
        match unknown {
            Some(field) => {
                Err(D::Error::custom(format_args!("it has the unknown field {field:?}")))
            }
            None => Ok(Self(value)),
        }
    }
}

/// Refuses to encode the ref of any actor that is not an entity, because such a ref does not outlive
/// its node.
struct EntityRefsOnly(Arc<dyn RefResolver>);

impl RefResolver for EntityRefsOnly {
    fn export(self: Arc<Self>, _: usize, _: Arc<dyn LocalTarget>) -> WireRef {
        unreachable!("`check_ref` refuses every ref that would need an export")
    }

    fn check_ref(&self, wire: Option<&WireRef>) -> Result<(), &'static str> {
        match wire {
            Some(wire) if wire.address.is_empty() => Ok(()),
            _ => Err("it holds the ref of an actor that is not an entity"),
        }
    }

    fn resolve(self: Arc<Self>, wire: WireRef, name: &'static str) -> Result<ResolvedRef, String> {
        self.0.clone().resolve(wire, name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_decoded_whole_or_not_at_all() {
        let nested = |depth| [vec![0x81; depth], vec![0]].concat();
        assert!(from_cbor::<ciborium::Value>(&nested(256)).is_ok());
        for (bytes, cause) in
            [(nested(257), "256 levels"), (vec![0, 0], "left over"), (vec![0x81], "not valid")]
        {
            let error = from_cbor::<ciborium::Value>(&bytes).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }
}
