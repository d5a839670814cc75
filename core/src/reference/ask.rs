//! Request and reply.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;

use super::ask_timeout::AskTimeout;
use super::reply_slot::{ReplyReceiver, ReplySlot};
use super::{ActorRef, ReplyTarget, ReplyTo, SendProgress, SendResult, current_actor};
use crate::error::{AskError, DeliveryError, ErrorKind};
use crate::time::{block_on, deadline_after};

impl<M: Send + 'static> ActorRef<M> {
    /// Sends the message that `request` builds around a [`ReplyTo`], and waits for the answer.
    ///
    /// `timeout` covers both the wait for room and the wait for the answer.
    ///
    /// # Errors
    /// The ask ends as soon as no answer can come: the target stopped, failed, dropped the reply,
    /// became unreachable or could not decode the request. [`AskError::maybe_delivered`] says
    /// whether a retry could repeat work.
    ///
    /// # Cancel safety
    /// Dropping the future does not recall a request that was sent. Its handler sees
    /// [`ReplyTo::is_closed`].
    pub async fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
    ) -> Result<T, AskError> {
        let (mut request, mut asking) = (Some(request), None);
        poll_fn(|cx| match (request.take(), &mut asking) {
            (Some(request), _) => {
                asking.insert(self.begin(request, timeout, cx)?).poll_first(self, cx)
            }
            (None, Some(asking)) => asking.poll(self, cx),
            (None, None) => unreachable!("an ask that could not begin has ended"),
        })
        .await
    }

    #[inline]
    fn begin<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
        cx: &Context<'_>,
    ) -> Result<PendingAsk<'_, M, T>, AskError> {
        if current_actor::is_running(|| self.0.actor_handle()) {
            return Err(DeliveryError::before_delivery(ErrorKind::SelfAsk).asking(self));
        }
        let timeout = self.0.ask_limit().map_or(timeout, |limit| limit.min(timeout));
        let receiver =
            ReplyReceiver::new(ReplySlot::new(deadline_after(timeout), cx.waker().clone()));
        let message = request(ReplyTo::new(ReplyTarget::Local(receiver.slot.clone())));
        let sending = match self.0.send_unwrapped(message, receiver.slot.token()) {
            SendProgress::Done(Ok(())) => None,
            SendProgress::Done(Err(rejected)) => return Err(rejected.discard().asking(self)),
            SendProgress::Waiting(sending) => Some(sending),
        };
        Ok(PendingAsk { receiver, timer: AskTimeout::default(), sending, timeout })
    }

    /// [`ask`](Self::ask), for code that is not async.
    ///
    /// # Errors
    /// As `ask`.
    ///
    /// # Panics
    /// As [`blocking_send`](Self::blocking_send).
    pub fn blocking_ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(ReplyTo<T>) -> M,
        timeout: Duration,
    ) -> Result<T, AskError> {
        block_on(self.ask(request, timeout))
    }
}

/// An ask whose request is sent, or waits for room.
struct PendingAsk<'a, M, T> {
    receiver: ReplyReceiver<T>,
    timer: AskTimeout,
    sending: Option<BoxFuture<'a, SendResult<M>>>,
    timeout: Duration,
}

impl<M: Send + 'static, T> PendingAsk<'_, M, T> {
    /// The slot has this task's waker from the start, so it need not be locked to wait.
    #[inline]
    fn poll_first(
        &mut self,
        target: &ActorRef<M>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<T, AskError>> {
        let is_out = self.sending.is_none() && self.receiver.has_copies();
        if is_out && self.timer.is_set_for(self.receiver.slot.deadline, cx) {
            return Poll::Pending;
        }
        self.poll_in_full(target, cx)
    }

    #[inline]
    fn poll(&mut self, target: &ActorRef<M>, cx: &mut Context<'_>) -> Poll<Result<T, AskError>> {
        match self.receiver.take_plain() {
            Some(answer) => Poll::Ready(Ok(answer)),
            None => self.poll_in_full(target, cx),
        }
    }

    /// One copy of a broadcast can be answered while another still waits for room.
    #[inline(never)]
    fn poll_in_full(
        &mut self,
        target: &ActorRef<M>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<T, AskError>> {
        if let Some(Poll::Ready(sent)) = self.sending.as_mut().map(|it| it.as_mut().poll(cx)) {
            self.sending = None;
            sent.map_err(|rejected| rejected.discard().asking(target))?;
        }
        if let Poll::Ready(answer) = self.receiver.poll(cx) {
            return Poll::Ready(answer.map_err(|error| error.asking(target)));
        }
        self.timer.poll(self.receiver.slot.deadline, cx).map(|()| {
            let delivered = self.sending.is_none() || self.receiver.slot.was_copied();
            let error = DeliveryError::before_delivery(ErrorKind::Timeout).or_delivered(delivered);
            Err(error.because(format_args!("after {:?}", self.timeout)).asking(target))
        })
    }
}
