//! Request and reply.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use super::alarm::Alarm;
use super::slot::{Slot, Waiter};
use super::{ActorRef, Envelope, Port, ReplyTo, Sending, scope};
use crate::error::{AskError, ErrorKind, Fault};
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
        if scope::is_running(self.0.control()) {
            return Err(Fault::before_delivery(ErrorKind::SelfAsk).asking(self));
        }
        let timeout = self.0.ask_limit().map_or(timeout, |limit| limit.min(timeout));
        let mut waiter = Waiter::new(Slot::new(deadline_after(timeout)));
        let message = request(ReplyTo::new(Port::Near(waiter.slot.clone())));
        let envelope = Envelope { ask: waiter.slot.token(), ..Envelope::new(message) };
        let mut sending = match self.0.send(envelope) {
            Sending::Done(Ok(())) => None,
            Sending::Done(Err(refusal)) => return Err(refusal.discard().asking(self)),
            Sending::Waiting(sending) => Some(sending),
        };
        let mut alarm = Alarm::new(waiter.slot.deadline);
        // One copy of a broadcast can be answered while another still waits for room.
        let outcome = poll_fn(|cx| {
            if let Some(Poll::Ready(sent)) = sending.as_mut().map(|it| it.as_mut().poll(cx)) {
                sending = None;
                sent.map_err(|refusal| refusal.discard())?;
            }
            if let Poll::Ready(answer) = waiter.poll(cx) {
                return Poll::Ready(answer);
            }
            alarm.poll(cx).map(|()| {
                let fault = Fault::before_delivery(ErrorKind::Timeout);
                let delivered = sending.is_none() || waiter.slot.was_copied();
                Err(fault.or_delivered(delivered).because(format_args!("after {timeout:?}")))
            })
        });
        outcome.await.map_err(|fault| fault.asking(self))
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
