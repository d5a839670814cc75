//! Sending a copy of one message to every routee.

use std::any::type_name;

use futures_util::future::join_all;

use super::RouterState;
use super::rule::RouteeList;
use crate::reference::{ActorRef, Envelope, SendResult};

impl<M: Send + 'static> RouterState<M> {
    /// Sends a copy to each routee without waiting.
    pub(super) fn tell_all(
        &self,
        list: &RouteeList<M>,
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> SendResult<M> {
        let copies = copies(&list.refs, envelope, clone);
        self.combine_results(copies.map(|(routee, copy)| (routee, routee.0.tell(copy))))
    }

    /// Sends a copy to each routee, and waits for room at all of them concurrently.
    pub(super) async fn send_to_all(
        &self,
        routees: Vec<ActorRef<M>>,
        envelope: Envelope<M>,
        clone: fn(&M) -> M,
    ) -> SendResult<M> {
        let sends: Vec<_> = copies(&routees, envelope, clone)
            .map(|(routee, copy)| routee.0.send(copy).finish())
            .collect();
        self.combine_results(routees.iter().zip(join_all(sends).await))
    }

    /// Combines the results for all copies into the result of the broadcast.
    ///
    /// If any routee accepted its copy, the broadcast succeeds and the rejected copies become dead
    /// letters. Otherwise the last rejection is returned to the sender.
    fn combine_results<'a>(
        &self,
        results: impl Iterator<Item = (&'a ActorRef<M>, SendResult<M>)>,
    ) -> SendResult<M> {
        let mut accepted = false;
        let mut rejections = Vec::new();
        for (routee, sent) in results {
            match sent {
                Ok(()) => accepted = true,
                Err(rejected) => rejections.push((routee, rejected)),
            }
        }
        let returned = if accepted { None } else { rejections.pop() };
        for (routee, rejected) in rejections {
            let error = rejected.discard();
            if accepted {
                self.dead_letters.record(routee.0.actor_handle().path(), type_name::<M>(), &error);
            }
        }
        match returned {
            Some((_, rejected)) => Err(rejected),
            None => Ok(()),
        }
    }
}

/// Pairs each routee with a copy of `envelope`. The last routee gets the original.
fn copies<M>(
    routees: &[ActorRef<M>],
    envelope: Envelope<M>,
    clone: fn(&M) -> M,
) -> impl Iterator<Item = (&ActorRef<M>, Envelope<M>)> {
    debug_assert!(
        !routees.is_empty(),
        "`check_routable` rejects a message if there are no routees"
    );
    let mut original = Some(envelope);
    routees.iter().enumerate().filter_map(move |(index, routee)| {
        let is_last = index + 1 == routees.len();
        let copy = if is_last {
            original.take()?
        } else {
            let Envelope { message, ask, metadata } = original.as_ref()?;
            Envelope { message: clone(message), ask: *ask, metadata: metadata.clone() }
        };
        Some((routee, copy))
    })
}
