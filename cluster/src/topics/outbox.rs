//! The publications that wait to be sent on one connection.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use airside_core::Codec;
use airside_remote::{MAX_CHUNK, codec_code};
use tokio::time::Instant;

use super::bucket::Bucket;
use super::encoded::Publication;
use super::gap::Gap;
use super::wire::{PublicationHeader, message_prefix, write_record};

/// A publisher that waits for room does so while an outbox holds this many bytes.
const FULL_FOR_WAITERS: usize = 1 << 20;
/// Publishers stop waiting for an outbox from which nothing has been taken for this long.
const STALLED_AFTER: Duration = Duration::from_secs(2);

/// The bytes for one peer's channel of publications, and what that peer is interested in.
pub(super) struct Outbox {
    limit: usize,
    chunks: VecDeque<Vec<u8>>,
    bytes: usize,
    /// When a chunk was last taken, or the outbox was last empty.
    last_progress: Instant,
    /// The peer's buckets. Until its first announcement arrives, it is sent everything.
    interests: Option<BTreeSet<Bucket>>,
    /// A version of the interests that the next message must be preceded by.
    unsent_version: Option<u64>,
    /// The topic that was named last.
    current_topic: Option<CurrentTopic>,
    /// The buckets whose messages are dropped until there is room for a gap.
    overflowed: BTreeSet<Bucket>,
}

struct CurrentTopic {
    name: Arc<str>,
    message_type: &'static str,
    codec: Codec,
}

/// What has become of a publication in one outbox.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum OfferOutcome {
    Queued,
    NotWanted,
    Dropped,
}

impl Outbox {
    /// `published` holds the buckets to which this node has published so far.
    pub(super) fn new(limit: usize, published: &BTreeSet<Bucket>) -> Self {
        let mut outbox = Self {
            limit,
            chunks: VecDeque::new(),
            bytes: 0,
            last_progress: Instant::now(),
            interests: None,
            unsent_version: None,
            current_topic: None,
            overflowed: BTreeSet::new(),
        };
        let published = published.iter().copied().collect();
        outbox.write(&PublicationHeader::Start { published });
        outbox
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn change_interests(&mut self, version: u64, added: &[Bucket], removed: &[Bucket]) {
        let interests = self.interests.get_or_insert_default();
        interests.extend(added);
        for bucket in removed {
            interests.remove(bucket);
        }
        self.unsent_version = Some(version);
    }

    fn wants(&self, bucket: Bucket) -> bool {
        self.interests.as_ref().is_none_or(|interests| interests.contains(&bucket))
    }

    /// Returns until when a publisher to `bucket` should wait for room, if it should wait at all.
    pub(super) fn blocks_until(&self, bucket: Bucket) -> Option<Instant> {
        if self.bytes < FULL_FOR_WAITERS.min(self.limit / 2) || !self.wants(bucket) {
            return None;
        }
        Some(self.last_progress + STALLED_AFTER).filter(|stalled_at| *stalled_at > Instant::now())
    }

    pub(super) fn offer(&mut self, publication: &Publication) -> OfferOutcome {
        let Publication { topic, message_type, message, trace } = publication;
        if !self.wants(topic.bucket) {
            return OfferOutcome::NotWanted;
        }
        if self.bytes >= self.limit || self.overflowed.contains(&topic.bucket) {
            self.overflowed.insert(topic.bucket);
            return OfferOutcome::Dropped;
        }
        if let Some(version) = self.unsent_version.take() {
            self.write(&PublicationHeader::Follows { version });
        }
        let is_current = self.current_topic.as_ref().is_some_and(|current| {
            current.name == topic.text
                && current.message_type == *message_type
                && current.codec == message.codec
        });
        if !is_current {
            let codec = message.codec;
            let header = PublicationHeader::Topic {
                name: &topic.text,
                message_type,
                codec: codec_code(codec),
            };
            self.write(&header);
            self.current_topic =
                Some(CurrentTopic { name: topic.text.clone(), message_type, codec });
        }
        if let Some(trace) = trace {
            let mut record = Vec::new();
            write_record(&mut record, &PublicationHeader::Trace, &trace.to_bytes());
            self.append(&record);
        }
        self.append(&message_prefix(message.schema_hash, &message.body));
        self.append(&message.body);
        OfferOutcome::Queued
    }

    /// Tells the peer's subscribers of `bucket` that they may have missed a message.
    pub(super) fn offer_gap(&mut self, bucket: Bucket, gap: Gap) {
        if !self.wants(bucket) {
            return;
        }
        if self.bytes >= self.limit {
            self.overflowed.insert(bucket);
        } else {
            self.write(&PublicationHeader::Gap { gap, buckets: vec![bucket] });
        }
    }

    /// Writes the last record.
    pub(super) fn end(&mut self, is_complete: bool) {
        self.report_overflow();
        self.write(&PublicationHeader::End { is_complete });
    }

    /// Takes the next bytes to send.
    pub(super) fn poll_chunk(&mut self) -> Option<Vec<u8>> {
        let chunk = self.chunks.pop_front()?;
        self.bytes -= chunk.len();
        self.last_progress = Instant::now();
        if self.bytes <= self.limit / 2 {
            self.report_overflow();
        }
        Some(chunk)
    }

    fn report_overflow(&mut self) {
        if !self.overflowed.is_empty() {
            let buckets = std::mem::take(&mut self.overflowed).into_iter().collect();
            self.write(&PublicationHeader::Gap { gap: Gap::Overflow, buckets });
        }
    }

    fn write(&mut self, header: &PublicationHeader) {
        let mut record = Vec::new();
        write_record(&mut record, header, &[]);
        self.append(&record);
    }

    fn append(&mut self, bytes: &[u8]) {
        if self.chunks.is_empty() {
            self.last_progress = Instant::now();
        }
        self.bytes += bytes.len();
        let mut rest = bytes;
        while !rest.is_empty() {
            match self.chunks.back_mut() {
                Some(chunk) if chunk.len() < MAX_CHUNK => {
                    let (now, later) = rest.split_at(rest.len().min(MAX_CHUNK - chunk.len()));
                    chunk.extend_from_slice(now);
                    rest = later;
                }
                _ => self.chunks.push_back(Vec::with_capacity(MAX_CHUNK)),
            }
        }
    }
}
