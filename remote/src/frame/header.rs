//! The kinds of frame. The order of variants and fields is wire format.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::address::NodeId;

/// The most `ReplyTo`s in one message.
pub(crate) const MAX_ASKS: usize = 16_384;
pub(super) const PREFIX: usize = 8;
/// The number of variants of [`FrameHeader`].
pub(super) const KINDS: u8 = 17;

/// A `target` is an export id of the node that has the actor. An `ask` is numbered by its asker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FrameHeader {
    /// Opens the control stream. Without an `intended` incarnation it only asks who is there.
    Hello {
        from: Box<NodeInfo>,
        intended: Option<u64>,
    },
    /// The answer to `Hello`.
    Welcome {
        from: Box<NodeInfo>,
        accepted: bool,
    },
    /// The body is a message, or the end of one.
    Message {
        target: u64,
        body_info: BodyInfo,
        headers: Vec<MessageHeader>,
    },
    /// The body is a reply, or the end of one.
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
    /// Messages that cost `bytes` have been taken by their actor, or refused.
    Credit {
        target: u64,
        bytes: u64,
    },
    Watch {
        target: u64,
    },
    Unwatch {
        target: u64,
    },
    /// Stop or kill the actor.
    Stop {
        target: u64,
        kill: bool,
    },
    /// A watched actor has ended.
    Terminated {
        target: u64,
        reason: u8,
        cause: String,
    },
    /// Report the actor's load, and count the messages for it from here on.
    SubscribeLoad {
        target: u64,
    },
    UnsubscribeLoad {
        target: u64,
    },
    /// What a follower is told when it changes, and ahead of each reply.
    Load {
        target: u64,
        report: LoadReport,
    },
    /// The body is for the membership layer.
    Membership,
    /// The node has left, and nothing follows.
    Goodbye,
}

/// What a node says about itself in a handshake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeInfo {
    /// The oldest and newest wire version that it speaks.
    pub(crate) versions: (u16, u16),
    /// A bit for each optional feature. None is defined in version 1.
    pub(crate) capabilities: u64,
    pub(crate) cluster: String,
    pub(crate) node: NodeId,
    pub(crate) max_message: u64,
    /// Rises with each greeting of the node, so that one which was delayed is known for stale.
    pub(crate) serial: u64,
}

/// Something that travels beside a message. One with an unknown key is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MessageHeader {
    pub(crate) key: u8,
    pub(crate) value: Vec<u8>,
}

impl MessageHeader {
    /// A W3C trace id, span id and flags.
    pub(crate) const TRACE: u8 = 0;
    const TRACE_LEN: usize = 25;

    /// Empty if there is none. Headers cost no credit, so no longer one is kept.
    pub(crate) fn trace_in(headers: Vec<Self>) -> Vec<u8> {
        let is_trace =
            |header: &Self| header.key == Self::TRACE && header.value.len() == Self::TRACE_LEN;
        headers.into_iter().find(is_trace).map(|header| header.value).unwrap_or_default()
    }
}

/// What it takes to read a body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BodyInfo {
    pub(crate) codec: u8,
    pub(crate) schema_hash: u32,
    /// A `ReplyTo` in the body is an index into this.
    pub(crate) asks: Vec<AskHeader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AskHeader {
    pub(crate) id: u64,
    pub(crate) millis_left: u64,
    /// No handler has seen this request yet.
    pub(crate) undelivered: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LoadReport {
    /// Twice the messages queued or running, less one if the running handler has answered.
    pub(crate) load: u64,
    /// How many of the counted messages `load` knows of.
    pub(crate) received: u64,
    /// The messages that the actor has taken, from anyone.
    pub(crate) handled: u64,
}

/// Frames of one lane stay in order. Lanes take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Substream {
    Target(u64),
    /// The reply to this ask, if it comes in parts.
    LargeReply(u64),
    Replies,
}

#[inline]
fn prefix(head_len: usize, body: &[u8]) -> [u8; PREFIX] {
    (head_len as u64 | (body.len() as u64) << 32).to_le_bytes()
}

impl FrameHeader {
    /// Appends this frame to `out`, and returns the place of the head.
    pub(crate) fn write(&self, body: &[u8], out: &mut Vec<u8>) -> Range<usize> {
        let start = out.len() + PREFIX;
        out.reserve(PREFIX + 32 + body.len());
        out.extend_from_slice(&[0; PREFIX]);
        let len = bincode::serde::encode_into_std_write(self, out, bincode::config::standard())
            .expect("a head is plain data, and a vector takes any number of bytes");
        out[start - PREFIX..start].copy_from_slice(&prefix(len, body));
        out.extend_from_slice(body);
        start..start + len
    }

    /// Appends a frame with the head that is at `place` in `out`.
    #[inline]
    pub(crate) fn repeat(place: Range<usize>, body: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&prefix(place.len(), body));
        out.extend_from_within(place);
        out.extend_from_slice(body);
    }

    /// If this is a message without asks or headers, all that it has besides its target.
    #[inline]
    pub(crate) fn plain_tell_info(&self) -> Option<(u8, u32)> {
        let Self::Message { body_info, headers, .. } = self else { return None };
        (body_info.asks.is_empty() && headers.is_empty())
            .then_some((body_info.codec, body_info.schema_hash))
    }

    pub(crate) fn frame(&self, body: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(body, &mut out);
        out
    }
}
