//! Holding back the replies that a handler sends, until its effects have been stored.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::{ReplyTarget, ReplyTo, current_actor};
use crate::error::DeliveryError;
use crate::wire::{ReplyChannel, SerializedMessage};

thread_local! {
    /// The address of the actor whose replies are held, or 0. Another actor can run inside that
    /// actor's handler, on a calling-thread dispatcher, and its replies are not held.
    static HOLDER: Cell<usize> = const { Cell::new(0) };
    static HELD: RefCell<Vec<HeldReply>> = const { RefCell::new(Vec::new()) };
}

/// A reply that has not left yet.
pub struct HeldReply(Contents);

enum Contents {
    Serialized { channel: Arc<dyn ReplyChannel>, reply: SerializedMessage },
    Local(Box<dyn LocalReply>),
}

/// A `ReplyTo` and its value, without their type.
trait LocalReply: Send {
    fn send(self: Box<Self>);
}

impl<T: Send + 'static> LocalReply for (ReplyTo<T>, T) {
    fn send(self: Box<Self>) {
        let (reply, value) = *self;
        reply.send(value);
    }
}

impl HeldReply {
    /// Returns the encoded reply, if it is to be sent on `wanted`.
    pub fn answer_on(&self, wanted: &dyn ReplyChannel) -> Option<&SerializedMessage> {
        match &self.0 {
            Contents::Serialized { channel, reply } if std::ptr::addr_eq(&**channel, wanted) => {
                Some(reply)
            }
            _ => None,
        }
    }

    /// Returns the length of the reply, or 0 if it is not encoded.
    pub fn size(&self) -> usize {
        match &self.0 {
            Contents::Serialized { reply, .. } => reply.body.len(),
            Contents::Local(_) => 0,
        }
    }

    /// Sends the reply.
    pub fn release(self) {
        match self.0 {
            Contents::Serialized { channel, reply } => channel.answer(reply),
            // If the caller has gone, this drops the value, which runs user code.
            Contents::Local(reply) => drop(current_actor::moving(|| reply.send())),
        }
    }

    /// Drops the reply, and fails its ask with `error`.
    pub fn fail(self, error: &DeliveryError) {
        match self.0 {
            Contents::Serialized { channel, .. } => channel.record(error.clone()),
            Contents::Local(reply) => current_actor::discard(reply, 0, error),
        }
    }
}

/// Runs `poll`, and adds to `held` the replies that the running actor sends meanwhile. `poll` must
/// not unwind.
pub fn holding_replies<R>(held: &mut Vec<HeldReply>, poll: impl FnOnce() -> R) -> R {
    let outer_holder = HOLDER.replace(current_actor::address());
    HELD.with_borrow_mut(|current| std::mem::swap(current, held));
    let result = poll();
    HELD.with_borrow_mut(|current| std::mem::swap(current, held));
    HOLDER.set(outer_holder);
    result
}

#[inline]
pub(super) fn is_holding() -> bool {
    let holder = HOLDER.get();
    holder != 0 && holder == current_actor::address()
}

/// Holds `value` in place of sending it. A reply is encoded even if its caller has gone, because a
/// repeat of the request may need it.
#[inline(never)]
pub(super) fn hold<T: Send + 'static>(target: ReplyTarget<T>, value: T) {
    let contents = match target {
        ReplyTarget::Remote(remote) => {
            let Some(reply) = remote.encode(value) else { return };
            Contents::Serialized { channel: remote.channel().clone(), reply }
        }
        local => Contents::Local(Box::new((ReplyTo::new(local), value))),
    };
    HELD.with_borrow_mut(|held| held.push(HeldReply(contents)));
}
