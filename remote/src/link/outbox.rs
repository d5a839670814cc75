//! Frames that wait for the data stream.
//!
//! Each lane is a queue of segments, and lanes take turns a segment at a time. So a large message
//! delays its own target only. A barrier is a frame that waits for all that was queued before it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::frame::{Head, Lane};

/// A segment takes no more frames once it has this many bytes. It is also the size of a part.
pub(super) const SEGMENT: usize = 16 << 10;
/// How much one write takes, unless less is waiting.
const WRITE: usize = 64 << 10;

/// Whom a lane's messages are for, should they become dead letters.
#[derive(Clone)]
pub(crate) struct Addressee {
    pub(crate) path: Arc<str>,
    pub(crate) message: &'static str,
}

#[derive(Default)]
struct Segment {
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
struct Queue {
    segments: VecDeque<Segment>,
    addressee: Option<Addressee>,
    /// The bytes that have left it.
    taken: usize,
}

#[derive(Default)]
pub(super) struct Outbox {
    /// No queue in here is empty.
    lanes: FxHashMap<Lane, Queue>,
    turns: VecDeque<Lane>,
    barriers: VecDeque<Segment>,
    serial: u64,
    reply_bytes: usize,
}

/// A frame whose body may be too large for one segment. Making it copies all but the last piece,
/// which is why that is done before the link is locked.
pub(super) struct Outgoing<'a> {
    lane: Lane,
    parts: Vec<Vec<u8>>,
    head: Head,
    tail: &'a [u8],
}

impl<'a> Outgoing<'a> {
    #[inline]
    pub(super) fn new(lane: Lane, head: Head, body: &'a [u8]) -> Self {
        if body.len() <= SEGMENT {
            return Self { lane, parts: Vec::new(), head, tail: body };
        }
        let (front, tail) = body.split_at((body.len() - 1) / SEGMENT * SEGMENT);
        let parts = front.chunks(SEGMENT).map(|part| Head::Part { lane }.frame(part)).collect();
        Self { lane, parts, head, tail }
    }

    pub(super) fn reply(ask: u64, head: Head, body: &'a [u8]) -> Self {
        let lane = if body.len() > SEGMENT { Lane::LargeReply(ask) } else { Lane::Replies };
        Self::new(lane, head, body)
    }
}

/// What never reached the stream.
#[derive(Default)]
pub(super) struct Unsent {
    pub(super) messages: Vec<(Addressee, usize)>,
    pub(super) asks: Vec<u64>,
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.turns.is_empty() && self.barriers.is_empty()
    }

    pub(super) fn reply_bytes(&self) -> usize {
        self.reply_bytes
    }

    /// In a flood of tells each head is the same as the last, and need not be built. This queues a
    /// plain tell of `contents` if that is so, and says whether it did.
    #[inline]
    pub(super) fn push_alike(&mut self, target: u64, contents: (u8, u32), body: &[u8]) -> bool {
        let last = self.lanes.get_mut(&Lane::Target(target)).and_then(|it| it.segments.back_mut());
        let Some(Segment { plain: Some((known, place)), bytes, messages, .. }) = last else {
            return false;
        };
        let is_alike = *known == contents && bytes.len() < SEGMENT && body.len() <= SEGMENT;
        if is_alike {
            Head::repeat(place.clone(), body, bytes);
            *messages += 1;
        }
        is_alike
    }

    /// Queues `frame`, which is a message if it has an `addressee`.
    pub(super) fn push(&mut self, frame: Outgoing<'_>, addressee: Option<&Addressee>) {
        let Outgoing { lane, parts, head, tail } = frame;
        let queue = self.lanes.entry(lane).or_insert_with(|| {
            self.turns.push_back(lane);
            Queue::default()
        });
        let mut added = 0;
        let mut append = |segments: &mut VecDeque<Segment>, bytes: Vec<u8>| {
            (added, self.serial) = (added + bytes.len(), self.serial + 1);
            segments.push_back(Segment { serial: self.serial, bytes, ..Segment::default() });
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
        let place = head.write(tail, &mut last.bytes);
        last.plain = head.plain_contents().map(|contents| (contents, place));
        if let (Some(addressee), Head::Message { contents, .. }) = (addressee, &head) {
            queue.addressee.get_or_insert_with(|| addressee.clone());
            last.messages += 1;
            last.asks.extend(contents.asks.iter().map(|ask| ask.id));
        }
        if !matches!(lane, Lane::Target(_)) {
            self.reply_bytes += added + last.bytes.len() - before;
        }
    }

    pub(super) fn push_barrier(&mut self, head: &Head) {
        self.serial += 1;
        let barrier = Segment { serial: self.serial, bytes: head.frame(&[]), ..Segment::default() };
        self.barriers.push_back(barrier);
    }

    /// Adds what should be written next to `out`.
    pub(super) fn take(&mut self, out: &mut Vec<Vec<u8>>) {
        let mut taken = 0;
        while taken < WRITE
            && let Some(lane) = self.turns.pop_front()
        {
            let Entry::Occupied(mut queue) = self.lanes.entry(lane) else { continue };
            let segment = queue.get_mut().segments.pop_front().unwrap_or_default();
            let is_last = queue.get().segments.is_empty();
            queue.get_mut().taken += segment.bytes.len();
            match lane {
                Lane::Replies => self.reply_bytes -= segment.bytes.len(),
                // The peer holds every part until the last, so until then all of them count.
                Lane::LargeReply(_) if is_last => self.reply_bytes -= queue.get().taken,
                Lane::LargeReply(_) | Lane::Target(_) => {}
            }
            match is_last {
                true => drop(queue.remove()),
                false => self.turns.push_back(lane),
            }
            taken += segment.bytes.len();
            out.push(segment.bytes);
        }
        if !self.barriers.is_empty() {
            let fronts = self.turns.iter().filter_map(|lane| self.lanes[lane].segments.front());
            let oldest = fronts.map(|segment| segment.serial).min().unwrap_or(u64::MAX);
            while let Some(barrier) = self.barriers.pop_front_if(|it| it.serial < oldest) {
                out.push(barrier.bytes);
            }
        }
    }

    pub(super) fn into_unsent(mut self) -> Unsent {
        let mut unsent = Unsent::default();
        for queue in self.turns.iter().filter_map(|lane| self.lanes.remove(lane)) {
            let count = queue.segments.iter().map(|segment| segment.messages).sum();
            unsent.messages.extend(queue.addressee.map(|addressee| (addressee, count)));
            unsent.asks.extend(queue.segments.into_iter().flat_map(|segment| segment.asks));
        }
        unsent
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::frame::{Contents, Decoder};

    fn push(outbox: &mut Outbox, target: u64, size: usize) {
        let contents = Contents { codec: 0, shape: 0, asks: Vec::new() };
        let (head, body) = (Head::Message { target, contents, headers: Vec::new() }, vec![0; size]);
        outbox.push(Outgoing::new(Lane::Target(target), head, &body), None);
    }

    /// Each frame but the parts, with the bytes that went before it.
    fn drain(outbox: &mut Outbox) -> Vec<(Head, usize)> {
        let (mut out, mut decoder) = (Vec::new(), Decoder::default());
        while !outbox.is_empty() {
            outbox.take(&mut out);
        }
        decoder.input().extend(out.concat());
        let (mut frames, mut position) = (Vec::new(), 0);
        while let Some(frame) = decoder.next().unwrap() {
            frames.push((frame.head, position));
            position += frame.body.len();
        }
        frames.retain(|(head, _)| !matches!(head, Head::Part { .. }));
        frames
    }

    #[test]
    fn a_small_message_waits_for_one_segment_of_a_large_one() {
        let mut outbox = Outbox::default();
        push(&mut outbox, 1, 1 << 20);
        push(&mut outbox, 2, 10);
        assert!(matches!(drain(&mut outbox)[0], (Head::Message { target: 2, .. }, SEGMENT)));
    }

    #[test]
    fn a_large_reply_counts_in_full_until_its_last_part_has_gone() {
        let mut outbox = Outbox::default();
        outbox.push(Outgoing::reply(1, Head::Goodbye, &vec![0; 1 << 20]), None);
        while !outbox.is_empty() {
            assert!(outbox.reply_bytes() > 1 << 20);
            outbox.take(&mut Vec::new());
        }
        assert_eq!(outbox.reply_bytes(), 0);
    }

    #[test]
    fn a_barrier_waits_for_what_came_before_it_and_nothing_else() {
        let mut outbox = Outbox::default();
        push(&mut outbox, 1, 200_000);
        outbox.push_barrier(&Head::Goodbye);
        push(&mut outbox, 2, 1 << 20);
        let heads: Vec<_> = drain(&mut outbox).into_iter().map(|(head, _)| head).collect();
        assert!(matches!(
            heads[..],
            [Head::Message { target: 1, .. }, Head::Goodbye, Head::Message { target: 2, .. }]
        ));
    }
}
