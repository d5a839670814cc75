//! Feeds arbitrary bytes to the parsers of stored rows.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::store::StoredValue;
use crate::value::from_cbor;

/// A state with every kind of content that could mislead a decoder.
#[derive(Deserialize)]
#[expect(dead_code, reason = "it is only decoded")]
enum FuzzState {
    Text(String),
    Units(Vec<()>),
    Nested(Vec<FuzzState>),
    Fields { table: BTreeMap<u64, Option<Box<FuzzState>>>, big: i128, letter: char },
}

/// Reads `input` as a stored state, message and reply.
pub fn stored(input: &[u8]) {
    let value = StoredValue { version: 1, bytes: input.to_vec() };
    value.trace();
    let _ = from_cbor::<FuzzState>(value.cbor());
    let _ = from_cbor::<ciborium::Value>(value.cbor());
    crate::entity::read_reply(input);
}
