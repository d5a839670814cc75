//! A deserializer that limits nesting, elements and memory.
//!
//! Without it a few bytes can overflow the stack, loop over a `Vec<()>` for hours or ask for
//! terabytes. [`BudgetedDeserializer`] wraps every nested deserializer, visitor and accessor, so
//! that the budget applies to the whole value.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

const MAX_NESTING: usize = 256;
/// How many elements are allowed beyond one for each input byte. Only elements that are encoded in
/// zero bytes need this allowance.
const FREE_ELEMENTS: usize = 1 << 20;
/// The memory that the elements of a value may take. The limit is 32 times the length of the input
/// if that is more.
const MAX_MEMORY: usize = 256 << 20;

/// How much nesting, how many elements and how much memory the decoding of one value has left.
pub(super) struct DecodeBudget {
    nesting: Cell<usize>,
    elements: Cell<usize>,
    memory: Cell<usize>,
    /// The length of the input, if strings can be borrowed from it.
    borrowable: Option<usize>,
}

impl DecodeBudget {
    /// Creates the budget for an input of `length` bytes from which strings can be borrowed.
    pub(super) fn borrowing(length: usize) -> Self {
        Self {
            nesting: Cell::new(MAX_NESTING),
            elements: Cell::new(length + FREE_ELEMENTS),
            memory: Cell::new(MAX_MEMORY.max(length.saturating_mul(32))),
            borrowable: Some(length),
        }
    }

    /// Returns a seed that deserializes a `T` within this budget.
    pub(super) fn seed<T>(&self) -> BudgetedDeserializer<'_, PhantomData<T>> {
        BudgetedDeserializer { inner: PhantomData, budget: self, is_collection: false }
    }

    #[inline]
    fn spend<E: Error>(left: &Cell<usize>, amount: usize, problem: &str) -> Result<(), E> {
        let Some(rest) = left.get().checked_sub(amount) else { return Err(E::custom(problem)) };
        left.set(rest);
        Ok(())
    }

    #[inline]
    fn nested<T, E: Error>(&self, visit: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        Self::spend(&self.nesting, 1, "it nests more than 256 deep")?;
        let result = visit();
        self.nesting.set(self.nesting.get() + 1);
        result
    }
}

/// A value that is decoded with limits on nesting and memory only. It is for a format such as CBOR,
/// which uses at least one byte for each element and grows strings as it reads them.
pub(super) struct BoundedValue<T>(pub(super) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for BoundedValue<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let budget = DecodeBudget {
            elements: Cell::new(usize::MAX),
            borrowable: None,
            ..DecodeBudget::borrowing(0)
        };
        budget.seed().deserialize(deserializer).map(Self)
    }
}

/// Wraps a serde deserializer, seed, visitor or accessor, and charges what it reads to a budget.
pub(super) struct BudgetedDeserializer<'b, T> {
    inner: T,
    budget: &'b DecodeBudget,
    /// True if the input decides how many elements there are, unlike in a struct or tuple.
    is_collection: bool,
}

impl<'b, T> BudgetedDeserializer<'b, T> {
    #[inline]
    fn wrap<U>(&self, inner: U, is_collection: bool) -> BudgetedDeserializer<'b, U> {
        BudgetedDeserializer { inner, budget: self.budget, is_collection }
    }

    /// Charges the memory of one `V`, if it is part of a collection.
    #[inline]
    fn charge_memory<V, E: Error>(&self) -> Result<(), E> {
        if !self.is_collection {
            return Ok(());
        }
        DecodeBudget::spend(&self.budget.memory, size_of::<V>(), "it would take too much memory")
    }

    /// Charges one element and its memory, if it is part of a collection.
    #[inline]
    fn charge_element<V, E: Error>(&self, element: Option<V>) -> Result<Option<V>, E> {
        if self.is_collection && element.is_some() {
            DecodeBudget::spend(&self.budget.elements, 1, "it has too many elements for its size")?;
            self.charge_memory::<V, E>()?;
        }
        Ok(element)
    }

    /// Caps a length that the input declares, so that it is safe to allocate that many elements.
    fn capped_size_hint(&self, declared: Option<usize>) -> Option<usize> {
        Some(declared?.min(self.budget.borrowable.unwrap_or(4096)))
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for BudgetedDeserializer<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        let deserializer = self.wrap(deserializer, false);
        self.inner.deserialize(deserializer)
    }
}

macro_rules! forward_deserialize {
    ($is_collection:literal: $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, D::Error> {
            let visitor = self.wrap(visitor, $is_collection);
            self.inner.$method($($argument,)* visitor)
        }
    )*};
}

/// Reads owned data as borrowed data where possible, because the declared length is then checked
/// against the input before anything is allocated.
macro_rules! borrow_if_possible {
    ($($owned:ident $borrowed:ident)*) => {$(
        #[inline]
        fn $owned<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            let visitor = self.wrap(visitor, true);
            match self.budget.borrowable {
                Some(_) => self.inner.$borrowed(visitor),
                None => self.inner.$owned(visitor),
            }
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for BudgetedDeserializer<'_, D> {
    type Error = D::Error;

    forward_deserialize! { true:
        deserialize_any() deserialize_seq() deserialize_map() deserialize_bytes()
        deserialize_ignored_any()
    }

    forward_deserialize! { false:
        deserialize_bool() deserialize_char() deserialize_str() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_option() deserialize_unit() deserialize_identifier()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple(length: usize)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    /// CBOR has one type for all floats, and serde would turn a large `f64` into an infinite `f32`.
    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if self.budget.borrowable.is_some() {
            return self.inner.deserialize_f32(visitor);
        }
        let number = f64::deserialize(self.inner)?;
        if number.is_finite() && (number as f32).is_infinite() {
            return Err(D::Error::custom(format_args!("{number:e} is too large for an f32")));
        }
        visitor.visit_f32(number as f32)
    }

    borrow_if_possible!(deserialize_string deserialize_str deserialize_byte_buf deserialize_bytes);

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! forward_visit {
    ($($method:ident($($type:ty)?))*) => {$(
        forward_visit!(@one $method $(value $type)?);
    )*};
    (@one $method:ident $($value:ident $type:ty)?) => {
        #[inline]
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        }
    };
}

macro_rules! visit_nested {
    ($($method:ident($access:ident))*) => {$(
        #[inline]
        fn $method<A: $access<'de>>(self, access: A) -> Result<V::Value, A::Error> {
            let access = self.wrap(access, self.is_collection);
            self.budget.nested(|| self.inner.$method(access))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for BudgetedDeserializer<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    forward_visit! {
        visit_bool(bool) visit_char(char) visit_f32(f32) visit_f64(f64) visit_none() visit_unit()
        visit_i8(i8) visit_i16(i16) visit_i32(i32) visit_i64(i64) visit_i128(i128)
        visit_u8(u8) visit_u16(u16) visit_u32(u32) visit_u64(u64) visit_u128(u128)
        visit_str(&str) visit_borrowed_str(&'de str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
    }

    visit_nested! {
        visit_some(Deserializer) visit_newtype_struct(Deserializer)
        visit_seq(SeqAccess) visit_map(MapAccess) visit_enum(EnumAccess)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for BudgetedDeserializer<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let element = self.inner.next_element_seed(self.wrap(seed, false))?;
        self.charge_element(element)
    }

    fn size_hint(&self) -> Option<usize> {
        self.capped_size_hint(self.inner.size_hint())
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for BudgetedDeserializer<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let key = self.inner.next_key_seed(self.wrap(seed, false))?;
        self.charge_element(key)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.charge_memory::<S::Value, A::Error>()?;
        self.inner.next_value_seed(self.wrap(seed, false))
    }

    fn size_hint(&self) -> Option<usize> {
        self.capped_size_hint(self.inner.size_hint())
    }
}

impl<'de, 'b, A: EnumAccess<'de>> EnumAccess<'de> for BudgetedDeserializer<'b, A> {
    type Error = A::Error;
    type Variant = BudgetedDeserializer<'b, A::Variant>;

    #[inline]
    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let seed = self.wrap(seed, false);
        let budget = self.budget;
        let (tag, inner) = self.inner.variant_seed(seed)?;
        Ok((tag, BudgetedDeserializer { inner, budget, is_collection: false }))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for BudgetedDeserializer<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        let seed = self.wrap(seed, false);
        self.inner.newtype_variant_seed(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        let visitor = self.wrap(visitor, false);
        self.inner.tuple_variant(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        let visitor = self.wrap(visitor, false);
        self.inner.struct_variant(fields, visitor)
    }
}
