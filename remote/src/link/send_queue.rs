//! Frames that wait for the data stream.
//!
//! Each lane is a queue of segments, and lanes take turns a segment at a time. So a large message
//! delays its own target only. A barrier is a frame that waits for all that was queued before it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::frame::{FrameHeader, Substream};

/// A segment takes no more frames once it has this many bytes. It is also the size of a part.
pub(super) const SEGMENT: usize = 16 << 10;
/// How much one write takes, unless less is waiting.
const WRITE: usize = 64 << 10;

/// Whom a lane's messages are for, should they become dead letters.
#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) path: Arc<str>,
    pub(crate) message: &'static str,
}

#[derive(Default)]
struct SendSegment {
    /// Rises across lanes and barriers.
    serial: u64,
    bytes: Vec<u8>,
    /// The messages that end in this segment, and their asks.
    messages: usize,
    asks: Vec<u64>,
    /// The codec and shape of the last frame if that is a plain tell, and where its head is.
    plain: Option<((u8, u32), Range<usize>)>,
}

#[derive(Default)]
struct SubstreamQueue {
    segments: VecDeque<SendSegment>,
    destination: Option<Destination>,
    /// The bytes that have left it.
    taken: usize,
}

#[derive(Default)]
pub(super) struct SendQueue {
    /// No queue in here is empty.
    substreams: FxHashMap<Substream, SubstreamQueue>,
    turns: VecDeque<Substream>,
    barriers: VecDeque<SendSegment>,
    serial: u64,
    reply_bytes: usize,
}

/// A frame whose body may be too large for one segment. Making it copies all but the last piece,
/// which is why that is done before the link is locked.
pub(super) struct OutgoingFrame<'a> {
    substream: Substream,
    parts: Vec<Vec<u8>>,
    header: FrameHeader,
    tail: &'a [u8],
}

impl<'a> OutgoingFrame<'a> {
    #[inline]
    pub(super) fn new(substream: Substream, header: FrameHeader, body: &'a [u8]) -> Self {
        if body.len() <= SEGMENT {
            return Self { substream, parts: Vec::new(), header, tail: body };
        }
        let (front, tail) = body.split_at((body.len() - 1) / SEGMENT * SEGMENT);
        let parts =
            front.chunks(SEGMENT).map(|part| FrameHeader::Part { substream }.frame(part)).collect();
        Self { substream, parts, header, tail }
    }

    pub(super) fn reply(ask: u64, header: FrameHeader, body: &'a [u8]) -> Self {
        let substream =
            if body.len() > SEGMENT { Substream::LargeReply(ask) } else { Substream::Replies };
        Self::new(substream, header, body)
    }
}

/// What never reached the stream.
#[derive(Default)]
pub(super) struct UnsentMessages {
    pub(super) messages: Vec<(Destination, usize)>,
    pub(super) asks: Vec<u64>,
}

impl SendQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty() && self.barriers.is_empty()
    }

    pub(super) fn reply_bytes(&self) -> usize {
        self.reply_bytes
    }

    /// In a flood of tells each head is the same as the last, and need not be built. This queues a
    /// plain tell of `contents` if that is so, and says whether it did.
    #[inline]
    pub(super) fn push_same_header(
        &mut self,
        target: u64,
        contents: (u8, u32),
        body: &[u8],
    ) -> bool {
        let last = self
            .substreams
            .get_mut(&Substream::Target(target))
            .and_then(|it| it.segments.back_mut());
        let Some(SendSegment { plain: Some((known, place)), bytes, messages, .. }) = last else {
            return false;
        };
        let is_alike = *known == contents && bytes.len() < SEGMENT && body.len() <= SEGMENT;
        if is_alike {
            FrameHeader::repeat(place.clone(), body, bytes);
            *messages += 1;
        }
        is_alike
    }

    /// Queues `frame`, which is a message if it has an `destination`.
    pub(super) fn push(&mut self, frame: OutgoingFrame<'_>, destination: Option<&Destination>) {
        let OutgoingFrame { substream, parts, header, tail } = frame;
        let queue = self.substreams.entry(substream).or_insert_with(|| {
            self.turns.push_back(substream);
            SubstreamQueue::default()
        });
        let mut added = 0;
        let mut append = |segments: &mut VecDeque<SendSegment>, bytes: Vec<u8>| {
            (added, self.serial) = (added + bytes.len(), self.serial + 1);
            segments.push_back(SendSegment {
                serial: self.serial,
                bytes,
                ..SendSegment::default()
            });
        };
        parts.into_iter().for_each(|part| append(&mut queue.segments, part));
        match queue.segments.back() {
            Some(last) if last.bytes.len() < SEGMENT => {}
            // A lane that has filled one segment is likely to fill the next.
            Some(_) => append(&mut queue.segments, Vec::with_capacity(SEGMENT + 1024)),
            None => append(&mut queue.segments, Vec::new()),
        }
        let Some(last) = queue.segments.back_mut() else { return };
        let before = last.bytes.len();
        let place = header.write(tail, &mut last.bytes);
        last.plain = header.plain_tell_info().map(|contents| (contents, place));
        if let (Some(destination), FrameHeader::Message { body_info, .. }) = (destination, &header)
        {
            queue.destination.get_or_insert_with(|| destination.clone());
            last.messages += 1;
            last.asks.extend(body_info.asks.iter().map(|ask| ask.id));
        }
        if !matches!(substream, Substream::Target(_)) {
            self.reply_bytes += added + last.bytes.len() - before;
        }
    }

    pub(super) fn push_barrier(&mut self, header: &FrameHeader) {
        self.serial += 1;
        let barrier =
            SendSegment { serial: self.serial, bytes: header.frame(&[]), ..SendSegment::default() };
        self.barriers.push_back(barrier);
    }

    /// Adds what should be written next to `out`.
    pub(super) fn take(&mut self, out: &mut Vec<Vec<u8>>) {
        let mut taken = 0;
        while taken < WRITE
            && let Some(substream) = self.turns.pop_front()
        {
            let Entry::Occupied(mut queue) = self.substreams.entry(substream) else { continue };
            let segment = queue.get_mut().segments.pop_front().unwrap_or_default();
            let is_last = queue.get().segments.is_empty();
            queue.get_mut().taken += segment.bytes.len();
            match substream {
                Substream::Replies => self.reply_bytes -= segment.bytes.len(),
                // The peer holds every part until the last, so until then all of them count.
                Substream::LargeReply(_) if is_last => self.reply_bytes -= queue.get().taken,
                Substream::LargeReply(_) | Substream::Target(_) => {}
            }
            match is_last {
                true => drop(queue.remove()),
                false => self.turns.push_back(substream),
            }
            taken += segment.bytes.len();
            out.push(segment.bytes);
        }
        if !self.barriers.is_empty() {
            let fronts = self
                .turns
                .iter()
                .filter_map(|substream| self.substreams[substream].segments.front());
            let oldest = fronts.map(|segment| segment.serial).min().unwrap_or(u64::MAX);
            while let Some(barrier) = self.barriers.pop_front_if(|it| it.serial < oldest) {
                out.push(barrier.bytes);
            }
        }
    }

    pub(super) fn into_unsent(mut self) -> UnsentMessages {
        let mut unsent = UnsentMessages::default();
        for queue in self.turns.iter().filter_map(|substream| self.substreams.remove(substream)) {
            let count = queue.segments.iter().map(|segment| segment.messages).sum();
            unsent.messages.extend(queue.destination.map(|destination| (destination, count)));
            unsent.asks.extend(queue.segments.into_iter().flat_map(|segment| segment.asks));
        }
        unsent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{BodyInfo, FrameDecoder};

    fn push(send_queue: &mut SendQueue, target: u64, size: usize) {
        let body_info = BodyInfo { codec: 0, schema_hash: 0, asks: Vec::new() };
        let (header, body) =
            (FrameHeader::Message { target, body_info, headers: Vec::new() }, vec![0; size]);
        send_queue.push(OutgoingFrame::new(Substream::Target(target), header, &body), None);
    }

    /// Each frame but the parts, with the bytes that went before it.
    fn drain(send_queue: &mut SendQueue) -> Vec<(FrameHeader, usize)> {
        let (mut out, mut decoder) = (Vec::new(), FrameDecoder::default());
        while !send_queue.is_empty() {
            send_queue.take(&mut out);
        }
        decoder.input().extend(out.concat());
        let (mut frames, mut position) = (Vec::new(), 0);
        while let Some(frame) = decoder.next().unwrap() {
            frames.push((frame.header, position));
            position += frame.body.len();
        }
        frames.retain(|(header, _)| !matches!(header, FrameHeader::Part { .. }));
        frames
    }

    #[test]
    fn a_small_message_waits_for_one_segment_of_a_large_one() {
        let mut send_queue = SendQueue::default();
        push(&mut send_queue, 1, 1 << 20);
        push(&mut send_queue, 2, 10);
        assert!(matches!(
            drain(&mut send_queue)[0],
            (FrameHeader::Message { target: 2, .. }, SEGMENT)
        ));
    }

    #[test]
    fn a_large_reply_counts_in_full_until_its_last_part_has_gone() {
        let mut send_queue = SendQueue::default();
        send_queue.push(OutgoingFrame::reply(1, FrameHeader::Goodbye, &vec![0; 1 << 20]), None);
        while !send_queue.is_empty() {
            assert!(send_queue.reply_bytes() > 1 << 20);
            send_queue.take(&mut Vec::new());
        }
        assert_eq!(send_queue.reply_bytes(), 0);
    }

    #[test]
    fn a_barrier_waits_for_what_came_before_it_and_nothing_else() {
        let mut send_queue = SendQueue::default();
        push(&mut send_queue, 1, 200_000);
        send_queue.push_barrier(&FrameHeader::Goodbye);
        push(&mut send_queue, 2, 1 << 20);
        let heads: Vec<_> = drain(&mut send_queue).into_iter().map(|(header, _)| header).collect();
        assert!(matches!(
            heads[..],
            [
                FrameHeader::Message { target: 1, .. },
                FrameHeader::Goodbye,
                FrameHeader::Message { target: 2, .. }
            ]
        ));
    }
}
