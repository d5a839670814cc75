//! The trace in a stored message.
//!
//! The value of a traced message is a tagged CBOR array of the trace and the message. So the trace
//! stays with the message in every store, and through the dead letters.
//!
//! ```text
//! | tag: da "Airs" | array of two: 82 | bytes: 59, length as u16 BE | trace | message |
//! ```

use airside_core::internal::trace::TraceParent;

use crate::store::StoredValue;

const PREFIX: &[u8] = b"\xdaAirs\x82\x59";

impl StoredValue {
    pub(crate) fn with_trace(self, trace: Option<TraceParent>) -> Self {
        let Some(trace) = trace.map(|trace| trace.to_bytes()) else { return self };
        let length = (trace.len() as u16).to_be_bytes();
        Self { bytes: [PREFIX, &length, &trace, &self.bytes].concat(), ..self }
    }

    fn split_trace(&self) -> Option<(&[u8], &[u8])> {
        let (length, rest) = self.bytes.strip_prefix(PREFIX)?.split_first_chunk()?;
        rest.split_at_checked(u16::from_be_bytes(*length).into())
    }

    pub(crate) fn trace(&self) -> Option<TraceParent> {
        TraceParent::from_bytes(self.split_trace()?.0)
    }

    /// Returns the CBOR of the user's value, without any trace.
    pub(crate) fn cbor(&self) -> &[u8] {
        self.split_trace().map_or(&self.bytes, |(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traced_value_has_its_golden_bytes_and_is_still_cbor() {
        let trace = TraceParent::from_bytes(&[1; 25]);
        let plain = StoredValue { version: 1, bytes: vec![7] };
        let traced = plain.clone().with_trace(trace.clone());
        assert_eq!(
            traced.bytes,
            [b"\xda\x41\x69\x72\x73\x82\x59\0\x19", &[1; 25][..], &[7]].concat()
        );
        assert!(ciborium::from_reader::<ciborium::Value, _>(&traced.bytes[..]).unwrap().is_tag());
        assert_eq!((traced.trace(), traced.cbor()), (trace, &[7][..]));
        assert_eq!((plain.trace(), plain.cbor()), (None, &[7][..]));
    }
}
