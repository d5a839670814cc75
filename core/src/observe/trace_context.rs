//! W3C trace context.

use std::fmt;
use std::str::FromStr;

/// A position in a distributed trace, written as a W3C `traceparent` header.
///
/// While the `tracing` target `airside::trace` is enabled at the debug level, every message carries
/// a trace context, also to other nodes. Each handler then runs in a span that records the ids.
///
/// ```
/// # use airside_core::TraceContext;
/// let header = "00-0102030405060708090a0b0c0d0e0f10-1112131415161718-01";
/// assert_eq!(header.parse::<TraceContext>()?.to_string(), header);
/// # Ok::<(), airside_core::ParseTraceContextError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TraceContext {
    pub(super) trace_id: [u8; 16],
    pub(super) span_id: [u8; 8],
    pub(super) flags: u8,
}

/// The error for text that is not a valid `traceparent` header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not a W3C traceparent")]
#[non_exhaustive]
pub struct ParseTraceContextError;

impl TraceContext {
    const SAMPLED: u8 = 1;
    /// The length of the wire format.
    pub(super) const BYTES: usize = 25;

    /// Starts a new trace, with random ids.
    pub(super) fn root() -> Self {
        let trace_id = fastrand::u128(1..).to_be_bytes();
        Self { trace_id, span_id: [0; 8], flags: Self::SAMPLED }.child()
    }

    /// Returns the context of a new span in the same trace.
    pub(super) fn child(self) -> Self {
        Self { span_id: fastrand::u64(1..).to_be_bytes(), ..self }
    }

    /// Returns the wire format: the trace id, the span id and the flags.
    pub(super) fn to_bytes(self) -> Vec<u8> {
        [&self.trace_id[..], &self.span_id, &[self.flags]].concat()
    }

    /// Reads the wire format. Returns `None` if `bytes` is too short, or if an id is all zeros.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&trace_id, rest) = bytes.split_first_chunk()?;
        let (&span_id, rest) = rest.split_first_chunk()?;
        let flags = *rest.first()?;
        (trace_id != [0; 16] && span_id != [0; 8]).then_some(Self { trace_id, span_id, flags })
    }
}

impl FromStr for TraceContext {
    type Err = ParseTraceContextError;

    fn from_str(header: &str) -> Result<Self, ParseTraceContextError> {
        let mut fields = header.trim().split('-');
        let mut next_field = |byte_len: usize| {
            let text = fields.next().filter(|text| text.len() == 2 * byte_len);
            text.and_then(|text| hex::decode(text).ok()).ok_or(ParseTraceContextError)
        };
        let version = next_field(1)?;
        let trace_id = next_field(16)?;
        let span_id = next_field(8)?;
        let flags = next_field(1)?;
        // Version ff is invalid. Version 00 has exactly four fields, but a later one may have more.
        if version == [0xff] || (version == [0] && fields.next().is_some()) {
            return Err(ParseTraceContextError);
        }
        Self::from_bytes(&[trace_id, span_id, flags].concat()).ok_or(ParseTraceContextError)
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "00-{}-{}-{:02x}",
            hex::encode(self.trace_id),
            hex::encode(self.span_id),
            self.flags
        )
    }
}

impl fmt::Debug for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TraceContext").field(&format_args!("{self}")).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_traceparent_is_parsed() {
        let trace = "1".repeat(32);
        let span = "2".repeat(16);
        for (header, is_valid) in [
            (format!("00-{trace}-{span}-00"), true),
            (format!("07-{trace}-{span}-01-more"), true),
            (format!("00-{trace}-{span}-01-more"), false),
            (format!("ff-{trace}-{span}-01"), false),
            (format!("00-{}-{span}-01", "0".repeat(32)), false),
            (format!("00-{trace}-{}-01", "0".repeat(16)), false),
            (format!("00-{span}-{trace}-01"), false),
            (format!("00-{trace}-{span}-zz"), false),
        ] {
            assert_eq!(header.parse::<TraceContext>().is_ok(), is_valid, "{header}");
        }
    }
}
