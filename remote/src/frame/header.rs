//! The kinds of frame. The order of variants and fields is wire format.

use std::ops::Range;

use airside_core::internal::trace::TraceParent;
use serde::{Deserialize, Serialize};

use crate::address::NodeId;

/// The largest number of `ReplyTo`s in one message.
pub(crate) const MAX_ASKS: usize = 16_384;
/// The size of the two lengths at the start of a frame.
pub(super) const PREFIX_LEN: usize = 8;
/// The number of variants of [`FrameHeader`].
pub(super) const KIND_COUNT: u8 = 20;

/// The kind of a frame, with its fields.
///
/// A `target` is an export id on the node that runs the actor. An `ask` is an id that the asking
/// node has chosen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FrameHeader {
    /// Opens the control stream. Without an `intended` incarnation it only asks which node is at
    /// the address.
    Hello {
        from: Box<NodeInfo>,
        intended: Option<u64>,
    },
    /// The answer to `Hello`.
    Welcome {
        from: Box<NodeInfo>,
        accepted: bool,
    },
    /// The body is a message, or the last piece of a large message.
    Message {
        target: u64,
        body_info: BodyInfo,
        headers: Vec<MessageHeader>,
    },
    /// The body is a reply, or the last piece of a large reply.
    Reply {
        ask: u64,
        body_info: BodyInfo,
    },
    /// The body is a piece of the next message or reply in `substream`.
    Part {
        substream: Substream,
    },
    /// The ask will get no reply.
    Failed {
        ask: u64,
        reason: u8,
        maybe_delivered: bool,
        detail: String,
    },
    /// Nobody waits for the reply any more.
    Cancel {
        ask: u64,
    },
    /// Returns `bytes` of credit for messages that the actor has taken or that were refused.
    Credit {
        target: u64,
        bytes: u64,
    },
    /// Asks for a `Terminated` frame when the actor stops.
    Watch {
        target: u64,
    },
    Unwatch {
        target: u64,
    },
    /// Stops or kills the actor.
    Stop {
        target: u64,
        kill: bool,
    },
    /// A watched actor has stopped.
    Terminated {
        target: u64,
        reason: u8,
        cause: String,
    },
    /// Asks for reports of the actor's load. The receiver counts the messages for the actor that
    /// follow this frame.
    SubscribeLoad {
        target: u64,
    },
    UnsubscribeLoad {
        target: u64,
    },
    /// Reports an actor's load to a subscriber, when the load changes and before each reply.
    Load {
        target: u64,
        report: LoadReport,
    },
    /// The body is for the membership layer.
    Membership,
    /// The node has left, and nothing follows in this stream.
    Goodbye,
    /// Lists each target whose messages from earlier connections still hold credit, with the
    /// amount. It precedes every `Credit` frame of a connection.
    HeldCredit {
        targets: Vec<(u64, u64)>,
    },
    /// Stops the actor once its work in progress is done, or at the latest after `millis`.
    GracefulStop {
        target: u64,
        millis: u64,
    },
    /// The body is the next bytes of a channel.
    Chunk {
        channel: u8,
    },
}

/// What a node says about itself in a handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeInfo {
    /// The oldest and newest wire version that the node supports.
    pub(crate) versions: (u16, u16),
    /// A bit for each optional feature; see `Capabilities`.
    pub(crate) capabilities: u64,
    pub(crate) cluster: String,
    pub(crate) node: NodeId,
    pub(crate) max_message: u64,
    /// Rises each time the node sends its info, so that the peer can recognise a stale handshake.
    pub(crate) serial: u64,
}

/// Metadata that is sent with a message. A receiver ignores a header with an unknown key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MessageHeader {
    pub(crate) key: u8,
    pub(crate) value: Vec<u8>,
}

impl MessageHeader {
    /// The key of a trace context: a W3C trace id, span id and flags.
    const TRACE: u8 = 0;
    const TRACE_LEN: usize = 25;
    /// The key of the rest of a `TraceParent`. Release 1 accepts no longer value under `TRACE`.
    const TRACE_REST: u8 = 1;

    /// Returns the headers that carry an encoded `TraceParent`.
    pub(crate) fn for_trace(trace: &[u8]) -> Vec<Self> {
        let (context, rest) = trace.split_at(Self::TRACE_LEN.min(trace.len()));
        let mut headers = vec![Self { key: Self::TRACE, value: context.to_vec() }];
        if !rest.is_empty() {
            headers.push(Self { key: Self::TRACE_REST, value: rest.to_vec() });
        }
        headers
    }

    /// Returns the encoded `TraceParent` in `headers`, or an empty vector if there is none. A value
    /// that is too long is ignored, because headers cost no credit and must not hold much memory.
    pub(crate) fn trace_in(headers: Vec<Self>) -> Vec<u8> {
        let value_of =
            |key| headers.iter().find(|header| header.key == key).map(|it| &it.value[..]);
        let Some(context) = value_of(Self::TRACE).filter(|it| it.len() == Self::TRACE_LEN) else {
            return Vec::new();
        };
        let fits = |rest: &&[u8]| context.len() + rest.len() <= TraceParent::MAX_BYTES;
        [context, value_of(Self::TRACE_REST).filter(fits).unwrap_or_default()].concat()
    }
}

/// What the receiver needs to decode the body of a message or reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BodyInfo {
    pub(crate) codec: u8,
    pub(crate) schema_hash: u32,
    /// A `ReplyTo` in the body is an index into this list.
    pub(crate) asks: Vec<AskHeader>,
}

/// The header fields, other than the target, of a plain tell. A plain tell is a message that has no
/// asks and no message headers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PlainTellInfo {
    pub(crate) codec: u8,
    pub(crate) schema_hash: u32,
}

/// Describes one `ReplyTo` in a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AskHeader {
    pub(crate) id: u64,
    /// The time until the ask times out.
    pub(crate) millis_left: u64,
    /// Whether the request is still undelivered, which means that no handler has seen it.
    pub(crate) undelivered: bool,
}

/// The load of an actor, as its node reports it to a subscriber.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LoadReport {
    /// Twice the number of queued or running messages, minus one if the running handler has
    /// replied.
    pub(crate) load: u64,
    /// How many of the messages sent since `SubscribeLoad` are already reflected in `load`.
    pub(crate) received: u64,
    /// The number of messages that the actor has taken, from all senders.
    pub(crate) handled: u64,
}

/// A sequence of frames in the data stream that stay in order. Substreams take turns to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Substream {
    /// The messages for this export id.
    Target(u64),
    /// The reply to this ask, if it comes in parts.
    LargeReply(u64),
    /// All other replies, and load reports.
    Replies,
}

/// Encodes the two lengths that start a frame. One little-endian `u64` has the same bytes as two
/// little-endian `u32`s, of which its low half comes first.
#[inline]
fn prefix(header_len: usize, body: &[u8]) -> [u8; PREFIX_LEN] {
    (header_len as u64 | (body.len() as u64) << 32).to_le_bytes()
}

impl FrameHeader {
    /// Appends this frame to `out`, and returns the position of the header in `out`.
    pub(crate) fn write(&self, body: &[u8], out: &mut Vec<u8>) -> Range<usize> {
        let start = out.len() + PREFIX_LEN;
        out.reserve(PREFIX_LEN + 32 + body.len());
        out.extend_from_slice(&[0; PREFIX_LEN]);
        let len = bincode::serde::encode_into_std_write(self, out, bincode::config::standard())
            .expect("a header is plain data, and a vector takes any number of bytes");
        out[start - PREFIX_LEN..start].copy_from_slice(&prefix(len, body));
        out.extend_from_slice(body);
        start..start + len
    }

    /// Appends a frame whose header is a copy of the bytes at `header` in `out`.
    #[inline]
    pub(crate) fn repeat(header: Range<usize>, body: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&prefix(header.len(), body));
        out.extend_from_within(header);
        out.extend_from_slice(body);
    }

    /// Returns the codec and schema hash if this is the header of a plain tell.
    #[inline]
    pub(crate) fn plain_tell_info(&self) -> Option<PlainTellInfo> {
        let Self::Message { body_info, headers, .. } = self else { return None };
        let is_plain = body_info.asks.is_empty() && headers.is_empty();
        is_plain
            .then_some(PlainTellInfo { codec: body_info.codec, schema_hash: body_info.schema_hash })
    }

    /// Encodes a whole frame with this header and `body`.
    pub(crate) fn frame(&self, body: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(body, &mut out);
        out
    }
}
