//! What to do with each frame from a peer.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use airside_core::internal::{Directory, End, Fault, Parcel};
use airside_core::{Codec, ErrorKind, StopReason};
use rustc_hash::FxHashMap;

use super::batch::{Arrival, Batch, Extras};
use super::caller::Callers;
use super::export::{Export, Item};
use super::exports::Exports;
use super::session::{Followed, Session};
use crate::frame::{self, Contents, Decoder, Frame, Head, Header, Lane, Malformed};
use crate::link::{LINK_CAP, REPLY_BUDGET, cost, too_large};

const FLOOD: usize = 32;
const MAX_RESERVED: usize = 96 << 10;

/// A frame that is for the layers above.
pub(crate) enum Upward {
    Membership(Vec<u8>),
    Goodbye,
}

pub(crate) struct Intake {
    session: Arc<Session>,
    callers: Arc<Callers>,
    exports: Arc<Exports>,
    directory: Arc<dyn Directory>,
    max_message: usize,
    partial: FxHashMap<Lane, Partial>,
    /// What `partial` holds, its entries included.
    partial_bytes: usize,
    run: Option<Run>,
    is_conversing: bool,
}

/// The parts of a body. Past the size limit they are only counted.
#[derive(Default)]
struct Partial {
    bytes: Vec<u8>,
    len: usize,
}

/// Messages in a row for one target.
struct Run {
    id: u64,
    export: Option<Arc<Export>>,
    followed: Option<Arc<Followed>>,
    bodies: Vec<u8>,
    arrivals: Vec<Arrival>,
    /// These two include the messages that were refused.
    count: u64,
    cost: usize,
    /// The codec and shape of the frame just handled, if that was a plain tell.
    plain: Option<(Codec, u32)>,
}

impl Intake {
    pub(crate) fn new(
        session: Arc<Session>,
        exports: Arc<Exports>,
        directory: Arc<dyn Directory>,
        max_message: usize,
    ) -> Self {
        let callers = Arc::new(Callers::new(session.clone()));
        let (partial, partial_bytes, run, is_conversing) = Default::default();
        Self {
            session,
            callers,
            exports,
            directory,
            max_message,
            partial,
            partial_bytes,
            run,
            is_conversing,
        }
    }

    /// Acts on the frames that `decoder` has, and gives those for the layers above to `upward`.
    pub(crate) fn read<E: From<Malformed>>(
        &mut self,
        decoder: &mut Decoder,
        mut upward: impl FnMut(Upward) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(frame) = decoder.next()? {
            self.handle(frame)?.map(&mut upward).transpose()?;
            // In a flood of tells each head is the same as the last, and need not be decoded.
            if let Some(run) = &mut self.run
                && let Some((codec, shape)) = run.plain.take()
            {
                let (left, mut alike) = (decoder.left(), 0);
                while let Some(body) = decoder.next_alike(self.max_message) {
                    // After so many, the rest probably are alike too. Growing would copy them.
                    alike += 1;
                    if alike == FLOOD {
                        run.bodies.reserve(left.min(MAX_RESERVED));
                    }
                    (run.count, run.cost) = (run.count + 1, run.cost + cost(body.len(), 0));
                    run.arrivals.push(Arrival { codec, shape, len: body.len(), extras: None });
                    run.bodies.extend_from_slice(body);
                }
            }
        }
        Ok(self.flush()?)
    }

    /// Whether the latest message was an ask or a reply, rather than a tell.
    pub(crate) fn is_conversing(&self) -> bool {
        self.is_conversing
    }

    fn handle(&mut self, frame: Frame<'_>) -> Result<Option<Upward>, Malformed> {
        let Frame { head, body } = frame;
        if !matches!(head, Head::Message { .. }) {
            self.flush()?;
        }
        let link = &self.session.link;
        match head {
            Head::Message { target, contents, headers } => {
                self.message(target, contents, Header::trace_in(headers), body)?;
            }
            Head::Reply { ask, contents } => self.reply(ask, contents, body),
            Head::Part { lane } => self.part(lane, body),
            Head::Failed { ask, reason, maybe_delivered, detail } => {
                let fault = frame::fault_of(reason, maybe_delivered, detail);
                link.take_asker(ask).inspect(|asker| asker.record(fault));
            }
            Head::Cancel { ask } => self.callers.cancel(ask),
            Head::Credit { target, bytes } => link.credited(target, bytes),
            Head::Watch { target } => self.set_watched(target, true),
            Head::Unwatch { target } => self.set_watched(target, false),
            Head::End { target, kill } => self.end(target, kill),
            Head::Ended { target, reason, cause } => {
                link.ended(target, frame::stop_reason_of(reason, cause));
            }
            Head::Follow { target } => {
                self.exports
                    .endpoint(target)
                    .inspect(|actor| self.session.follow(target, actor.clone()));
            }
            Head::Unfollow { target } => self.session.unfollow(target),
            Head::Load { target, report } => link.load_reported(target, report),
            Head::Membership => return Ok(Some(Upward::Membership(body.to_vec()))),
            Head::Goodbye => return Ok(Some(Upward::Goodbye)),
            Head::Hello { .. } | Head::Welcome { .. } => return Err(Malformed::Unexpected),
        }
        Ok(None)
    }

    /// Hands over the messages that were held back.
    fn flush(&mut self) -> Result<(), Malformed> {
        if let Some(Run { id, export, followed, mut bodies, arrivals, count, cost, .. }) =
            self.run.take()
        {
            let credit = self.session.hold(id, cost);
            bodies.shrink_to(2 * bodies.len());
            let batch = export.filter(|_| !arrivals.is_empty()).map(|export| {
                (Batch::new(export.target.clone(), bodies, arrivals, credit), export)
            });
            followed.map(|followed| followed.received.fetch_add(count, Ordering::Release));
            if let Some((batch, export)) = batch {
                export.push(Item::Messages(batch), &self.directory);
            }
        }
        // The cap and the budget can each be overshot by one message.
        let allowed = LINK_CAP + REPLY_BUDGET + 2 * self.max_message + (1 << 20);
        if self.session.held() + self.partial_bytes > allowed {
            Err(Malformed::Overdrawn)
        } else {
            Ok(())
        }
    }

    fn part(&mut self, lane: Lane, body: &[u8]) {
        let mut partial = self.take_partial(lane).unwrap_or_default();
        partial.add(body, self.max_message);
        self.partial_bytes += cost(partial.bytes.len(), 0);
        self.partial.insert(lane, partial);
    }

    fn take_partial(&mut self, lane: Lane) -> Option<Partial> {
        self.partial.remove(&lane).inspect(|it| self.partial_bytes -= cost(it.bytes.len(), 0))
    }

    fn codec_for(&self, contents: &Contents, len: usize) -> Result<Codec, Fault> {
        if len > self.max_message {
            return Err(too_large(len, self.max_message));
        }
        frame::codec_of(contents.codec)
    }

    fn message(
        &mut self,
        id: u64,
        contents: Contents,
        trace: Vec<u8>,
        tail: &[u8],
    ) -> Result<(), Malformed> {
        self.is_conversing = !contents.asks.is_empty();
        let mut large = self.take_partial(Lane::Target(id));
        large.iter_mut().for_each(|large| large.add(tail, self.max_message));
        if large.is_some() || self.run.as_ref().is_some_and(|run| run.id != id) {
            self.flush()?;
        }
        let len = large.as_ref().map_or(tail.len(), |large| large.len);
        let codec = self.codec_for(&contents, len);
        let run = self.run.get_or_insert_with(|| {
            let (export, followed) = (self.exports.get(id), self.session.followed(id));
            Run {
                id,
                export,
                followed,
                bodies: Vec::new(),
                arrivals: Vec::new(),
                count: 0,
                cost: 0,
                plain: None,
            }
        });
        (run.count, run.cost) = (run.count + 1, run.cost + cost(len, contents.asks.len()));
        let (askers, ask) = self.callers.admit(&contents.asks, run.followed.as_ref());
        let extras = Extras { askers, ask, trace };
        let fault = match (&run.export, codec) {
            (Some(_), Ok(codec)) => {
                let is_plain = extras.askers.is_empty() && extras.trace.is_empty();
                let extras = (!is_plain).then(|| Box::new(extras));
                run.arrivals.push(Arrival { codec, shape: contents.shape, len, extras });
                let Some(large) = large else {
                    run.bodies.extend_from_slice(tail);
                    run.plain = is_plain.then_some((codec, contents.shape));
                    return Ok(());
                };
                run.bodies = large.bytes;
                return self.flush();
            }
            (Some(export), Err(fault)) => {
                export.target.record_dead_letter(&fault);
                fault
            }
            (None, _) => {
                let fault = Fault::before_delivery(ErrorKind::Stopped);
                self.exports.dead_letters.record(&"(stopped)".into(), "(remote)", &fault);
                fault
            }
        };
        extras.fail(&fault);
        Ok(())
    }

    fn reply(&mut self, ask: u64, contents: Contents, tail: &[u8]) {
        self.is_conversing = true;
        let mut whole = self.take_partial(Lane::LargeReply(ask)).unwrap_or_default();
        whole.add(tail, self.max_message);
        let (askers, _) = self.callers.admit(&contents.asks, None);
        let Some(asker) = self.session.link.take_asker(ask) else { return };
        match self.codec_for(&contents, whole.len) {
            Ok(codec) => {
                asker.answer(Parcel { codec, shape: contents.shape, body: whole.bytes, askers });
            }
            Err(fault) => asker.record(fault.or_delivered(true)),
        }
    }

    fn set_watched(&self, target: u64, is_watched: bool) {
        let session = &self.session;
        match self.exports.get(target) {
            Some(export) => export.set_watched(session, is_watched),
            None if is_watched => {
                session.link.say_last(session.epoch, &frame::ended(target, &StopReason::Stopped));
            }
            None => {}
        }
    }

    /// Whoever ends an actor also watches it, and this frame may have overtaken that one.
    fn end(&self, target: u64, kill: bool) {
        let Some(export) = self.exports.get(target) else { return };
        export.set_watched(&self.session, true);
        match kill {
            true => export.target.endpoint.control().end(End::Kill),
            false => export.push(Item::Stop, &self.directory),
        }
    }
}

impl Partial {
    fn add(&mut self, part: &[u8], limit: usize) {
        self.len = self.len.saturating_add(part.len());
        match self.len <= limit {
            true => self.bytes.extend_from_slice(part),
            false => drop(mem::take(&mut self.bytes)),
        }
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        let _ = self.flush();
        self.callers.cancel_all();
        self.session.end();
    }
}
