//! Mailboxes that choose which message is next.

use std::any::Any;
use std::collections::{BTreeMap, VecDeque};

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
}

impl<M> PriorityMailbox<M> {
    pub(crate) fn new(priority: PriorityFn<M>) -> Self {
        Self { priority, levels: BTreeMap::new() }
    }
}

impl<M: 'static> Mailbox for PriorityMailbox<M> {
    fn push(&mut self, ticket: Ticket, message: &dyn Any) {
        let level = message.downcast_ref().map_or(0, &*self.priority);
        self.levels.entry(level).or_default().push_back(ticket);
    }

    fn pop(&mut self) -> Option<Ticket> {
        let mut level = self.levels.first_entry()?;
        let ticket = level.get_mut().pop_front();
        if level.get().is_empty() {
            level.remove();
        }
        ticket
    }
}

/// Waiting messages, together with the mailbox that orders them.
pub(super) struct OrderedMessages<M> {
    mailbox: Box<dyn Mailbox>,
    waiting: Slab<Envelope<M>>,
}

impl<M: 'static> OrderedMessages<M> {
    pub(super) fn new(mailbox: Box<dyn Mailbox>) -> Self {
        Self { mailbox, waiting: Slab::new() }
    }

    pub(super) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// If the mailbox panics, the message is not stored, and the panic unwinds into the sender.
    pub(super) fn push(&mut self, envelope: Envelope<M>) {
        self.mailbox.push(Ticket(self.waiting.vacant_key()), &envelope.message);
        self.waiting.insert(envelope);
    }

    pub(super) fn pop(&mut self) -> Option<Envelope<M>> {
        if self.waiting.is_empty() {
            return None;
        }
        let chosen = self.mailbox.pop().and_then(|ticket| self.waiting.try_remove(ticket.0));
        // If the user's mailbox returns no valid ticket, any waiting message is next.
        let envelope = chosen.or_else(|| self.waiting.try_remove(self.waiting.iter().next()?.0));
        if self.waiting.is_empty() && self.waiting.capacity() > MAX_KEPT_SLOTS {
            self.waiting = Slab::new();
        }
        envelope
    }

    /// Takes every message, without running the mailbox's code.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Envelope<M>> {
        std::mem::take(&mut self.waiting).into_iter().map(|(_, envelope)| envelope)
    }
}
