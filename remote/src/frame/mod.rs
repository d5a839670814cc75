//! The frames that are sent on a stream. Everything in this module is wire format.
//!
//! ```text
//! | header length: u32 LE | body length: u32 LE | header | body |
//! ```
//!
//! The header is a [`FrameHeader`] in bincode's standard encoding, so its first byte is the kind of
//! the frame. A receiver skips frames of unknown kinds, and extra bytes at the end of a header.
//! Later releases can extend the protocol in those two places.

mod capabilities;
mod codes;
mod decoder;
mod header;
#[cfg(test)]
mod tests;

pub(crate) use capabilities::Capabilities;
pub use codes::{codec_code, codec_of};
pub(crate) use codes::{error_of, failed_header, stop_reason_of, terminated_header};
pub(crate) use decoder::{Frame, FrameDecoder, ProtocolViolation};
pub(crate) use header::{
    AskHeader, BodyInfo, FrameHeader, LoadReport, MAX_ASKS, MessageHeader, NodeInfo, PlainTellInfo,
    Substream,
};
