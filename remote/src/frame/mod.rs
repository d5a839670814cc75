//! What travels on a stream. All of it is wire format.
//!
//! ```text
//! | head length: u32 LE | body length: u32 LE | head | body |
//! ```
//!
//! The head is a [`FrameHeader`] in bincode's standard encoding, so its first byte is its kind. A frame of
//! an unknown kind is skipped, and so are bytes at the end of a head. Later releases add to the
//! protocol in those two places.

mod codes;
mod decoder;
mod header;
#[cfg(test)]
mod tests;

pub(crate) use codes::{codec_code, codec_of, error_of, failed, stop_reason_of, terminated};
pub(crate) use decoder::{Frame, FrameDecoder, ProtocolViolation};
pub(crate) use header::{
    AskHeader, BodyInfo, FrameHeader, LoadReport, MAX_ASKS, MessageHeader, NodeInfo, Substream,
};
