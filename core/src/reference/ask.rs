//! Request and reply.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::ask_table::WaitingAsk;
use super::ask_timeout::AskTimeout;
use super::reply_slot::{ReplyReceiver, ReplySlot};
use super::{
    ActorRef, Envelope, Metadata, ReplyTarget, ReplyTo, SendProgress, SendResult, current_actor,
};
use crate::error::{AskError, DeliveryError, ErrorKind};
use crate::time::{block_on, deadline_after};

impl<M: Send + 'static> ActorRef<M> {
    /// Sends the message that `request` builds around a [`ReplyTo`], and waits for the answer.
    ///
    /// `timeout` covers both the wait for room and the wait for the answer.
    ///
    /// # Errors
    /// Fails at the timeout, or as soon as no answer can come: the target stopped, failed, dropped
    /// the reply, became unreachable or could not decode the request.
    /// [`AskError::maybe_delivered`] says whether a retry could repeat work.
    ///
    /// # Cancel safety
    /// Dropping the future does not recall a request that was sent. The handler can detect it with
    /// [`ReplyTo::is_closed`].
    pub async fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
    ) -> Result<T, AskError> {
        self.ask_with(request, timeout, None).await
    }

    /// Does the same as [`ask`](Self::ask), and puts `metadata` in the request's envelope.
    #[inline]
    pub(crate) fn ask_with<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
        mut metadata: Option<Arc<Metadata>>,
    ) -> impl Future<Output = Result<T, AskError>> {
        let mut request = Some(request);
        let mut pending = None;
        // The ask begins inside the first poll, because the reply slot needs the task's waker.
        poll_fn(
            #[inline(always)]
            move |cx| match (request.take(), &mut pending) {
                (Some(request), _) => pending
                    .insert(self.begin_ask(request, timeout, metadata.take(), cx)?)
                    .poll_first(self, cx),
                (None, Some(pending)) => pending.poll(self, cx),
                (None, None) => unreachable!("an ask that failed to begin is not polled again"),
            },
        )
    }

    /// Creates the reply slot, builds the request and starts to send it.
    #[inline]
    fn begin_ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
        metadata: Option<Arc<Metadata>>,
        cx: &Context<'_>,
    ) -> Result<PendingAsk<'_, M, T>, AskError> {
        if current_actor::is_running(|| self.0.actor_handle()) {
            return Err(DeliveryError::before_delivery(ErrorKind::SelfAsk).asking(self));
        }
        let timeout = self.0.ask_limit().map_or(timeout, |limit| limit.min(timeout));
        let deadline = deadline_after(timeout);
        let waiting = WaitingAsk::new(deadline);
        let ask = waiting.token();
        let receiver = ReplyReceiver::new(ReplySlot::new(ask, deadline, cx.waker().clone()));
        let message = request(ReplyTo::new(ReplyTarget::Local(receiver.slot.clone())));
        let progress = match metadata {
            None => self.0.send_unwrapped(message, ask),
            Some(_) => self.0.send(Envelope { message, ask, metadata }),
        };
        let sending = match progress {
            SendProgress::Done(Ok(())) => None,
            SendProgress::Done(Err(rejected)) => return Err(rejected.discard().asking(self)),
            SendProgress::Waiting(sending) => Some(sending),
        };
        current_actor::record_ask(ask, self);
        Ok(PendingAsk {
            receiver,
            timer: AskTimeout::default(),
            sending,
            timeout,
            _waiting: waiting,
        })
    }

    /// Does the same as [`ask`](Self::ask), for code that is not async.
    ///
    /// # Errors
    /// Fails for the same reasons as `ask`.
    ///
    /// # Panics
    /// Panics in the same cases as [`blocking_send`](Self::blocking_send).
    pub fn blocking_ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
    ) -> Result<T, AskError> {
        block_on(self.ask(request, timeout))
    }
}

/// An ask whose request has been sent, or is waiting for room.
struct PendingAsk<'a, M, T> {
    receiver: ReplyReceiver<T>,
    timer: AskTimeout,
    /// The send of the request, while it waits for room.
    sending: Option<BoxFuture<'a, SendResult<M>>>,
    timeout: Duration,
    _waiting: WaitingAsk,
}

impl<M: Send + 'static, T> PendingAsk<'_, M, T> {
    /// Polls for the first time. The slot was created with this task's waker, so in the common case
    /// this returns `Pending` without locking the slot.
    #[inline]
    fn poll_first(
        &mut self,
        target: &ActorRef<M>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<T, AskError>> {
        let awaits_reply = self.sending.is_none() && self.receiver.has_copies();
        if awaits_reply && self.timer.is_set_for(self.receiver.slot.deadline, cx) {
            return Poll::Pending;
        }
        self.poll_slow(target, cx)
    }

    #[inline]
    fn poll(&mut self, target: &ActorRef<M>, cx: &mut Context<'_>) -> Poll<Result<T, AskError>> {
        match self.receiver.take_local_reply() {
            Some(answer) => Poll::Ready(Ok(answer)),
            None => self.poll_slow(target, cx),
        }
    }

    /// Polls the send, the reply and the timeout, in that order.
    #[inline(never)]
    fn poll_slow(
        &mut self,
        target: &ActorRef<M>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<T, AskError>> {
        if let Some(sending) = &mut self.sending
            && let Poll::Ready(sent) = sending.as_mut().poll(cx)
        {
            self.sending = None;
            sent.map_err(|rejected| rejected.discard().asking(target))?;
        }
        // The reply is polled even if the send is still pending, because one copy of a broadcast
        // can be answered while another copy waits for room.
        if let Poll::Ready(answer) = self.receiver.poll(cx) {
            return Poll::Ready(answer.map_err(|error| self.or_timeout(error).asking(target)));
        }
        if self.timer.poll(self.receiver.slot.deadline, cx).is_pending() {
            return Poll::Pending;
        }
        let delivered = self.sending.is_none() || self.receiver.slot.was_copied();
        Poll::Ready(Err(self.timed_out(delivered).asking(target)))
    }

    /// Whoever holds a `ReplyTo` may drop it once the deadline has passed, and this task can learn
    /// of that before its own timer fires. The cause is then the deadline, and not the handler.
    fn or_timeout(&self, error: DeliveryError) -> DeliveryError {
        let is_late = || Instant::now() >= self.receiver.slot.deadline;
        match error.kind {
            ErrorKind::ReplyDropped if is_late() => self.timed_out(error.maybe_delivered),
            ErrorKind::Timeout if error.detail.is_none() => self.timed_out(error.maybe_delivered),
            _ => error,
        }
    }

    fn timed_out(&self, maybe_delivered: bool) -> DeliveryError {
        let error = DeliveryError::before_delivery(ErrorKind::Timeout);
        error.or_delivered(maybe_delivered).because(format_args!("after {:?}", self.timeout))
    }
}
