//! A hash of the structure of a value: its variant names, field names and primitive kinds.
//!
//! bincode writes none of those, so two versions of a type could read each other's bytes as wrong
//! values. To detect that, the sender hashes the value that it encoded, and the receiver hashes the
//! value that it decoded. Primitive values and type names are not hashed. The hashes of the
//! elements of a sequence or map are added up, so their order does not matter.
//!
//! The result is wire format: no constant or string that goes into the hash may change.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};

/// A newtype with this name counts as one opaque leaf, and its content is not serialized.
pub(super) const OPAQUE: &str = "$airside::opaque";

/// The error text for a type that bincode cannot encode or decode.
pub(super) const USE_CBOR: &str = "bincode cannot carry a serde_json::Value, or serde's untagged, tag, \
    flatten or skip_serializing_if; set RemoteMessage::CODEC to Codec::Cbor";

/// Returns the schema hash of `value`, or the error that its `Serialize` impl gave.
pub(super) fn checksum<T: Serialize>(value: &T) -> Result<u32, String> {
    let hash = value.serialize(SchemaHasher).map_err(|error| error.0)?;
    Ok((mix(hash, 0) >> 32) as u32)
}

#[inline(always)]
fn mix(state: u64, part: u64) -> u64 {
    let product = (state.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}

/// Hashes a variant's name and index. Without the index, two variants that had swapped places in
/// the enum could give the same sum in a sequence.
#[inline(always)]
fn hash_variant(index: u32, variant: &str) -> u64 {
    mix(hash_name(variant), index.into())
}

/// Hashes a name with FNV-1a. Names are constants, so this is usually computed at compile time.
#[inline(always)]
fn hash_name(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// Why a value could not be hashed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct SchemaError(String);

impl ser::Error for SchemaError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

type HashResult = Result<u64, SchemaError>;

/// A serializer whose output is the hash of a value's structure.
struct SchemaHasher;

/// Hashes the fields of a struct, tuple or variant, whose order matters.
struct OrderedHasher(u64);

/// Hashes the elements of a sequence or map, whose order does not matter.
struct UnorderedHasher {
    kind: u64,
    sum: u64,
    /// The hash of the current key of a map, or 0 in a sequence.
    key: u64,
}

macro_rules! hash_primitives {
    ($($method:ident($type:ty) $kind:literal;)*) => {$(
        #[inline]
        fn $method(self, _: $type) -> HashResult {
            Ok(hash_name($kind))
        }
    )*};
}

impl Serializer for SchemaHasher {
    type Ok = u64;
    type Error = SchemaError;
    type SerializeSeq = UnorderedHasher;
    type SerializeMap = UnorderedHasher;
    type SerializeTuple = OrderedHasher;
    type SerializeTupleStruct = OrderedHasher;
    type SerializeTupleVariant = OrderedHasher;
    type SerializeStruct = OrderedHasher;
    type SerializeStructVariant = OrderedHasher;

    hash_primitives! {
        serialize_bool(bool) "bool"; serialize_char(char) "char";
        serialize_i8(i8) "i8"; serialize_i16(i16) "i16"; serialize_i32(i32) "i32";
        serialize_i64(i64) "i64"; serialize_i128(i128) "i128";
        serialize_u8(u8) "u8"; serialize_u16(u16) "u16"; serialize_u32(u32) "u32";
        serialize_u64(u64) "u64"; serialize_u128(u128) "u128";
        serialize_f32(f32) "f32"; serialize_f64(f64) "f64";
        serialize_str(&str) "str"; serialize_bytes(&[u8]) "bytes";
        serialize_unit_struct(&'static str) "unit";
    }

    #[inline]
    fn serialize_unit(self) -> HashResult {
        Ok(hash_name("unit"))
    }

    #[inline]
    fn serialize_none(self) -> HashResult {
        Ok(hash_name("none"))
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> HashResult {
        Ok(mix(hash_name("some"), value.serialize(self)?))
    }

    #[inline(always)]
    fn serialize_unit_variant(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
    ) -> HashResult {
        Ok(mix(hash_name("variant"), hash_variant(index, variant)))
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        type_name: &'static str,
        value: &T,
    ) -> HashResult {
        if type_name == OPAQUE { Ok(hash_name("opaque")) } else { value.serialize(self) }
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> HashResult {
        Ok(mix(hash_variant(index, variant), value.serialize(self)?))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<UnorderedHasher, SchemaError> {
        Ok(UnorderedHasher { kind: hash_name("seq"), sum: 0, key: 0 })
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<UnorderedHasher, SchemaError> {
        Ok(UnorderedHasher { kind: hash_name("map"), sum: 0, key: 0 })
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(hash_name("tuple")))
    }

    #[inline]
    fn serialize_tuple_struct(
        self,
        _: &'static str,
        length: usize,
    ) -> Result<OrderedHasher, SchemaError> {
        self.serialize_tuple(length)
    }

    #[inline(always)]
    fn serialize_tuple_variant(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(hash_variant(index, variant)))
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(hash_name("struct")))
    }

    #[inline(always)]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(hash_variant(index, variant)))
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, _: &T) -> HashResult {
        self.serialize_str("")
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

impl ser::SerializeSeq for UnorderedHasher {
    type Ok = u64;
    type Error = SchemaError;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), SchemaError> {
        self.sum = self.sum.wrapping_add(mix(self.key, value.serialize(SchemaHasher)?));
        Ok(())
    }

    #[inline]
    fn end(self) -> HashResult {
        Ok(mix(self.kind, self.sum))
    }
}

impl ser::SerializeMap for UnorderedHasher {
    type Ok = u64;
    type Error = SchemaError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), SchemaError> {
        self.key = key.serialize(SchemaHasher)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), SchemaError> {
        ser::SerializeSeq::serialize_element(self, value)
    }

    fn end(self) -> HashResult {
        ser::SerializeSeq::end(self)
    }
}

macro_rules! impl_ordered_hasher {
    ($($trait:ident::$method:ident($($field:ident)?);)*) => {$(
        impl ser::$trait for OrderedHasher {
            type Ok = u64;
            type Error = SchemaError;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(
                &mut self,
                $($field: &'static str,)?
                value: &T,
            ) -> Result<(), SchemaError> {
                $(self.0 = mix(self.0, hash_name($field));)?
                let part = value.serialize(SchemaHasher)?;
                self.0 = mix(self.0, part);
                Ok(())
            }

            $(fn skip_field(&mut self, $field: &'static str) -> Result<(), SchemaError> {
                Err(SchemaError(format!("{} is skipped: {USE_CBOR}", $field)))
            })?

            #[inline]
            fn end(self) -> HashResult {
                Ok(self.0)
            }
        }
    )*};
}

impl_ordered_hasher! {
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(field);
    SerializeStructVariant::serialize_field(field);
}
