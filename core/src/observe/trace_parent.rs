//! What a message carries from its sender's span to the span of its handler.

use std::sync::Arc;

use super::TraceContext;

/// The longest `tracestate` that is passed on. W3C asks every system to pass on at least this much.
const MAX_STATE_BYTES: usize = 512;
/// The bit of the options byte that stands for `is_root`.
const IS_ROOT: u8 = 1;

/// A W3C trace context with its `tracestate`.
///
/// ```text
/// | trace id: 16 | span id: 8 | flags: 1 | options: 1 | tracestate |
/// ```
///
/// The last two fields are left out if they are zero and empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub(super) context: TraceContext,
    pub(super) state: Option<Arc<str>>,
    /// Whether the sender was in no trace, and has made `context` up. OpenTelemetry then starts the
    /// trace at the handler, and its sampler decides there.
    pub(super) is_root: bool,
}

impl TraceParent {
    /// The most bytes that [`Self::to_bytes`] returns.
    pub const MAX_BYTES: usize = TraceContext::BYTES + 1 + MAX_STATE_BYTES;

    /// Combines `context` with the text of a `tracestate` header. If that is too long, its last
    /// entries are left out. If it is not printable ASCII, all of it is.
    pub fn new(context: TraceContext, state: &str) -> Self {
        let is_printable = state.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        let state = match state.trim() {
            _ if !is_printable => "",
            state if state.len() <= MAX_STATE_BYTES => state,
            state => state[..=MAX_STATE_BYTES].rsplit_once(',').map_or("", |(first, _)| first),
        };
        Self { context, state: (!state.is_empty()).then(|| state.into()), is_root: false }
    }

    /// Returns how many bytes of memory the parent takes.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.state.as_deref().map_or(0, str::len)
    }

    pub(crate) fn root() -> Self {
        Self { context: TraceContext::root(), state: None, is_root: true }
    }

    /// Returns the parent of a new trace that is not sampled.
    pub(crate) fn unsampled() -> Self {
        Self::new(TraceContext { flags: 0, ..TraceContext::root() }, "")
    }

    /// Returns the parent for the children of a new span below this parent.
    pub(super) fn child(&self) -> Self {
        Self { context: self.context.child(), state: self.state.clone(), is_root: false }
    }

    /// Returns the wire format, which stored messages use too.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.context.to_bytes();
        if self.is_root || self.state.is_some() {
            bytes.push(if self.is_root { IS_ROOT } else { 0 });
            bytes.extend_from_slice(self.state.as_deref().unwrap_or_default().as_bytes());
        }
        bytes
    }

    /// Reads the wire format. Returns `None` if the context is malformed.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let context = TraceContext::from_bytes(bytes)?;
        let (options, state) = bytes[TraceContext::BYTES..].split_first().unwrap_or((&0, &[]));
        let state = str::from_utf8(state).unwrap_or_default();
        Some(Self { is_root: options & IS_ROOT != 0, ..Self::new(context, state) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parent_has_its_golden_bytes_and_keeps_whole_entries_of_its_state() {
        let ids = "0102030405060708090a0b0c0d0e0f10-1112131415161718-01";
        let context = format!("00-{ids}").parse().unwrap();
        let long = format!("a=1,b={}", "x".repeat(MAX_STATE_BYTES));
        for (state, ending) in
            [("", ""), (" a=1 ", "00613d31"), (&long, "00613d31"), ("a=1\nERROR", ""), ("a=é", "")]
        {
            let parent = TraceParent::new(context, state);
            assert_eq!(hex::encode(parent.to_bytes()), ids.replace('-', "") + ending);
            assert_eq!(TraceParent::from_bytes(&parent.to_bytes()), Some(parent));
        }
        let root = TraceParent::root();
        assert_eq!(TraceParent::from_bytes(&root.to_bytes()), Some(root));
        assert_eq!(TraceParent::from_bytes(&[1; TraceContext::BYTES - 1]), None);
    }
}
