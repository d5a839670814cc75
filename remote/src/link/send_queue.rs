//! Frames that wait for the data stream or the system stream.
//!
//! Each substream is a queue of segments, and the substreams take turns to send one segment each.
//! So a large message delays only the messages for its own target. A barrier is a frame that is
//! sent only after all frames that were queued before it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::frame::{FrameHeader, PlainTellInfo, Substream};
use crate::traffic_class::TrafficClass;

/// A segment takes no more frames once it has this many bytes. It is also the size of a part.
pub(super) const SEGMENT_SIZE: usize = 16 << 10;

/// The actor that a substream's messages are for. It is needed if they become dead letters.
#[derive(Clone)]
pub(crate) struct Destination {
    pub(crate) path: Arc<str>,
    pub(crate) message_name: &'static str,
    pub(crate) class: TrafficClass,
}

/// Whole encoded frames that are written to the stream together.
#[derive(Default)]
struct SendSegment {
    /// The order in which the segment was created, across all substreams.
    serial: u64,
    bytes: Vec<u8>,
    /// The number of messages that end in this segment.
    messages: usize,
    /// The ids of the asks in those messages.
    asks: Vec<u64>,
    /// If the last frame is a plain tell, this has its info and the position of its header in
    /// `bytes`.
    last_plain_tell: Option<(PlainTellInfo, Range<usize>)>,
}

/// Encoded barriers between which no segment was created, so that they are due at the same time.
struct Barriers {
    /// The serial number of the last segment that they wait for.
    after: u64,
    bytes: Vec<u8>,
}

/// The queued segments of one substream.
#[derive(Default)]
struct SubstreamQueue {
    segments: VecDeque<SendSegment>,
    destination: Option<Destination>,
    /// The number of bytes that have been taken from this queue.
    taken: usize,
}

/// The queued frames of one class of a link's traffic.
#[derive(Default)]
pub(super) struct SendQueue {
    /// A substream is removed from this map when its queue becomes empty.
    substreams: FxHashMap<Substream, SubstreamQueue>,
    /// The keys of `substreams`, in the order of their next turns.
    turns: VecDeque<Substream>,
    barriers: VecDeque<Barriers>,
    /// The memory that `barriers` use.
    barrier_bytes: usize,
    serial: u64,
    /// The bytes in the reply substreams that count toward the reply budget.
    reply_bytes: usize,
}

/// A frame whose body may be too large for one segment. Creating it copies all pieces of the body
/// except the last into `Part` frames, so create it before locking the link.
pub(super) struct OutgoingFrame<'a> {
    substream: Substream,
    parts: Vec<Vec<u8>>,
    header: FrameHeader,
    tail: &'a [u8],
}

impl<'a> OutgoingFrame<'a> {
    #[inline]
    pub(super) fn new(substream: Substream, header: FrameHeader, body: &'a [u8]) -> Self {
        if body.len() <= SEGMENT_SIZE {
            return Self { substream, parts: Vec::new(), header, tail: body };
        }
        let (front, tail) = body.split_at((body.len() - 1) / SEGMENT_SIZE * SEGMENT_SIZE);
        let parts = front
            .chunks(SEGMENT_SIZE)
            .map(|part| FrameHeader::Part { substream }.frame(part))
            .collect();
        Self { substream, parts, header, tail }
    }

    pub(super) fn reply(ask: u64, header: FrameHeader, body: &'a [u8]) -> Self {
        let substream =
            if body.len() > SEGMENT_SIZE { Substream::LargeReply(ask) } else { Substream::Replies };
        Self::new(substream, header, body)
    }
}

/// The messages and asks that were still queued when a link was reset.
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

    pub(super) fn barrier_bytes(&self) -> usize {
        self.barrier_bytes
    }

    /// Queues a plain tell by copying the header of the target's last queued frame, if the two
    /// headers are equal and the segment has room. Returns whether it queued the tell. In a flood
    /// of tells, this avoids encoding nearly every header.
    #[inline]
    pub(super) fn push_same_header(
        &mut self,
        target: u64,
        info: PlainTellInfo,
        body: &[u8],
    ) -> bool {
        let last = self
            .substreams
            .get_mut(&Substream::Target(target))
            .and_then(|queue| queue.segments.back_mut());
        let Some(SendSegment {
            last_plain_tell: Some((known, header_range)), bytes, messages, ..
        }) = last
        else {
            return false;
        };
        let can_repeat = *known == info && bytes.len() < SEGMENT_SIZE && body.len() <= SEGMENT_SIZE;
        if can_repeat {
            FrameHeader::repeat(header_range.clone(), body, bytes);
            *messages += 1;
        }
        can_repeat
    }

    /// Queues `frame`, which is a message if it has a `destination`.
    pub(super) fn push(&mut self, frame: OutgoingFrame<'_>, destination: Option<&Destination>) {
        let OutgoingFrame { substream, parts, header, tail } = frame;
        let queue = self.substreams.entry(substream).or_insert_with(|| {
            self.turns.push_back(substream);
            SubstreamQueue::default()
        });
        let mut added = 0;
        let mut append = |segments: &mut VecDeque<SendSegment>, bytes: Vec<u8>| {
            added += bytes.len();
            self.serial += 1;
            segments.push_back(SendSegment {
                serial: self.serial,
                bytes,
                ..SendSegment::default()
            });
        };
        for part in parts {
            append(&mut queue.segments, part);
        }
        match queue.segments.back() {
            Some(last) if last.bytes.len() < SEGMENT_SIZE => {}
            // A substream that has filled one segment is likely to fill the next.
            Some(_) => append(&mut queue.segments, Vec::with_capacity(SEGMENT_SIZE + 1024)),
            None => append(&mut queue.segments, Vec::new()),
        }
        let Some(last) = queue.segments.back_mut() else { return };
        let before = last.bytes.len();
        let header_range = header.write(tail, &mut last.bytes);
        last.last_plain_tell = header.plain_tell_info().map(|info| (info, header_range));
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
        if self.barriers.back().is_none_or(|last| last.after != self.serial) {
            self.barriers.push_back(Barriers { after: self.serial, bytes: Vec::new() });
            self.barrier_bytes += size_of::<Barriers>();
        }
        let Some(last) = self.barriers.back_mut() else { return };
        let before = last.bytes.len();
        header.write(&[], &mut last.bytes);
        self.barrier_bytes += last.bytes.len() - before;
    }

    /// Moves segments to `out` until they have `write_size` bytes or none is left, followed by the
    /// barriers that are then due.
    pub(super) fn take(&mut self, write_size: usize, out: &mut Vec<Vec<u8>>) {
        let mut taken = 0;
        while taken < write_size
            && let Some(substream) = self.turns.pop_front()
        {
            let Entry::Occupied(mut queue) = self.substreams.entry(substream) else { continue };
            let segment = queue.get_mut().segments.pop_front().unwrap_or_default();
            let is_last = queue.get().segments.is_empty();
            queue.get_mut().taken += segment.bytes.len();
            match substream {
                Substream::Replies => self.reply_bytes -= segment.bytes.len(),
                // The peer keeps all parts in memory until the last part arrives, so all of them
                // count until then.
                Substream::LargeReply(_) if is_last => self.reply_bytes -= queue.get().taken,
                Substream::LargeReply(_) | Substream::Target(_) => {}
            }
            if is_last {
                queue.remove();
            } else {
                self.turns.push_back(substream);
            }
            taken += segment.bytes.len();
            out.push(segment.bytes);
        }
        debug_assert_eq!(self.turns.len(), self.substreams.len());
        debug_assert!(!self.turns.is_empty() || self.reply_bytes == 0);
        if !self.barriers.is_empty() {
            // A barrier is due when no older segment is left in any substream.
            let fronts = self
                .turns
                .iter()
                .filter_map(|substream| self.substreams[substream].segments.front());
            let oldest = fronts.map(|segment| segment.serial).min().unwrap_or(u64::MAX);
            while let Some(barrier) = self.barriers.pop_front_if(|barrier| barrier.after < oldest) {
                self.barrier_bytes -= size_of::<Barriers>() + barrier.bytes.len();
                out.push(barrier.bytes);
            }
        }
    }

    pub(super) fn drain_into(mut self, unsent: &mut UnsentMessages) {
        for queue in self.turns.iter().filter_map(|substream| self.substreams.remove(substream)) {
            let count = queue.segments.iter().map(|segment| segment.messages).sum();
            if let Some(destination) = queue.destination {
                unsent.messages.push((destination, count));
            }
            unsent.asks.extend(queue.segments.into_iter().flat_map(|segment| segment.asks));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{BodyInfo, FrameDecoder};

    fn push(send_queue: &mut SendQueue, target: u64, size: usize) {
        let body_info = BodyInfo { codec: 0, schema_hash: 0, asks: Vec::new() };
        let header = FrameHeader::Message { target, body_info, headers: Vec::new() };
        let body = vec![0; size];
        send_queue.push(OutgoingFrame::new(Substream::Target(target), header, &body), None);
    }

    /// Empties the queue. Returns the header of each frame that is not a part, with the number of
    /// body bytes that were sent before that frame.
    fn drain(send_queue: &mut SendQueue) -> Vec<(FrameHeader, usize)> {
        let mut out = Vec::new();
        let mut decoder = FrameDecoder::default();
        while !send_queue.is_empty() {
            send_queue.take(4 * SEGMENT_SIZE, &mut out);
        }
        decoder.input().extend(out.concat());
        let mut frames = Vec::new();
        let mut position = 0;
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
            (FrameHeader::Message { target: 2, .. }, SEGMENT_SIZE)
        ));
    }

    #[test]
    fn a_large_reply_counts_in_full_until_its_last_part_is_sent() {
        let mut send_queue = SendQueue::default();
        send_queue.push(OutgoingFrame::reply(1, FrameHeader::Goodbye, &vec![0; 1 << 20]), None);
        while !send_queue.is_empty() {
            assert!(send_queue.reply_bytes() > 1 << 20);
            send_queue.take(SEGMENT_SIZE, &mut Vec::new());
        }
        assert_eq!(send_queue.reply_bytes(), 0);
    }

    #[test]
    fn a_barrier_waits_only_for_the_frames_queued_before_it() {
        let mut send_queue = SendQueue::default();
        push(&mut send_queue, 1, 200_000);
        send_queue.push_barrier(&FrameHeader::Goodbye);
        push(&mut send_queue, 2, 1 << 20);
        let headers: Vec<_> =
            drain(&mut send_queue).into_iter().map(|(header, _)| header).collect();
        assert!(matches!(
            headers[..],
            [
                FrameHeader::Message { target: 1, .. },
                FrameHeader::Goodbye,
                FrameHeader::Message { target: 2, .. }
            ]
        ));
    }
}
