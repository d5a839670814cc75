//! W3C trace context.

use std::fmt;
use std::str::FromStr;

/// A place in a distributed trace, written as a W3C `traceparent` header.
///
/// While the `tracing` target `airside::trace` is enabled at the debug level, every message carries
/// one, to other nodes too, and each handler runs in a span that has its ids.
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
    flags: u8,
}

/// Some text is not a `traceparent` header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not a W3C traceparent")]
#[non_exhaustive]
pub struct ParseTraceContextError;

impl TraceContext {
    const SAMPLED: u8 = 1;

    pub(super) fn root() -> Self {
        Self { trace_id: fastrand::u128(1..).to_be_bytes(), span_id: [0; 8], flags: Self::SAMPLED }
            .child()
    }

    pub(super) fn child(self) -> Self {
        Self { span_id: fastrand::u64(1..).to_be_bytes(), ..self }
    }

    /// The trace id, the span id and the flags. This is wire format.
    pub(crate) fn to_bytes(self) -> Vec<u8> {
        [&self.trace_id[..], &self.span_id, &[self.flags]].concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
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
        let mut field =
            |len: usize| hex::decode(fields.next().filter(|it| it.len() == 2 * len)?).ok();
        let mut read = || Some((field(1)?, [field(16)?, field(8)?, field(1)?].concat()));
        match read() {
            // A later version may have more fields.
            Some((version, bytes))
                if version != [0xff] && (version != [0] || fields.next().is_none()) =>
            {
                Self::from_bytes(&bytes).ok_or(ParseTraceContextError)
            }
            _ => Err(ParseTraceContextError),
        }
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
    fn only_a_well_formed_header_is_read() {
        let (trace, span) = ("1".repeat(32), "2".repeat(16));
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
