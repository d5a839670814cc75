//! Putting messages, replies and notices into a link, and taking the answers to them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use airside_core::internal::{Asker, Fault, Parcel, Stamp};
use airside_core::{ErrorKind, StopReason};
use tokio::time::Instant;

use super::ledger::cost;
use super::outbox::{Addressee, Outgoing, SEGMENT};
use super::state::{Epoch, Link, State};
use crate::frame::{Ask, Contents, Head, Header, Lane, Load, MAX_ASKS, codec_code};

/// A reply cannot wait for room, so its ask fails while this many bytes of replies are queued.
pub(crate) const REPLY_BUDGET: usize = 64 << 20;

pub(crate) fn too_large(size: usize, limit: usize) -> Fault {
    Fault::before_delivery(ErrorKind::TooLarge)
        .because(format_args!("{size} bytes, and max-message-size is {limit}"))
}

/// A message for one of the peer's actors.
pub(super) struct Offer<'a> {
    pub(super) target: u64,
    pub(super) addressee: &'a Addressee,
    pub(super) parcel: &'a Parcel,
    pub(super) stamp: &'a Stamp,
    /// Whether the sender is first in the line of those that wait for credit.
    pub(super) has_turn: bool,
}

impl Link {
    /// Queues a message, unless `is_closed`, which is read under the lock.
    pub(super) fn offer(
        self: &Arc<Self>,
        offer: Offer<'_>,
        is_closed: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let Offer { target, addressee, parcel, stamp, has_turn } = offer;
        let contents = self.describe(parcel, stamp.ask)?;
        let asks = contents.asks.clone();
        let headers =
            Vec::from_iter(stamp.trace.clone().map(|value| Header { key: Header::TRACE, value }));
        let head = Head::Message { target, contents, headers };
        let cost = cost(parcel.body.len(), asks.len());
        let obstacle = |state: &State| match (state.refuses(), is_closed()) {
            (true, _) => Some(ErrorKind::Unreachable),
            (_, true) => Some(ErrorKind::Stopped),
            _ => (!state.ledger.admits(target, cost, has_turn)).then_some(ErrorKind::Full),
        };
        // A sender that waits for room tries often, and a large body is copied next.
        if let Some(kind) = (cost > SEGMENT).then(|| obstacle(&self.state.lock())).flatten() {
            return Err(Fault::before_delivery(kind));
        }
        let frame = Outgoing::new(Lane::Target(target), head, &parcel.body);
        let queued = self.change(|state| {
            obstacle(state).map_or(Ok(()), Err::<(), _>)?;
            state.ledger.charge(target, cost);
            state.outbox.push(frame, Some(addressee));
            state.asks.add(&asks, &parcel.askers);
            state.interest.gauges.get_mut(&target).into_iter().for_each(|gauge| gauge.sent += 1);
            Ok(())
        });
        queued.map_err(Fault::before_delivery)?;
        self.cancel_on_close(&asks, &parcel.askers);
        Ok(())
    }

    /// Queues the reply to the peer's `ask`, or says why it cannot be sent.
    pub(crate) fn reply(
        self: &Arc<Self>,
        epoch: Epoch,
        ask: u64,
        reply: &Parcel,
    ) -> Result<(), Fault> {
        let contents = self.describe(reply, 0)?;
        let asks = contents.asks.clone();
        let frame = Outgoing::reply(ask, Head::Reply { ask, contents }, &reply.body);
        let queue = |state: &mut State| {
            if state.outbox.reply_bytes() >= REPLY_BUDGET {
                let fault = Fault::before_delivery(ErrorKind::Full);
                return Err(fault.because("too many replies wait for the link"));
            }
            state.outbox.push(frame, None);
            state.asks.add(&asks, &reply.askers);
            Ok(())
        };
        self.during(epoch, queue).unwrap_or(Err(Fault::before_delivery(ErrorKind::Unreachable)))?;
        self.cancel_on_close(&asks, &reply.askers);
        Ok(())
    }

    /// Checks the limits on `parcel`, and numbers its asks.
    #[inline]
    fn describe(&self, parcel: &Parcel, token: usize) -> Result<Contents, Fault> {
        let limit = self.max_message.load(Relaxed);
        if parcel.body.len() > limit {
            return Err(too_large(parcel.body.len(), limit));
        } else if parcel.askers.len() > MAX_ASKS {
            let fault = Fault::before_delivery(ErrorKind::TooLarge);
            return Err(fault.because(format_args!("a message holds at most {MAX_ASKS} replies")));
        }
        let number = |asker: &Arc<dyn Asker>| Ask {
            id: self.next_ask.fetch_add(1, Relaxed),
            millis_left: asker.deadline().duration_since(Instant::now()).as_millis() as u64 + 1,
            first_hand: asker.token() == token,
        };
        let asks = if parcel.askers.is_empty() {
            Vec::new()
        } else {
            parcel.askers.iter().map(number).collect()
        };
        Ok(Contents { codec: codec_code(parcel.codec), shape: parcel.shape, asks })
    }

    #[inline]
    fn cancel_on_close(self: &Arc<Self>, asks: &[Ask], askers: &[Arc<dyn Asker>]) {
        for (&Ask { id, .. }, asker) in asks.iter().zip(askers) {
            let link = Arc::downgrade(self);
            let cancel = move |state: &mut State| {
                state
                    .asks
                    .take(id)
                    .inspect(|_| state.outbox.push_barrier(&Head::Cancel { ask: id }))
            };
            asker.on_close(Box::new(move || drop(link.upgrade().map(|link| link.change(cancel)))));
        }
    }

    /// Queues a frame for the control stream, if there is a connection.
    pub(crate) fn say(&self, head: &Head, body: &[u8]) {
        self.change(|state| state.say(head, body));
    }

    /// Queues a frame for the control stream of one connection.
    pub(crate) fn say_during(&self, epoch: Epoch, head: &Head) {
        self.during(epoch, |state| state.say(head, &[]));
    }

    /// Queues a frame ahead of later replies.
    pub(crate) fn say_with_replies(&self, epoch: Epoch, head: Head) {
        self.during(epoch, |state| {
            state.outbox.push(Outgoing::new(Lane::Replies, head, &[]), None)
        });
    }

    /// Queues a frame behind everything that is queued.
    pub(crate) fn say_last(&self, epoch: Epoch, head: &Head) {
        self.during(epoch, |state| state.outbox.push_barrier(head));
    }

    pub(crate) fn say_goodbye(&self) {
        self.change(|state| state.outbox.push_barrier(&Head::Goodbye));
    }

    /// Whoever waits for the reply to `ask`.
    pub(crate) fn take_asker(&self, ask: u64) -> Option<Arc<dyn Asker>> {
        self.state.lock().asks.take(ask)
    }

    pub(crate) fn credited(&self, target: u64, bytes: u64) {
        self.state.lock().ledger.refund(target, bytes.try_into().unwrap_or(usize::MAX));
        self.room.notify_waiters();
    }

    pub(crate) fn load_reported(&self, target: u64, report: Load) {
        if let Some(gauge) = self.state.lock().interest.gauges.get_mut(&target) {
            gauge.report = report;
        }
    }

    pub(crate) fn ended(&self, target: u64, reason: StopReason) {
        let watch = self.state.lock().interest.watches.remove(&target);
        watch.inspect(|watch| watch.outcome.update(|outcome| *outcome = Some(reason)));
    }
}
