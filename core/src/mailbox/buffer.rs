//! The messages in a queue, and the memory that they are kept in.

use std::collections::VecDeque;
use std::mem;

use super::Mailbox;
use super::order::OrderedMessages;
use crate::reference::Envelope;

/// An idle actor frees a buffer that is larger than about this many bytes.
const KEPT_BYTES: usize = 32 << 10;

type EnvelopeBuffer<M> = VecDeque<Envelope<M>>;

/// The storage for the messages in a queue.
pub(super) enum MessageBuffer<M> {
    Fifo(EnvelopeBuffer<M>),
    Ordered(Box<OrderedMessages<M>>),
}

/// The messages that an actor has taken from its queue, but has not begun to handle.
///
/// Until it needs a buffer, a batch takes only the space of one pointer.
#[allow(clippy::box_collection, reason = "the box makes an idle actor smaller")]
pub(crate) struct MessageBatch<M>(Option<Box<EnvelopeBuffer<M>>>);

impl<M> MessageBatch<M> {
    pub(crate) fn new() -> Self {
        Self(None)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.0.as_ref().map_or(0, |buffer| buffer.len())
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Envelope<M>> {
        self.0.as_mut()?.pop_front()
    }

    #[inline]
    pub(crate) fn front(&self) -> Option<&Envelope<M>> {
        self.0.as_ref()?.front()
    }

    pub(crate) fn push_front(&mut self, envelope: Envelope<M>) {
        self.0.get_or_insert_default().push_front(envelope);
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Envelope<M>> + use<M> {
        self.0.take().into_iter().flat_map(|buffer| *buffer)
    }
}

impl<M: 'static> MessageBuffer<M> {
    /// The largest capacity, in messages, of a buffer that an idle actor keeps.
    const KEPT_CAPACITY: usize = 4 + KEPT_BYTES / size_of::<Envelope<M>>();

    pub(super) fn new(order: Option<Box<dyn Mailbox>>) -> Self {
        match order {
            Some(order) => Self::Ordered(Box::new(OrderedMessages::new(order))),
            None => Self::Fifo(EnvelopeBuffer::new()),
        }
    }

    pub(super) fn is_fifo(&self) -> bool {
        matches!(self, Self::Fifo(_))
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Fifo(buffer) => buffer.len(),
            Self::Ordered(ordered) => ordered.len(),
        }
    }

    /// Returns whether the next push will neither allocate nor run a mailbox's code.
    #[inline]
    pub(super) fn has_spare_capacity(&self) -> bool {
        matches!(self, Self::Fifo(buffer) if buffer.len() < buffer.capacity())
    }

    #[inline(always)]
    pub(super) fn push(&mut self, envelope: Envelope<M>) {
        match self {
            Self::Fifo(buffer) => buffer.push_back(envelope),
            Self::Ordered(ordered) => ordered.push(envelope),
        }
    }

    /// Fills the empty `batch`. The batch gets every message if `takes_all` is true and the order
    /// is FIFO. Otherwise it gets the next message.
    #[inline]
    pub(super) fn fill(&mut self, batch: &mut MessageBatch<M>, takes_all: bool) {
        let batch = batch.0.get_or_insert_default();
        match self {
            Self::Fifo(buffer) if takes_all => mem::swap(buffer, batch),
            Self::Fifo(buffer) => batch.extend(buffer.pop_front()),
            Self::Ordered(ordered) => batch.extend(ordered.pop()),
        }
    }

    /// Returns whether `batch` has just taken the only message, and both buffers are small enough
    /// to keep. The actor can then go idle without a call to `shrink`.
    #[inline]
    pub(super) fn can_skip_shrink(&self, batch: &MessageBatch<M>) -> bool {
        let (Self::Fifo(own), Some(taken)) = (self, &batch.0) else { return false };
        taken.len() == 1 && own.capacity().max(taken.capacity()) <= Self::KEPT_CAPACITY
    }

    /// Takes every message, without running a mailbox's code.
    pub(super) fn drain(&mut self) -> Vec<Envelope<M>> {
        match self {
            Self::Fifo(buffer) => mem::take(buffer).into(),
            Self::Ordered(ordered) => ordered.drain().collect(),
        }
    }

    /// Takes the messages that are `chosen`, and keeps the order of the others.
    pub(super) fn remove_where(
        &mut self,
        mut chosen: impl FnMut(&Envelope<M>) -> bool,
    ) -> Vec<Envelope<M>> {
        match self {
            Self::Fifo(buffer) => {
                let mut kept = Vec::from(mem::take(buffer));
                let removed = kept.extract_if(.., |envelope| chosen(envelope)).collect();
                *buffer = kept.into();
                removed
            }
            Self::Ordered(ordered) => ordered.remove_where(chosen),
        }
    }

    /// Moves `batch` back to the front of a FIFO buffer. A batch from any other buffer is a single
    /// message, which the actor handles at once.
    pub(super) fn put_back(&mut self, batch: &mut MessageBatch<M>) {
        if let (Self::Fifo(buffer), Some(taken)) = (self, &mut batch.0) {
            while let Some(envelope) = taken.pop_back() {
                buffer.push_front(envelope);
            }
        }
    }

    /// Frees the empty buffers of an actor that goes idle. If `keeps_small` is true, only large
    /// buffers are freed.
    #[inline]
    pub(super) fn shrink(&mut self, batch: &mut MessageBatch<M>, keeps_small: bool) {
        let limit = if keeps_small { Self::KEPT_CAPACITY } else { 0 };
        if let Self::Fifo(buffer) = self {
            // Senders fill the buffer that was just read, because it is in the processor's cache.
            if let Some(just_read) = &mut batch.0 {
                mem::swap(buffer, just_read);
            }
            if buffer.capacity() > limit {
                *buffer = EnvelopeBuffer::new();
            }
        }
        batch.0.take_if(|buffer| !keeps_small || buffer.capacity() > limit);
    }
}
