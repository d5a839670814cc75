//! Feeds arbitrary bytes to the parsers of topics, traces and entity headers.

use airside_core::internal::trace::TraceParent;

/// Reads `input` as each of those. Its first byte sets the size of the chunks in which it arrives.
pub fn records(input: &[u8]) {
    let Some((chunk_size, bytes)) = input.split_first() else { return };
    crate::topics::fuzz_records(bytes, usize::from(*chunk_size) + 1);
    #[cfg(feature = "entities")]
    crate::sharding::fuzz_header(bytes);
    if let Some(parent) = TraceParent::from_bytes(bytes) {
        assert_eq!(TraceParent::from_bytes(&parent.to_bytes()).as_ref(), Some(&parent));
    }
    if let Ok(text) = str::from_utf8(bytes)
        && let Some((header, state)) = text.split_once(' ')
        && let Ok(context) = header.parse()
    {
        assert!(TraceParent::from_bytes(&TraceParent::new(context, state).to_bytes()).is_some());
    }
}
