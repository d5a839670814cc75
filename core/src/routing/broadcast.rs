//! Sending a copy of one message to every routee.

use std::any::type_name;
use std::sync::Arc;

use futures_util::future::join_all;

use super::RouterState;
use crate::reference::{ActorRef, Envelope, Rejected, SendProgress, SendResult};

/// What has become of the copies of one message so far.
struct CopyResults<M> {
    is_any_accepted: bool,
    /// Each rejection comes with the path of its routee.
    rejections: Vec<(Arc<str>, Box<Rejected<M>>)>,
}

impl<M: Send + 'static> CopyResults<M> {
    fn new() -> Self {
        Self { is_any_accepted: false, rejections: Vec::new() }
    }

    #[inline]
    fn add(&mut self, routee: &ActorRef<M>, sent: SendResult<M>) {
        match sent {
            Ok(()) => self.is_any_accepted = true,
            Err(rejected) => {
                self.rejections.push((routee.0.actor_handle().path().clone(), rejected))
            }
        }
    }
}

impl<M: Send + 'static> RouterState<M> {
    /// Sends a copy to each routee without waiting.
    #[inline]
    pub(super) fn tell_all(
        &self,
        routees: &[ActorRef<M>],
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> SendResult<M> {
        let mut results = CopyResults::new();
        for_each_copy(routees, envelope, clone, |routee, copy| {
            results.add(routee, routee.tell_envelope(copy));
        });
        self.combine(results)
    }

    /// Sends a copy to each routee, and waits concurrently for room at those that are full.
    #[inline]
    pub(super) fn send_to_all(
        &self,
        routees: &[ActorRef<M>],
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> SendProgress<'_, M> {
        let mut results = CopyResults::new();
        let mut unsent = Vec::new();
        for_each_copy(routees, envelope, clone, |routee, copy| {
            if !routee.0.may_tell_first() {
                return unsent.push((routee.clone(), copy));
            }
            match routee.tell_envelope(copy).map_err(Rejected::retry) {
                Ok(()) => results.add(routee, Ok(())),
                Err(Ok(copy)) => unsent.push((routee.clone(), copy)),
                Err(Err(rejected)) => results.add(routee, Err(rejected)),
            }
        });
        if unsent.is_empty() {
            return SendProgress::Done(self.combine(results));
        }
        SendProgress::Waiting(Box::pin(async move {
            let sends = unsent.into_iter().map(|(routee, copy)| async move {
                let sent = routee.0.send(copy).finish().await;
                (routee, sent)
            });
            for (routee, sent) in join_all(sends).await {
                results.add(&routee, sent);
            }
            self.combine(results)
        }))
    }

    /// Combines the results for all copies into the result of the broadcast.
    ///
    /// If any routee accepted its copy, the broadcast succeeds and the rejected copies become dead
    /// letters. Otherwise the last rejection is returned to the sender.
    #[inline]
    fn combine(&self, results: CopyResults<M>) -> SendResult<M> {
        let CopyResults { is_any_accepted, mut rejections } = results;
        let returned = if is_any_accepted { None } else { rejections.pop() };
        for (path, rejected) in rejections {
            let error = rejected.discard();
            if is_any_accepted {
                self.dead_letters.record(&path, type_name::<M>(), &error);
            }
        }
        match returned {
            Some((_, rejected)) => Err(rejected),
            None => Ok(()),
        }
    }
}

/// Calls `send` with each routee and a copy of `envelope`. The last routee gets the original.
#[inline(always)]
fn for_each_copy<M>(
    routees: &[ActorRef<M>],
    envelope: Envelope<M>,
    clone: fn(&M) -> M,
    mut send: impl FnMut(&ActorRef<M>, Envelope<M>),
) {
    let (last, others) = routees.split_last().expect("`check_routable` has found routees");
    for routee in others {
        let Envelope { message, ask, metadata } = &envelope;
        send(routee, Envelope { message: clone(message), ask: *ask, metadata: metadata.clone() });
    }
    send(last, envelope);
}
