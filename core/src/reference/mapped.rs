//! A ref that converts messages and passes them to another ref.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::TryFutureExt;

use super::{
    ActorHandle, ActorId, ActorRef, Envelope, LoadWatcher, Recipient, SendProgress, SendResult,
};
use crate::error::{DeliveryError, ErrorKind};

/// The recipient behind the result of [`ActorRef::map`].
struct MappedRef<M, F> {
    target: ActorRef<M>,
    convert: F,
}

impl<M: Send + 'static> ActorRef<M> {
    /// Returns a ref to the same actor that accepts messages of type `N`. `convert` runs on the
    /// sender's thread.
    ///
    /// The node remembers each mapped ref that is sent to another node until the actor stops, so
    /// map once and clone the result.
    pub fn map<N: Send + 'static>(
        &self,
        convert: impl Fn(N) -> M + Send + Sync + 'static,
    ) -> ActorRef<N> {
        ActorRef(Arc::new(MappedRef { target: self.clone(), convert }))
    }
}

impl<M: 'static, F> MappedRef<M, F> {
    /// Returns whether the target is known to have stopped. This is checked before the conversion,
    /// because a converted message can be neither returned to the sender nor rerouted.
    fn has_stopped(&self) -> bool {
        self.target.0.wire_ref().is_none() && !self.target.0.actor_handle().is_open()
    }
}

impl<M, N, F> Recipient<N> for MappedRef<M, F>
where
    M: Send + 'static,
    N: Send + 'static,
    F: Fn(N) -> M + Send + Sync + 'static,
{
    fn tell(&self, envelope: Envelope<N>) -> SendResult<N> {
        if self.has_stopped() {
            return Err(envelope.reject(DeliveryError::before_delivery(ErrorKind::Stopped)));
        }
        self.target.0.tell(envelope.map(&self.convert)).map_err(|rejected| rejected.converted())
    }

    fn send(&self, envelope: Envelope<N>) -> SendProgress<'_, N> {
        if self.has_stopped() {
            return SendProgress::Done(self.tell(envelope));
        }
        match self.target.0.send(envelope.map(&self.convert)) {
            SendProgress::Done(sent) => {
                SendProgress::Done(sent.map_err(|rejected| rejected.converted()))
            }
            SendProgress::Waiting(waiting) => {
                SendProgress::Waiting(Box::pin(waiting.map_err(|rejected| rejected.converted())))
            }
        }
    }

    fn may_tell_first(&self) -> bool {
        false
    }

    fn actor_handle(&self) -> &dyn ActorHandle {
        self.target.0.actor_handle()
    }

    fn load(&self) -> usize {
        self.target.0.load()
    }

    fn watch_load(&self, watcher: &Weak<dyn LoadWatcher>) -> bool {
        self.target.0.watch_load(watcher)
    }

    fn passes_through(&self, router: ActorId) -> bool {
        self.target.0.passes_through(router)
    }

    fn ask_limit(&self) -> Option<Duration> {
        self.target.0.ask_limit()
    }
}
