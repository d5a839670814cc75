//! The message type of the stock binary's topics.

use std::sync::Arc;

use airside_core::RemoteMessage;
use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};
use serde_json::value::RawValue;

/// Any JSON value, kept as its text, so that numbers and the order of keys arrive as they were sent.
/// It is itself in JSON, and a string between nodes.
#[derive(Clone)]
pub(crate) struct JsonMessage(Arc<str>);

impl RemoteMessage for JsonMessage {
    const NAME: &'static str = "airside.json";
}

impl Serialize for JsonMessage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            let value: &RawValue = serde_json::from_str(&self.0).map_err(ser::Error::custom)?;
            value.serialize(serializer)
        } else {
            serializer.serialize_str(&self.0)
        }
    }
}

impl<'de> Deserialize<'de> for JsonMessage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            Ok(Self(Box::<RawValue>::deserialize(deserializer)?.get().into()))
        } else {
            Arc::deserialize(deserializer).map(Self)
        }
    }
}
