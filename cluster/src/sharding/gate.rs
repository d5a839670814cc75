//! Where one node's messages enter a shard.

use std::sync::Arc;

use airside_core::internal::{
    ActorId, Control, Directory, End, Endpoint, Envelope, Fault, Observed, Parcel, Runner, Sending,
    Trail, decode, deliver, recipient,
};
use airside_core::{Codec, ErrorKind, RemoteMessage, ReplyTo, StopReason};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::preamble::{self, Errand};
use super::shard::Shard;

const ATTEMPTS: u8 = 4;

/// Ends an entity's present instance, and answers when it has ended. It is wire format.
#[derive(Serialize, Deserialize)]
pub(super) struct Dismissal {
    pub(super) kill: bool,
    pub(super) reply: ReplyTo<()>,
}

impl RemoteMessage for Dismissal {
    const NAME: &'static str = "airside.dismissal";
    const CODEC: Codec = Codec::Cbor;
}

pub(super) struct Gate<M> {
    shard: Arc<Shard<M>>,
    path: Arc<str>,
    runner: Runner,
    has_ended: Observed<bool>,
}

impl<M: RemoteMessage> Gate<M> {
    pub(super) fn new(shard: Arc<Shard<M>>, path: Arc<str>, runner: Runner) -> Self {
        Self { shard, path, runner, has_ended: Observed::default() }
    }

    /// An instance that has begun to stop since it was looked up is followed by another, but for
    /// only so many `attempts`, since each may fail at once.
    #[inline]
    fn send(&self, id: &str, envelope: Envelope<M>, attempts: u8) -> Sending<'_, M> {
        let actor = match self.shard.entity(id) {
            Ok(actor) => actor,
            Err(fault) => return Sending::Done(Err(envelope.refuse(fault))),
        };
        let Err(refusal) = recipient(&actor).tell(envelope) else { return Sending::Done(Ok(())) };
        let id = id.to_owned();
        Sending::Waiting(Box::pin(async move {
            let sent = match refusal.retry() {
                Ok(envelope) => recipient(&actor).send(envelope).finish().await,
                Err(refusal) => Err(refusal),
            };
            match sent {
                Err(refusal) if attempts > 1 => {
                    let envelope = refusal.reroute()?;
                    // Its mailbox closes a moment before it counts as stopping.
                    actor.stop();
                    self.send(&id, envelope, attempts - 1).finish().await
                }
                sent => sent,
            }
        }))
    }

    fn dismiss(&self, id: &str, Dismissal { kill, reply }: Dismissal) {
        let Some(actor) = self.shard.resident(id) else { return reply.send(()) };
        let ending = if kill { actor.kill() } else { actor.stop() };
        self.runner.spawn(async {
            ending.await;
            reply.send(());
        });
    }
}

impl<M: RemoteMessage> Endpoint for Gate<M> {
    fn control(&self) -> &dyn Control {
        self
    }

    fn load(&self) -> usize {
        0
    }

    fn message_name(&self) -> &'static str {
        M::NAME
    }

    fn deliver(
        &self,
        parcel: Parcel<&[u8]>,
        ask: usize,
        trail: Arc<Trail>,
        directory: &Arc<dyn Directory>,
    ) -> Result<Option<BoxFuture<'_, Result<(), Fault>>>, Fault> {
        let Some((errand, id, body)) = preamble::read(parcel.body) else {
            let fault = Fault::before_delivery(ErrorKind::Decode).because("it names no entity");
            parcel.fail(ask, &fault);
            return Err(fault);
        };
        let parcel = Parcel { body, ..parcel };
        match errand {
            Errand::Deliver => {
                deliver(parcel, ask, trail, directory, |it| self.send(id, it, ATTEMPTS))
            }
            Errand::Dismiss => {
                self.dismiss(id, decode(parcel, ask, directory)?);
                Ok(None)
            }
        }
    }
}

impl<M: RemoteMessage> Control for Gate<M> {
    fn id(&self) -> ActorId {
        ActorId { issuer: 0, serial: std::ptr::from_ref(self).addr() as u64 }
    }

    fn path(&self) -> &Arc<str> {
        &self.path
    }

    fn node(&self) -> Option<&str> {
        None
    }

    fn is_open(&self) -> bool {
        !self.has_ended.read(|has_ended| *has_ended)
    }

    fn end(&self, _: End) {
        self.has_ended.update(|has_ended| *has_ended = true);
    }

    fn terminated(&self) -> BoxFuture<'_, StopReason> {
        Box::pin(self.has_ended.until(|has_ended| has_ended.then_some(StopReason::Stopped)))
    }
}
