//! Reading a program's own settings into its types.
//!
//! A value is converted to whatever type is asked for, as in HOCON. But serde's `flatten`, `tag` and
//! `untagged` read a value before they know its type. For them, each [`Typing`] is tried in turn.

use std::fmt::Display;
use std::str::FromStr;

use config::{Value, ValueKind};
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::hocon_source::with_units;
use super::lists::items_of;
use super::{Config, ConfigError};

impl Config {
    /// Returns the value at the dotted `path`, or `None` if it is not set. This is meant for a
    /// program's own settings: Airside's defaults are not included.
    ///
    /// A `Duration` is read from text such as `5s`, and a list also from text with commas. A type that
    /// takes any value, such as `serde_json::Value`, gets a number or a boolean if it has no quotes.
    ///
    /// # Errors
    /// Fails if the value cannot be read as a `T`.
    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, ConfigError> {
        let Some((block, key)) = self.top().parent_of(path) else { return Ok(None) };
        let Some(value) = block.value(key) else { return Ok(None) };
        let read =
            |typing| serde_path_to_error::deserialize(Reader { value: value.clone(), typing });
        read(Typing::AsWritten)
            .or_else(|error| read(Typing::Text).or_else(|_| read(Typing::Guessed)).or(Err(error)))
            .map(Some)
            .map_err(|error| block.error(key, error))
    }
}

/// The type that a single value gets when the reader does not ask for one.
#[derive(Clone, Copy)]
enum Typing {
    /// A number or a boolean without quotes is one. Everything else is text.
    AsWritten,
    Text,
    /// Text that spells a number, a boolean or a duration is one, as it must be in a variable.
    Guessed,
}

struct Reader {
    value: Value,
    typing: Typing,
}

impl Reader {
    fn text(&self) -> Option<String> {
        self.value.clone().into_string().ok()
    }

    fn parse<T: FromStr>(&self, expected: impl Display) -> Result<T, Error> {
        let text = self.text().ok_or_else(|| Error::custom(format_args!("must be {expected}")))?;
        let invalid = |_| Error::custom(format_args!("must be {expected}, not {text:?}"));
        // A switch is also the number 0 or 1, as in `retries = off`.
        match self.value.clone().into_bool() {
            Ok(switch) if text.starts_with(char::is_alphabetic) => {
                u8::from(switch).to_string().parse()
            }
            _ => text.trim().parse(),
        }
        .map_err(invalid)
    }

    fn visit_items<'de, V: Visitor<'de>>(
        &self,
        items: Vec<Value>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let items = items.into_iter().map(|value| Self { value, typing: self.typing });
        SeqDeserializer::new(items).deserialize_any(visitor)
    }

    fn entries<'de>(self) -> MapDeserializer<'de, impl Iterator<Item = (Self, Self)>, Error> {
        let Self { value, typing } = self;
        let entries = value.into_table().unwrap_or_default().into_iter();
        MapDeserializer::new(entries.map(move |(key, value)| {
            (Self { value: key.into(), typing: Typing::Text }, Self { value, typing })
        }))
    }
}

/// Returns a duration as serde has it: its seconds and its nanoseconds.
fn duration_fields(text: &str) -> Option<Vec<Value>> {
    let duration = with_units(text.trim(), hocon::Config::get_duration)?;
    Some(vec![duration.as_secs().into(), duration.subsec_nanos().into()])
}

fn guess(text: &str) -> Option<ValueKind> {
    if let Ok(number) = text.parse::<i64>() {
        // Text such as `007` is a code, and not a number.
        return (number.to_string() == text).then_some(number.into());
    }
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
    number
        .map(ValueKind::Float)
        .or_else(|| with_units(text, hocon::Config::get_bool).map(ValueKind::Boolean))
        .or_else(|| duration_fields(text).map(ValueKind::Array))
}

impl IntoDeserializer<'_> for Reader {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_numbers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.parse(concat!("a number of the type ", stringify!($type)))?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let kind = match (self.typing, self.text()) {
            (Typing::Text, Some(text)) => text.into(),
            (Typing::Guessed, Some(text)) => guess(&text).unwrap_or_else(|| text.into()),
            _ => self.value.kind.clone(),
        };
        match kind {
            ValueKind::Nil => visitor.visit_unit(),
            ValueKind::Boolean(value) => visitor.visit_bool(value),
            ValueKind::I64(value) => visitor.visit_i64(value),
            ValueKind::I128(value) => visitor.visit_i128(value),
            ValueKind::U64(value) => visitor.visit_u64(value),
            ValueKind::U128(value) => visitor.visit_u128(value),
            ValueKind::Float(value) => visitor.visit_f64(value),
            ValueKind::String(value) => visitor.visit_string(value),
            ValueKind::Array(items) => self.visit_items(items, visitor),
            ValueKind::Table(_) => self.entries().deserialize_any(visitor),
        }
    }

    parse_numbers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
        deserialize_f32 visit_f32 f32, deserialize_f64 visit_f64 f64,
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(self.value.into_bool().map_err(Error::custom)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        Self { typing: Typing::Text, ..self }.deserialize_any(visitor)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value.kind {
            ValueKind::Nil => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match items_of(&self.value) {
            Some(items) => self.visit_items(items, visitor),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let is_duration = name == "Duration" && fields == ["secs", "nanos"];
        let Some(text) = self.text().filter(|_| is_duration) else {
            return self.deserialize_any(visitor);
        };
        let invalid = || Error::custom(format_args!("must be a duration such as 5s, not {text:?}"));
        self.visit_items(duration_fields(&text).ok_or_else(invalid)?, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match (self.text(), &self.value.kind) {
            (Some(variant), _) => visitor.visit_enum(variant.into_deserializer()),
            (_, ValueKind::Table(table)) if table.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.entries()))
            }
            _ => Err(Error::custom("must be the name of a variant, or a block with one key")),
        }
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct tuple_struct map identifier ignored_any
    }
}
