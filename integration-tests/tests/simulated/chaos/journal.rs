//! Records what happened to every message, and checks the delivery guarantees.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

/// What the sender of a message learned about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Pending,
    /// The sender was killed before it learned the outcome.
    Abandoned,
    Accepted,
    Answered,
    /// The reply belonged to another ask.
    Misanswered,
    MaybeDelivered,
    NotDelivered,
}

/// A deliberate bug that affects one message, to show that the journal detects such bugs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bug {
    Loses,
    Repeats,
    Reorders,
    Misreports,
}

/// The record of all messages that the nodes of one simulation sent and handled.
pub(crate) struct Journal {
    state: Mutex<State>,
    /// Every live routee holds a clone, so the reference count gives the number of routees.
    routee_tokens: Arc<()>,
}

/// A message that was sent.
struct Sent {
    /// The stream of a tell. An ask has no stream.
    stream: Option<usize>,
    outcome: Outcome,
}

/// The mutable part of a [`Journal`].
#[derive(Default)]
struct State {
    /// The sent messages. The index is the message's id.
    sent: Vec<Sent>,
    /// The ids of the handled messages, in the order of handling.
    handled: Vec<usize>,
    streams: usize,
    /// Messages from this id on must not be lost.
    safe_from: usize,
    is_closed: bool,
    bug: Option<Bug>,
}

/// A message whose outcome is not known yet. Dropping it marks the message as abandoned.
pub(crate) struct PendingSend<'a> {
    journal: &'a Journal,
    pub id: usize,
}

impl PendingSend<'_> {
    pub(crate) fn end(self, outcome: Outcome) {
        self.journal.state().sent[self.id].outcome = outcome;
    }
}

impl Drop for PendingSend<'_> {
    fn drop(&mut self) {
        let outcome = &mut self.journal.state().sent[self.id].outcome;
        if *outcome == Outcome::Pending {
            *outcome = Outcome::Abandoned;
        }
    }
}

impl Journal {
    pub(crate) fn new(bug: Option<Bug>) -> Self {
        Self { state: Mutex::new(State { bug, ..State::default() }), routee_tokens: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Returns a token that a routee holds for as long as it lives.
    pub(crate) fn routee_token(&self) -> Arc<()> {
        self.routee_tokens.clone()
    }

    pub(crate) fn live_routees(&self) -> usize {
        Arc::strong_count(&self.routee_tokens) - 1
    }

    /// Returns a new stream id. A stream is the ordered tells of one sender to one target.
    pub(crate) fn new_stream(&self) -> usize {
        let mut state = self.state();
        state.streams += 1;
        state.streams
    }

    pub(crate) fn begin_send(&self, stream: Option<usize>) -> PendingSend<'_> {
        let mut state = self.state();
        state.sent.push(Sent { stream, outcome: Outcome::Pending });
        PendingSend { journal: self, id: state.sent.len() - 1 }
    }

    pub(crate) fn record_handled(&self, id: usize) {
        let state = &mut *self.state();
        let stream = state.sent[id].stream;
        // A swap with the previous message breaks the order only if both are in the same stream.
        let follows_same_stream =
            state.handled.last().is_some_and(|last| state.sent[*last].stream == stream);
        let triggers_bug = id > 500 && stream.is_some() && follows_same_stream;
        match state.bug.take_if(|_| triggers_bug) {
            None => state.handled.push(id),
            Some(Bug::Loses) => {}
            Some(Bug::Repeats) => state.handled.extend([id, id]),
            Some(Bug::Reorders) => state.handled.insert(state.handled.len() - 1, id),
            Some(Bug::Misreports) => {
                state.handled.push(id);
                state.sent[id].outcome = Outcome::NotDelivered;
            }
        }
    }

    /// Allows the loss of any message sent so far. A broken link may lose the messages in flight.
    pub(crate) fn allow_losses_so_far(&self) {
        let mut state = self.state();
        state.safe_from = state.sent.len();
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.state().is_closed
    }

    pub(crate) fn close(&self) {
        self.state().is_closed = true;
    }

    /// Returns the first broken guarantee as an error.
    pub(crate) fn check(&self, dead_letters: u64) -> Result<(), String> {
        let state = self.state();
        let mut times_handled = vec![0; state.sent.len()];
        let mut latest_by_stream = BTreeMap::new();
        for &id in &state.handled {
            times_handled[id] += 1;
            if let Some(stream) = state.sent[id].stream
                && latest_by_stream.insert(stream, id) > Some(id)
            {
                return Err(format!("{id} is out of order"));
            }
        }
        for (id, sent) in state.sent.iter().enumerate() {
            let problem = match (sent.outcome, times_handled[id]) {
                (_, 2..) => "was handled twice",
                (Outcome::Pending, _) => "never ended",
                (Outcome::Misanswered, _) | (Outcome::Answered, 0) => "got a wrong answer",
                (Outcome::NotDelivered, 1) => "was handled, though reported as not delivered",
                (Outcome::Accepted, 0) | (Outcome::MaybeDelivered, _) if id >= state.safe_from => {
                    "was lost"
                }
                _ => continue,
            };
            return Err(format!("{id} {problem}"));
        }
        let handled_since_safe = state.handled.iter().filter(|id| **id >= state.safe_from).count();
        if handled_since_safe <= 300 {
            return Err("messages do not flow again".into());
        }
        if state.safe_from == 0 && dead_letters > 0 {
            return Err(format!("no message was lost, yet there are {dead_letters} dead letters"));
        }
        Ok(())
    }
}
