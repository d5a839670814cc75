//! A checksum of the shape of a value: its variant names, field names and primitive kinds.
//!
//! bincode writes none of those, so two versions of a type can read each other's bytes as wrong
//! values. The sender sums up what it encoded, and the receiver what it decoded. Values and type
//! names are left out, and the elements of a sequence or map are added up, in any order.
//! The result is wire format.

use std::fmt;

use serde::ser::{self, Serialize, Serializer};

/// A newtype with this name counts as one opaque leaf, and what is in it is not serialized.
pub(super) const OPAQUE: &str = "$airside::opaque";

pub(super) const USE_CBOR: &str = "bincode cannot carry serde's untagged, tag, flatten or \
    skip_serializing_if; set RemoteMessage::CODEC to Codec::Cbor";

pub(super) fn checksum<T: Serialize>(value: &T) -> Result<u32, String> {
    value.serialize(SchemaHasher).map(|sum| (mix(sum, 0) >> 32) as u32).map_err(|error| error.0)
}

#[inline(always)]
fn mix(state: u64, part: u64) -> u64 {
    let product = (state.rotate_left(23) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}

/// With its index, or two variants that had swapped places would cancel out in a sum.
#[inline(always)]
fn variant_at(index: u32, variant: &str) -> u64 {
    mix(name(variant), index.into())
}

/// FNV-1a. Names are constants, so it is usually worked out at compile time.
#[inline(always)]
fn name(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct SchemaError(String);

impl ser::Error for SchemaError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

type HashResult = Result<u64, SchemaError>;

struct SchemaHasher;

/// Parts whose order matters.
struct OrderedHasher(u64);

/// Parts whose order does not.
struct UnorderedHasher {
    kind: u64,
    sum: u64,
    key: u64,
}

macro_rules! leaves {
    ($($method:ident($type:ty) $kind:literal;)*) => {$(
        #[inline]
        fn $method(self, _: $type) -> HashResult {
            Ok(name($kind))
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

    leaves! {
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
        Ok(name("unit"))
    }

    #[inline]
    fn serialize_none(self) -> HashResult {
        Ok(name("none"))
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> HashResult {
        Ok(mix(name("some"), value.serialize(self)?))
    }

    #[inline(always)]
    fn serialize_unit_variant(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
    ) -> HashResult {
        Ok(mix(name("variant"), variant_at(index, variant)))
    }

    #[inline(always)]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        type_name: &'static str,
        value: &T,
    ) -> HashResult {
        if type_name == OPAQUE { Ok(name("opaque")) } else { value.serialize(self) }
    }

    #[inline(always)]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> HashResult {
        Ok(mix(variant_at(index, variant), value.serialize(self)?))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<UnorderedHasher, SchemaError> {
        Ok(UnorderedHasher { kind: name("seq"), sum: 0, key: 0 })
    }

    #[inline]
    fn serialize_map(self, _: Option<usize>) -> Result<UnorderedHasher, SchemaError> {
        Ok(UnorderedHasher { kind: name("map"), sum: 0, key: 0 })
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(name("tuple")))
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
        Ok(OrderedHasher(variant_at(index, variant)))
    }

    #[inline]
    fn serialize_struct(self, _: &'static str, _: usize) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(name("struct")))
    }

    #[inline(always)]
    fn serialize_struct_variant(
        self,
        _: &'static str,
        index: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<OrderedHasher, SchemaError> {
        Ok(OrderedHasher(variant_at(index, variant)))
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
        key.serialize(SchemaHasher).map(|key| self.key = key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), SchemaError> {
        ser::SerializeSeq::serialize_element(self, value)
    }

    fn end(self) -> HashResult {
        ser::SerializeSeq::end(self)
    }
}

macro_rules! products {
    ($($trait:ident::$method:ident($($field:ident)?);)*) => {$(
        impl ser::$trait for OrderedHasher {
            type Ok = u64;
            type Error = SchemaError;

            #[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $($field: &'static str,)? value: &T) -> Result<(), SchemaError> {
                $(self.0 = mix(self.0, name($field));)?
                value.serialize(SchemaHasher).map(|part| self.0 = mix(self.0, part))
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

products! {
    SerializeTuple::serialize_element();
    SerializeTupleStruct::serialize_field();
    SerializeTupleVariant::serialize_field();
    SerializeStruct::serialize_field(field);
    SerializeStructVariant::serialize_field(field);
}
