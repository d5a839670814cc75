//! A ref that converts messages on their way to another.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;

use super::{ActorId, ActorRef, Control, Envelope, Recipient, Sending, Sent};
use crate::error::{ErrorKind, Fault};

struct Mapped<M, F> {
    target: ActorRef<M>,
    convert: F,
}

impl<M: Send + 'static> ActorRef<M> {
    /// A ref to the same actor that takes `N`, and converts it on the sender's thread.
    ///
    /// Each mapped ref that is sent to another node is remembered until the actor stops, so map
    /// once and clone the result.
    pub fn map<N: Send + 'static>(
        &self,
        convert: impl Fn(N) -> M + Send + Sync + 'static,
    ) -> ActorRef<N> {
        ActorRef(Arc::new(Mapped { target: self.clone(), convert }))
    }
}

impl<M: 'static, F> Mapped<M, F> {
    /// Looked at before converting, after which a message can be neither handed back nor rerouted.
    fn has_stopped(&self) -> bool {
        self.target.0.wire_ref().is_none() && !self.target.0.control().is_open()
    }
}

impl<M, N, F> Recipient<N> for Mapped<M, F>
where
    M: Send + 'static,
    N: Send + 'static,
    F: Fn(N) -> M + Send + Sync + 'static,
{
    fn tell(&self, envelope: Envelope<N>) -> Sent<N> {
        if self.has_stopped() {
            return Err(envelope.refuse(Fault::before_delivery(ErrorKind::Stopped)));
        }
        self.target.0.tell(envelope.map(&self.convert)).map_err(|refusal| refusal.converted())
    }

    fn send(&self, envelope: Envelope<N>) -> Sending<'_, N> {
        if self.has_stopped() {
            return Sending::Done(self.tell(envelope));
        }
        match self.target.0.send(envelope.map(&self.convert)) {
            Sending::Done(sent) => Sending::Done(sent.map_err(|refusal| refusal.converted())),
            Sending::Waiting(waiting) => {
                Sending::Waiting(Box::pin(waiting.map_err(|refusal| refusal.converted())))
            }
        }
    }

    fn may_tell_first(&self) -> bool {
        false
    }

    fn control(&self) -> &dyn Control {
        self.target.0.control()
    }

    fn load(&self) -> usize {
        self.target.0.load()
    }

    fn passes_through(&self, router: ActorId) -> bool {
        self.target.0.passes_through(router)
    }

    fn ask_limit(&self) -> Option<Duration> {
        self.target.0.ask_limit()
    }
}
