//! Splits the bytes of a stream into frames.

use std::ops::Range;

use super::header::{FrameHeader, KIND_COUNT, PREFIX_LEN};

/// The largest size of a frame's header and body together. Larger messages are sent in parts.
const MAX_FRAME: usize = 1 << 20;
/// An idle stream keeps a buffer of up to this size.
const MAX_IDLE_BUFFER: usize = 192 << 10;

/// A decoded frame, whose body is borrowed from the decoder's buffer.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) header: FrameHeader,
    pub(crate) body: &'a [u8],
}

/// The peer has violated the protocol, so nothing more on this connection can be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProtocolViolation {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME}")]
    TooLong(u64),
    #[error("a frame header cannot be decoded")]
    BadHeader,
    #[error("the peer sent an unexpected frame")]
    Unexpected,
    #[error("the peer sent more than its credit allows")]
    CreditExceeded,
    #[error("the peer does not read the frames that answer its own")]
    NotReading,
}

/// Buffers the bytes of one stream, and decodes each frame when all of it has arrived.
#[derive(Default)]
pub(crate) struct FrameDecoder {
    buffer: Vec<u8>,
    /// The number of bytes at the front of `buffer` that have been decoded.
    consumed: usize,
    /// The position in `buffer` of the header that `next` read last.
    last_header: Range<usize>,
}

impl FrameDecoder {
    /// Discards the decoded bytes, and returns the buffer so that the caller can append new bytes.
    pub(crate) fn input(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(MAX_IDLE_BUFFER);
        }
        &mut self.buffer
    }

    /// Returns the positions of the next frame's header and body, if the whole frame has arrived.
    #[inline]
    fn peek(&self) -> Result<Option<[Range<usize>; 2]>, ProtocolViolation> {
        let Some(prefix) = self.buffer[self.consumed..].first_chunk() else { return Ok(None) };
        let lengths = u64::from_le_bytes(*prefix);
        let header_len = lengths & u64::from(u32::MAX);
        let body_len = lengths >> 32;
        if header_len + body_len > MAX_FRAME as u64 {
            return Err(ProtocolViolation::TooLong(header_len + body_len));
        }
        let header = self.consumed + PREFIX_LEN..self.consumed + PREFIX_LEN + header_len as usize;
        let body = header.end..header.end + body_len as usize;
        Ok((body.end <= self.buffer.len()).then_some([header, body]))
    }

    /// Returns the next frame, if all of it has arrived. Frames of unknown kinds are skipped.
    pub(crate) fn next(&mut self) -> Result<Option<Frame<'_>>, ProtocolViolation> {
        while let Some([header, body]) = self.peek()? {
            self.consumed = body.end;
            self.last_header = header.clone();
            // An empty header has no kind. It is not skipped, and it fails to decode.
            if self.buffer[header.clone()].first().is_none_or(|kind| *kind < KIND_COUNT) {
                let config = bincode::config::standard().with_limit::<MAX_FRAME>();
                let (header, _) = bincode::serde::decode_from_slice(&self.buffer[header], config)
                    .map_err(|_| ProtocolViolation::BadHeader)?;
                return Ok(Some(Frame { header, body: &self.buffer[body] }));
            }
        }
        Ok(None)
    }

    /// Returns the number of bytes that have arrived and are not yet decoded.
    pub(crate) fn remaining(&self) -> usize {
        self.buffer.len() - self.consumed
    }

    /// Consumes the next frame and returns its body, if the body has at most `limit` bytes and the
    /// header equals the header that `next` has just returned.
    #[inline]
    pub(crate) fn next_with_same_header(&mut self, limit: usize) -> Option<&[u8]> {
        let [header, body] = self.peek().ok()??;
        if body.len() > limit
            || self.buffer.get(self.last_header.clone()) != Some(&self.buffer[header])
        {
            return None;
        }
        self.consumed = body.end;
        Some(&self.buffer[body])
    }
}
