//! The handler's end of an ask.

use std::fmt;
use std::sync::Arc;

use super::reply_slot::ReplySlot;
use super::{WeakAsk, current_actor, held_reply};
use crate::wire::{ReplyChannel, SerializedMessage};

/// The handle through which an actor answers an [ask](crate::ActorRef::ask).
///
/// It can be cloned, stored, and passed on to other actors and nodes; the first answer wins. When
/// every copy has been dropped unanswered, the ask fails at once, with the reason.
pub struct ReplyTo<T: Send + 'static>(Option<ReplyTarget<T>>);

/// Where a [`ReplyTo`] sends its reply.
pub(crate) enum ReplyTarget<T> {
    Local(Arc<ReplySlot<T>>),
    Remote(Arc<dyn RemoteReply<T>>),
}

/// The caller of an ask that came from another node.
pub(crate) trait RemoteReply<T>: Send + Sync {
    /// Returns `None` if `value` cannot be encoded. The error is then recorded for the ask.
    fn encode(&self, value: T) -> Option<SerializedMessage>;
    fn channel(&self) -> &Arc<dyn ReplyChannel>;
}

impl<T: Send + 'static> ReplyTo<T> {
    pub(crate) fn new(target: ReplyTarget<T>) -> Self {
        Self(Some(target))
    }

    pub(crate) fn target(&self) -> &ReplyTarget<T> {
        self.0.as_ref().expect("the target is taken only when the reply is consumed")
    }

    /// Sends the reply. This never waits, and does nothing if the caller has stopped waiting.
    #[inline]
    pub fn send(mut self, value: T) {
        current_actor::record_reply();
        match self.0.take() {
            Some(target) if held_reply::is_holding() => held_reply::hold(target, value),
            Some(ReplyTarget::Local(slot)) => {
                current_actor::record_answer(
                    |ask| matches!(ask, WeakAsk::Local(token) if *token == slot.token()),
                );
                slot.answer(value);
            }
            Some(ReplyTarget::Remote(remote)) => {
                let channel = remote.channel();
                if !channel.is_closed()
                    && let Some(reply) = remote.encode(value)
                {
                    current_actor::record_answer(|ask| ask.has_channel(channel));
                    channel.answer(reply);
                }
            }
            None => {}
        }
    }

    /// Returns true if the caller has stopped waiting: the ask was answered, timed out or was
    /// dropped. If the caller is on another node, this node learns of that after a short delay.
    pub fn is_closed(&self) -> bool {
        match self.target() {
            ReplyTarget::Local(slot) => slot.is_closed(),
            ReplyTarget::Remote(remote) => remote.channel().is_closed(),
        }
    }
}

impl<T: Send + 'static> Clone for ReplyTo<T> {
    fn clone(&self) -> Self {
        Self::new(match self.target() {
            ReplyTarget::Local(slot) => {
                slot.add_copy();
                ReplyTarget::Local(slot.clone())
            }
            ReplyTarget::Remote(remote) => ReplyTarget::Remote(remote.clone()),
        })
    }
}

impl<T: Send + 'static> Drop for ReplyTo<T> {
    #[inline]
    fn drop(&mut self) {
        match self.0.take() {
            Some(ReplyTarget::Local(slot)) => {
                current_actor::reply_dropped(slot.token(), move |error| slot.drop_copy(error));
            }
            Some(ReplyTarget::Remote(remote)) => {
                current_actor::reply_dropped(remote.channel().token(), move |error| {
                    if let Some(error) = error {
                        remote.channel().record(error);
                    }
                });
            }
            None => {}
        }
    }
}

impl<T: Send + 'static> fmt::Debug for ReplyTo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyTo").field("closed", &self.is_closed()).finish()
    }
}
