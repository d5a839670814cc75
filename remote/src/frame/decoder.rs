//! Bytes to frames.

use std::ops::Range;

use super::header::{FrameHeader, KINDS, PREFIX};

/// The most bytes in a frame's head and body together. Larger messages come in parts.
const MAX_FRAME: usize = 1 << 20;
/// An idle stream keeps a buffer of up to this size.
const KEPT: usize = 192 << 10;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) header: FrameHeader,
    pub(crate) body: &'a [u8],
}

/// The peer does not keep to the protocol, so nothing more on this connection can be trusted.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ProtocolViolation {
    #[error("a frame of {0} bytes is over the limit of {MAX_FRAME}")]
    TooLong(u64),
    #[error("the head of a frame cannot be read")]
    BadHeader,
    #[error("a frame is out of place")]
    Unexpected,
    #[error("it sent more than it had credit for")]
    CreditExceeded,
}

#[derive(Default)]
pub(crate) struct FrameDecoder {
    buffer: Vec<u8>,
    /// Bytes at the front of `buffer` that have been decoded.
    used: usize,
    last_header: Range<usize>,
}

impl FrameDecoder {
    /// The place to append bytes from the stream.
    pub(crate) fn input(&mut self) -> &mut Vec<u8> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        if self.buffer.is_empty() {
            self.buffer.shrink_to(KEPT);
        }
        &mut self.buffer
    }

    /// The places of the next frame's head and body, if all of it has arrived.
    #[inline]
    fn peek(&self) -> Result<Option<[Range<usize>; 2]>, ProtocolViolation> {
        let Some(prefix) = self.buffer[self.used..].first_chunk() else { return Ok(None) };
        let lengths = u64::from_le_bytes(*prefix);
        let (head_len, body_len) = (lengths & u64::from(u32::MAX), lengths >> 32);
        if head_len + body_len > MAX_FRAME as u64 {
            return Err(ProtocolViolation::TooLong(head_len + body_len));
        }
        let header = self.used + PREFIX..self.used + PREFIX + head_len as usize;
        let body = header.end..header.end + body_len as usize;
        Ok((body.end <= self.buffer.len()).then_some([header, body]))
    }

    /// The next frame of a known kind, if all of it has arrived.
    pub(crate) fn next(&mut self) -> Result<Option<Frame<'_>>, ProtocolViolation> {
        while let Some([header, body]) = self.peek()? {
            (self.used, self.last_header) = (body.end, header.clone());
            if self.buffer[header.clone()].first().is_none_or(|kind| *kind < KINDS) {
                let config = bincode::config::standard().with_limit::<MAX_FRAME>();
                let header = bincode::serde::decode_from_slice(&self.buffer[header], config);
                return Ok(Some(Frame {
                    header: header.map_err(|_| ProtocolViolation::BadHeader)?.0,
                    body: &self.buffer[body],
                }));
            }
        }
        Ok(None)
    }

    /// The bytes that have arrived and are not yet decoded.
    pub(crate) fn left(&self) -> usize {
        self.buffer.len() - self.used
    }

    /// The body of the next frame, if that has at most `limit` bytes, and the same head as the one
    /// that `next` has just returned.
    #[inline]
    pub(crate) fn next_with_same_header(&mut self, limit: usize) -> Option<&[u8]> {
        let [header, body] = self.peek().ok()??;
        if body.len() > limit
            || self.buffer.get(self.last_header.clone()) != Some(&self.buffer[header])
        {
            return None;
        }
        self.used = body.end;
        Some(&self.buffer[body])
    }
}
