//! Mailboxes that choose which message is next.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};
use std::mem;

use slab::Slab;

use crate::reference::Envelope;

/// An ordered mailbox that becomes empty frees its slab if the slab has more slots than this.
const MAX_KEPT_SLOTS: usize = 256;

/// Decides the order in which an actor gets its messages.
///
/// The system keeps the messages and enforces the capacity; a mailbox only orders their tickets.
/// Register one with [`Extensions::mailbox`](crate::Extensions::mailbox). Both methods run under
/// the mailbox's lock, so they should be quick, and must not send to the same actor.
pub trait Mailbox: Send + 'static {
    /// Stores the ticket of a new message.
    fn push(&mut self, ticket: Ticket, message: &dyn Any);

    /// Removes and returns the ticket of the next message. If this returns `None` while messages
    /// wait, those messages are handled in no particular order.
    fn pop(&mut self) -> Option<Ticket>;
}

/// A token that identifies one waiting message.
#[derive(Debug)]
pub struct Ticket(usize);

pub(crate) type PriorityFn<M> = std::sync::Arc<dyn Fn(&M) -> i64 + Send + Sync>;

/// A mailbox that returns the lowest priority value first, and equal priorities in FIFO order.
pub(crate) struct PriorityMailbox<M> {
    priority: PriorityFn<M>,
    levels: BTreeMap<i64, VecDeque<Ticket>>,
    /// The memory of the level that was emptied last, so that a new level need not allocate.
    spare_level: VecDeque<Ticket>,
}

impl<M> PriorityMailbox<M> {
    pub(crate) fn new(priority: PriorityFn<M>) -> Self {
        Self { priority, levels: BTreeMap::new(), spare_level: VecDeque::new() }
    }
}

impl<M: 'static> Mailbox for PriorityMailbox<M> {
    fn push(&mut self, ticket: Ticket, message: &dyn Any) {
        let level = message.downcast_ref().map_or(0, &*self.priority);
        let tickets = self.levels.entry(level).or_insert_with(|| mem::take(&mut self.spare_level));
        tickets.push_back(ticket);
    }

    fn pop(&mut self) -> Option<Ticket> {
        let mut level = self.levels.first_entry()?;
        let ticket = level.get_mut().pop_front();
        if level.get().is_empty() {
            let emptied = level.remove();
            if emptied.capacity() <= MAX_KEPT_SLOTS {
                self.spare_level = emptied;
            }
        }
        ticket
    }
}

/// Waiting messages, together with the mailbox that orders them.
pub(super) struct OrderedMessages<M> {
    mailbox: Box<dyn Mailbox>,
    /// A message that was removed out of order leaves `None`, until the mailbox returns its ticket.
    /// Otherwise that ticket would come to name a later message.
    waiting: Slab<Option<Envelope<M>>>,
    len: usize,
}

impl<M: 'static> OrderedMessages<M> {
    pub(super) fn new(mailbox: Box<dyn Mailbox>) -> Self {
        Self { mailbox, waiting: Slab::new(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// If the mailbox panics, the message is not stored, and the panic unwinds into the sender.
    pub(super) fn push(&mut self, envelope: Envelope<M>) {
        self.mailbox.push(Ticket(self.waiting.vacant_key()), &envelope.message);
        self.waiting.insert(Some(envelope));
        self.len += 1;
    }

    pub(super) fn pop(&mut self) -> Option<Envelope<M>> {
        if self.len == 0 {
            return None;
        }
        let mut envelope = None;
        while envelope.is_none() {
            let chosen = self.mailbox.pop().and_then(|ticket| self.waiting.try_remove(ticket.0));
            // If the user's mailbox returns no valid ticket, any waiting message is next.
            envelope = chosen.or_else(|| self.waiting.try_remove(self.waiting.iter().next()?.0))?;
        }
        self.len -= 1;
        if self.waiting.is_empty() && self.waiting.capacity() > MAX_KEPT_SLOTS {
            self.waiting = Slab::new();
        }
        envelope
    }

    /// Takes every message, without running the mailbox's code.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Envelope<M>> {
        self.len = 0;
        mem::take(&mut self.waiting).into_iter().filter_map(|(_, envelope)| envelope)
    }

    /// Takes the messages that are `chosen`, without running the mailbox's code.
    pub(super) fn remove_where(
        &mut self,
        mut chosen: impl FnMut(&Envelope<M>) -> bool,
    ) -> Vec<Envelope<M>> {
        let mut removed = Vec::new();
        for (_, slot) in &mut self.waiting {
            removed.extend(slot.take_if(|envelope| chosen(envelope)));
        }
        self.len -= removed.len();
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_priority_mailbox_keeps_no_level_without_messages() {
        let mut mailbox = PriorityMailbox::<i64>::new(std::sync::Arc::new(|number| -number));
        for number in 0..100_i64 {
            mailbox.push(Ticket(0), &number);
            assert!(mailbox.pop().is_some());
            assert!(mailbox.levels.is_empty());
        }
    }
}
