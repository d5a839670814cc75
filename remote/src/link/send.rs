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

/// The fault of a message of `size` bytes.
pub fn too_large(size: usize, limit: usize) -> Fault {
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
    #[inline]
    pub(super) fn offer(
        self: &Arc<Self>,
        offer: Offer<'_>,
        is_closed: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let Offer { target, parcel, stamp, has_turn, .. } = offer;
        self.check_limits(parcel)?;
        let cost = cost(parcel.body.len(), parcel.askers.len());
        let admit = |state: &State| match (state.refuses(), is_closed()) {
            (true, _) => Err(ErrorKind::Unreachable),
            (_, true) => Err(ErrorKind::Stopped),
            _ => state.ledger.admits(target, cost, has_turn).then_some(()).ok_or(ErrorKind::Full),
        };
        let is_plain = parcel.askers.is_empty() && stamp.trace.is_none();
        // A large body is looked at here too, so that it is not copied only to be refused.
        if is_plain || cost > SEGMENT {
            let (mut state, contents) =
                (self.state.lock(), (codec_code(parcel.codec), parcel.shape));
            admit(&state).map_err(Fault::before_delivery)?;
            // The writer was woken for the message that this one is like.
            if is_plain && state.outbox.push_alike(target, contents, &parcel.body) {
                state.count(target, cost);
                return Ok(());
            }
        }
        self.queue(offer, cost, admit).map_err(Fault::before_delivery)
    }

    #[inline(never)]
    fn queue(
        self: &Arc<Self>,
        Offer { target, addressee, parcel, stamp, .. }: Offer<'_>,
        cost: usize,
        admit: impl Fn(&State) -> Result<(), ErrorKind>,
    ) -> Result<(), ErrorKind> {
        let contents = self.describe(parcel, stamp.ask);
        let asks = contents.asks.clone();
        let headers = stamp.trace.clone().map(|value| Header { key: Header::TRACE, value });
        let head = Head::Message { target, contents, headers: Vec::from_iter(headers) };
        let frame = Outgoing::new(Lane::Target(target), head, &parcel.body);
        self.change(|state| {
            admit(state)?;
            state.outbox.push(frame, Some(addressee));
            state.asks.add(Some(target), &asks, &parcel.askers);
            state.count(target, cost);
            Ok(())
        })?;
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
        self.check_limits(reply)?;
        let contents = self.describe(reply, 0);
        let asks = contents.asks.clone();
        let frame = Outgoing::reply(ask, Head::Reply { ask, contents }, &reply.body);
        let queue = |state: &mut State| {
            if state.outbox.reply_bytes() >= REPLY_BUDGET {
                let fault = Fault::before_delivery(ErrorKind::Full);
                return Err(fault.because("too many replies wait for the link"));
            }
            state.outbox.push(frame, None);
            state.asks.add(None, &asks, &reply.askers);
            Ok(())
        };
        self.during(epoch, queue).unwrap_or(Err(Fault::before_delivery(ErrorKind::Unreachable)))?;
        self.cancel_on_close(&asks, &reply.askers);
        Ok(())
    }

    #[inline]
    fn check_limits(&self, parcel: &Parcel) -> Result<(), Fault> {
        let limit = self.max_message.load(Relaxed);
        if parcel.body.len() > limit {
            return Err(too_large(parcel.body.len(), limit));
        } else if parcel.askers.len() > MAX_ASKS {
            let fault = Fault::before_delivery(ErrorKind::TooLarge);
            return Err(fault.because(format_args!("a message holds at most {MAX_ASKS} replies")));
        }
        Ok(())
    }

    /// Numbers the asks in `parcel`.
    fn describe(&self, parcel: &Parcel, token: usize) -> Contents {
        let number = |asker: &Arc<dyn Asker>| Ask {
            id: self.next_ask.fetch_add(1, Relaxed),
            millis_left: asker.deadline().duration_since(Instant::now()).as_millis() as u64 + 1,
            first_hand: asker.token() == token,
        };
        let asks = parcel.askers.iter().map(number).collect();
        Contents { codec: codec_code(parcel.codec), shape: parcel.shape, asks }
    }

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
