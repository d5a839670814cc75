//! Where typed refs and replies meet a transport that knows only bytes.

use std::any::Any;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::Codec;
use crate::error::Fault;
use crate::reference::{Control, Trail, WireRef};

/// An encoded message or reply.
#[derive(Clone)]
pub struct Parcel<B = Vec<u8>> {
    /// The encoding of `body`.
    pub codec: Codec,
    /// The checksum of the value's shape, for a positional codec.
    pub shape: u32,
    /// The value. Each `ReplyTo` in it is an index into `askers`.
    pub body: B,
    /// Those who wait for a reply to this.
    pub askers: Vec<Arc<dyn Asker>>,
}

impl<B> Parcel<B> {
    /// Ends the asks in it with `fault`. All but `ask` count as perhaps delivered.
    pub fn fail(self, ask: usize, fault: &Fault) {
        for asker in self.askers {
            asker.record(fault.clone().or_delivered(asker.token() != ask));
        }
    }
}

/// What a transport needs of a message's envelope.
#[derive(Clone)]
pub struct Stamp {
    /// As [`Envelope::ask`](crate::reference::Envelope::ask).
    pub ask: usize,
    /// The trace context, for [`Trail::with_trace`].
    pub trace: Option<Vec<u8>>,
}

/// Someone who waits for a reply, on this node or another. When the last `Arc` is dropped
/// unanswered, they learn of the faults that were recorded.
pub trait Asker: Send + Sync {
    /// Answers.
    fn answer(&self, reply: Parcel);
    /// Notes why one copy of the request will not be answered.
    fn record(&self, fault: Fault);
    /// Whether they have stopped waiting.
    fn is_closed(&self) -> bool;
    /// When they will stop waiting at the latest.
    fn deadline(&self) -> Instant;
    /// What [`Envelope::ask`](crate::reference::Envelope::ask) holds for this ask.
    fn token(&self) -> usize;
    /// Calls `hook` if they stop waiting. It may be dropped uncalled once they are answered.
    fn on_close(&self, hook: Box<dyn FnOnce() + Send>);
}

/// A local actor or router, as the transport sees it.
pub trait Endpoint: Any + Send + Sync {
    /// Its identity and life cycle.
    fn control(&self) -> &dyn Control;
    /// As [`Recipient::load`](crate::reference::Recipient::load).
    fn load(&self) -> usize;
    /// The `RemoteMessage::NAME` of its messages.
    fn message_name(&self) -> &'static str;
    /// Decodes `parcel` and sends it. If that has to wait for room, the wait is returned. On an
    /// error the asks in it have been ended. This runs user code.
    fn deliver(
        &self,
        parcel: Parcel<&[u8]>,
        ask: usize,
        trail: Arc<Trail>,
        directory: &Arc<dyn Directory>,
    ) -> Result<Option<BoxFuture<'_, Result<(), Fault>>>, Fault>;
}

/// An actor on another node, as the transport provides it.
pub trait Proxy: Control {
    /// What goes before each message in its parcel.
    fn preamble(&self) -> &[u8] {
        &[]
    }
    /// Queues a copy of `parcel`, or says why not.
    fn offer(&self, parcel: &Parcel, stamp: &Stamp) -> Result<(), Fault>;
    /// As `offer`, but waits for credit.
    fn offer_when_room<'a>(
        &'a self,
        parcel: &'a Parcel,
        stamp: &'a Stamp,
    ) -> BoxFuture<'a, Result<(), Fault>>;
    /// As [`Recipient::load`](crate::reference::Recipient::load).
    fn load(&self) -> usize;
    /// Whether an ask that went to the actor still waits.
    fn has_asks(&self) -> bool {
        false
    }
    /// Ends those asks, as perhaps delivered.
    fn fail_asks(&self, _why: &str) {}
    /// Whom it stands for.
    fn wire_ref(&self) -> &WireRef;
}

/// A node's knowledge of which ref means which actor.
pub trait Directory: Send + Sync {
    /// Makes `endpoint` reachable from other nodes until it stops. While that lasts, the same
    /// `key` gives the same result.
    fn export(self: Arc<Self>, key: usize, endpoint: Arc<dyn Endpoint>) -> WireRef;
    /// What `wire`, whose messages are called `name`, stands for here, or why it is malformed.
    fn resolve(self: Arc<Self>, wire: WireRef, name: &'static str) -> Result<Resolved, String>;
}

/// What a ref in a message stands for.
pub enum Resolved {
    /// An actor of this node.
    Local(Arc<dyn Endpoint>),
    /// Any other.
    Remote(Arc<dyn Proxy>),
}
