//! What travels on a stream. All of it is wire format.
//!
//! ```text
//! | head length: u32 LE | body length: u32 LE | head | body |
//! ```
//!
//! The head is a [`Head`] in bincode's standard encoding, so its first byte is its kind. A frame of
//! an unknown kind is skipped, and so are bytes at the end of a head. Later releases add to the
//! protocol in those two places.

mod codes;
mod decoder;
mod head;
#[cfg(test)]
mod tests;

pub(crate) use codes::{codec_code, codec_of, ended, failed, fault_of, stop_reason_of};
pub(crate) use decoder::{Decoder, Frame, Malformed};
pub(crate) use head::{Ask, Contents, Greeting, Head, Header, Lane, Load, MAX_ASKS};
