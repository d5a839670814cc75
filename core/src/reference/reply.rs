//! The handler's end of an ask.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use super::scope;
use super::slot::Slot;
use crate::error::Fault;

/// The way back to whoever [asked](crate::ActorRef::ask).
///
/// It can be cloned, stored, and passed on to other actors and nodes; the first answer wins. When
/// every copy has been dropped unanswered, the ask fails at once, with the reason.
pub struct ReplyTo<T: Send + 'static>(Option<Port<T>>);

pub(crate) enum Port<T> {
    Near(Arc<Slot<T>>),
    Far(Arc<dyn FarReply<T>>),
}

/// An asker on another node.
pub(crate) trait FarReply<T>: Any + Send + Sync {
    fn answer(&self, value: T);
    fn record(&self, fault: Fault);
    fn is_closed(&self) -> bool;
    fn token(&self) -> usize;
}

impl<T: Send + 'static> ReplyTo<T> {
    pub(crate) fn new(port: Port<T>) -> Self {
        Self(Some(port))
    }

    pub(crate) fn port(&self) -> &Port<T> {
        self.0.as_ref().expect("the port is taken only when the reply is consumed")
    }

    /// Answers. It never waits, and does nothing if nobody waits any more.
    #[inline]
    pub fn send(mut self, value: T) {
        scope::note_answer();
        match self.0.take() {
            Some(Port::Near(slot)) => slot.answer(value),
            Some(Port::Far(asker)) => asker.answer(value),
            None => {}
        }
    }

    /// True if nobody waits any more: the ask was answered, timed out or was dropped. News of
    /// that from another node takes a moment to arrive.
    pub fn is_closed(&self) -> bool {
        match self.port() {
            Port::Near(slot) => slot.is_closed(),
            Port::Far(asker) => asker.is_closed(),
        }
    }
}

impl<T: Send + 'static> Clone for ReplyTo<T> {
    fn clone(&self) -> Self {
        Self::new(match self.port() {
            Port::Near(slot) => {
                slot.add_copy();
                Port::Near(slot.clone())
            }
            Port::Far(asker) => Port::Far(asker.clone()),
        })
    }
}

impl<T: Send + 'static> Drop for ReplyTo<T> {
    #[inline]
    fn drop(&mut self) {
        match self.0.take() {
            Some(Port::Near(slot)) => {
                scope::reply_dropped(slot.token(), move |fault| slot.drop_copy(fault));
            }
            Some(Port::Far(asker)) => scope::reply_dropped(asker.token(), move |fault| {
                fault.into_iter().for_each(|fault| asker.record(fault));
            }),
            None => {}
        }
    }
}

impl<T: Send + 'static> fmt::Debug for ReplyTo<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReplyTo").field("closed", &self.is_closed()).finish()
    }
}
