//! The task that decodes the peers' publications, and gives them and the gaps to the subscribers.
//!
//! One task serves all connections. So what a peer sent on an old connection, and the gap at the
//! end of it, always come before what the peer sends on a new one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside_core::Codec;
use airside_core::internal::trace::TraceParent;
use airside_remote::{Address, Chunk, NodeId, codec_of};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::yield_now;

use super::announcer::Announcer;
use super::any_buffer::AnyBuffer;
use super::bucket::Bucket;
use super::encoded::{EncodedBatch, EncodedValue, TopicName};
use super::error::TopicError;
use super::gap::Gap;
use super::pubsub::{ConnectionId, PubSub};
use super::wire::{PublicationHeader, RecordReader, UnreadableRecord, parse_publication};

/// The task takes at most this many events, and so 128 KiB, before it lets the subscribers run.
const EVENTS_PER_TURN: usize = 16;
/// A batch has at most this many messages, so that a buffer's limit on messages stays meaningful.
const MAX_BATCH: usize = 512;
/// How many lost nodes are remembered.
const MAX_LOST: usize = 4096;

/// What the driver passes on. Credit limits the chunks that are queued.
pub(super) enum DeliveryEvent {
    /// `version` is that of this node's interests when the connection began.
    Opened {
        id: ConnectionId,
        peer: NodeId,
        version: u64,
        announcer: Arc<Announcer>,
    },
    Received(ConnectionId, Chunk),
    Silent(ConnectionId),
    Answering(ConnectionId),
    Closed(ConnectionId),
    /// A peer has only now begun to send to these buckets.
    LateAck(Vec<Bucket>),
}

pub(super) struct DeliveryTask {
    pubsub: Arc<PubSub>,
    connections: BTreeMap<ConnectionId, InboundPublications>,
    /// The incarnations whose connection broke. One may go on publishing while it is cut off, and if
    /// it then restarts, no `Start` record reports that.
    lost: BTreeMap<Address, u64>,
}

/// The channel of publications of one connection.
struct InboundPublications {
    peer: NodeId,
    announcer: Arc<Announcer>,
    records: RecordReader,
    /// The version of this node's interests that the peer followed when it sent the next message.
    version: u64,
    topic: Option<InboundTopic>,
    /// The trace of the next message.
    trace: Option<TraceParent>,
    /// Whether the peer has gone silent, the subscribers have had a gap, and nothing has come since.
    is_silence_reported: bool,
    /// Whether the peer has sent an `End` record which says that nothing is missing.
    has_ended: bool,
}

struct InboundTopic {
    name: TopicName,
    message_type: String,
    codec: Codec,
}

impl DeliveryTask {
    pub(super) fn start(pubsub: Arc<PubSub>) -> UnboundedSender<DeliveryEvent> {
        let (sender, events) = unbounded_channel();
        let executor = pubsub.executor.clone();
        executor.spawn(
            Self { pubsub, connections: BTreeMap::new(), lost: BTreeMap::new() }.run(events),
        );
        sender
    }

    async fn run(mut self, mut events: UnboundedReceiver<DeliveryEvent>) {
        let mut taken = Vec::new();
        while events.recv_many(&mut taken, EVENTS_PER_TURN).await > 0 {
            for event in taken.drain(..) {
                self.handle_event(event);
            }
            if !events.is_empty() {
                yield_now().await;
            }
        }
    }

    fn handle_event(&mut self, event: DeliveryEvent) {
        let pubsub = &*self.pubsub;
        match event {
            DeliveryEvent::Opened { id, peer, version, announcer } => {
                if self.lost.remove(&peer.address).is_some_and(|lost| lost != peer.incarnation) {
                    pubsub.report_gap_to_all(Gap::Unreachable);
                }
                self.connections.insert(id, InboundPublications::new(peer, version, announcer));
            }
            DeliveryEvent::Received(id, chunk) => {
                if let Some(inbound) = self.connections.get_mut(&id) {
                    inbound.handle_bytes(&chunk.bytes, pubsub);
                }
            }
            DeliveryEvent::Silent(id) => {
                if let Some(inbound) = self.connections.get_mut(&id) {
                    inbound.report_unreachable(pubsub);
                }
            }
            DeliveryEvent::Answering(id) => {
                if let Some(inbound) = self.connections.get_mut(&id) {
                    inbound.is_silence_reported = false;
                }
            }
            DeliveryEvent::Closed(id) => {
                let Some(mut inbound) = self.connections.remove(&id) else { return };
                inbound.report_unreachable(pubsub);
                if !inbound.has_ended {
                    if self.lost.len() >= MAX_LOST {
                        self.lost.pop_first();
                    }
                    self.lost.insert(inbound.peer.address, inbound.peer.incarnation);
                }
            }
            DeliveryEvent::LateAck(buckets) => pubsub.report_gap_in(&buckets, Gap::Unreachable),
        }
    }
}

impl InboundPublications {
    fn new(peer: NodeId, version: u64, announcer: Arc<Announcer>) -> Self {
        Self {
            peer,
            announcer,
            records: RecordReader::default(),
            version,
            topic: None,
            trace: None,
            is_silence_reported: false,
            has_ended: false,
        }
    }

    fn handle_bytes(&mut self, bytes: &[u8], pubsub: &PubSub) {
        self.is_silence_reported = false;
        let mut reader = std::mem::take(&mut self.records);
        reader.read(bytes, |records| self.handle_records(records, pubsub));
        self.records = reader;
    }

    /// Gives the subscribers each run of messages as one batch.
    fn handle_records(&mut self, records: &[&[u8]], pubsub: &PubSub) {
        let mut batch = Vec::with_capacity(records.len().min(MAX_BATCH));
        for record in records {
            if self.handle_record(record, &mut batch, pubsub).is_err() {
                self.flush(&mut batch, pubsub);
                // The record may have named a topic, so the next messages have no known topic.
                self.topic = None;
                self.trace = None;
                let warning = format!("skipped an unreadable publication of {}", self.peer.address);
                pubsub.cluster.network.warn_throttled(warning);
                pubsub.report_gap_to_all(Gap::Undecodable);
            }
        }
        self.flush(&mut batch, pubsub);
    }

    fn handle_record<'a>(
        &mut self,
        record: &'a [u8],
        batch: &mut Vec<EncodedValue<&'a [u8]>>,
        pubsub: &PubSub,
    ) -> Result<(), UnreadableRecord> {
        let (header, body) = parse_publication(record)?;
        if !matches!(header, PublicationHeader::Message { .. }) || batch.len() >= MAX_BATCH {
            self.flush(batch, pubsub);
        }
        match header {
            PublicationHeader::Message { schema_hash } => {
                let codec = self.topic.as_ref().ok_or(UnreadableRecord)?.codec;
                let schema_hash = u32::from_le_bytes(schema_hash);
                batch.push(EncodedValue { codec, schema_hash, body });
                if self.trace.is_some() {
                    self.flush(batch, pubsub);
                }
            }
            PublicationHeader::Trace => self.trace = TraceParent::from_bytes(body),
            PublicationHeader::Topic { name, message_type, codec } => {
                self.topic = Some(InboundTopic {
                    name: TopicName::new(name),
                    message_type: message_type.to_owned(),
                    codec: codec_of(codec).map_err(|_| UnreadableRecord)?,
                });
            }
            PublicationHeader::Start { published } => {
                pubsub.report_gap_in(&published, Gap::Unreachable);
                pubsub.peers.update(|peers| peers.handle_start(&self.peer));
            }
            PublicationHeader::Follows { version } => self.version = version,
            PublicationHeader::Gap { gap, buckets } => pubsub.report_gap_in(&buckets, gap),
            PublicationHeader::End { is_complete } => {
                self.has_ended = is_complete;
                self.announcer.ack_end();
            }
        }
        Ok(())
    }

    fn flush(&mut self, batch: &mut Vec<EncodedValue<&[u8]>>, pubsub: &PubSub) {
        if batch.is_empty() {
            return;
        }
        let Some(topic) = &self.topic else { return };
        let trace = self.trace.take();
        pubsub.received.fetch_add(batch.len() as u64, Relaxed);
        let buffer = pubsub.subscriptions.lock().buffer_as_of(&topic.name, self.version);
        if let Some(buffer) = buffer {
            let source = self.peer.address.as_str();
            pubsub.deliver(
                &*buffer,
                &topic.name,
                &topic.message_type,
                EncodedBatch { messages: batch, trace },
                source,
            );
        }
        batch.clear();
    }

    /// Gives every subscriber a gap, because this node cannot know what the peer has published.
    fn report_unreachable(&mut self, pubsub: &PubSub) {
        if !self.has_ended && !self.is_silence_reported {
            self.is_silence_reported = true;
            pubsub.report_gap_to_all(Gap::Unreachable);
        }
    }
}

impl PubSub {
    /// Gives the subscribers of `buffer` the messages that the node at `source` has published.
    pub(super) fn deliver(
        &self,
        buffer: &dyn AnyBuffer,
        topic: &TopicName,
        message_type: &str,
        batch: EncodedBatch<'_>,
        source: &str,
    ) {
        let delivered = if message_type == buffer.message_type() {
            buffer.push_encoded(batch, &self.resolver)
        } else {
            buffer.report_gap(Gap::WrongType);
            Err(TopicError::wrong_type("topic", &topic.text, buffer.message_type(), message_type))
        };
        if let Err(error) = delivered {
            let topic = &topic.text;
            let warning =
                format!("the subscribers of {topic:?} miss a message of {source}: {error}");
            self.cluster.network.warn_throttled(warning);
        }
    }

    fn report_gap_in(&self, buckets: &[Bucket], gap: Gap) {
        let buffers = self.subscriptions.lock().buffers_in(buckets);
        for buffer in buffers {
            buffer.report_gap(gap);
        }
    }

    fn report_gap_to_all(&self, gap: Gap) {
        let buffers = self.subscriptions.lock().all_buffers();
        for buffer in buffers {
            buffer.report_gap(gap);
        }
    }
}
