//! The fate of every message, and the rules that it must keep to.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Pending,
    /// Its sender was killed first.
    Abandoned,
    Accepted,
    Answered,
    Misanswered,
    MaybeDelivered,
    NotDelivered,
}

/// A fault of the kind that the journal is there to find, which strikes one message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    Loses,
    Repeats,
    Reorders,
    Misreports,
}

pub struct Journal {
    state: Mutex<State>,
    routee_tokens: Arc<()>,
}

#[derive(Default)]
struct State {
    /// By id: the stream of a tell, and what the sender learned.
    sent: Vec<(Option<usize>, Outcome)>,
    handled: Vec<usize>,
    streams: usize,
    /// Messages from this id on may not be lost.
    safe_from: usize,
    is_closed: bool,
    bug: Option<Bug>,
}

/// A message that is being sent.
pub struct PendingSend<'a> {
    journal: &'a Journal,
    pub id: usize,
}

impl PendingSend<'_> {
    pub fn end(self, outcome: Outcome) {
        self.journal.state().sent[self.id].1 = outcome;
    }
}

impl Drop for PendingSend<'_> {
    fn drop(&mut self) {
        let outcome = &mut self.journal.state().sent[self.id].1;
        if *outcome == Outcome::Pending {
            *outcome = Outcome::Abandoned;
        }
    }
}

impl Journal {
    pub fn new(bug: Option<Bug>) -> Self {
        Self { state: Mutex::new(State { bug, ..State::default() }), routee_tokens: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// A routee holds this while it lives.
    pub fn routee_token(&self) -> Arc<()> {
        self.routee_tokens.clone()
    }

    pub fn live_routees(&self) -> usize {
        Arc::strong_count(&self.routee_tokens) - 1
    }

    /// For the messages of one sender to one target.
    pub fn new_stream(&self) -> usize {
        let mut state = self.state();
        state.streams += 1;
        state.streams
    }

    pub fn begin_send(&self, stream: Option<usize>) -> PendingSend<'_> {
        let mut state = self.state();
        state.sent.push((stream, Outcome::Pending));
        PendingSend { journal: self, id: state.sent.len() - 1 }
    }

    pub fn record_handled(&self, id: usize) {
        let state = &mut *self.state();
        let follows_its_stream =
            state.handled.last().is_some_and(|last| state.sent[*last].0 == state.sent[id].0);
        let triggers_bug = id > 500 && state.sent[id].0.is_some() && follows_its_stream;
        match state.bug.take_if(|_| triggers_bug) {
            None => state.handled.push(id),
            Some(Bug::Loses) => {}
            Some(Bug::Repeats) => state.handled.extend([id, id]),
            Some(Bug::Reorders) => state.handled.insert(state.handled.len() - 1, id),
            Some(Bug::Misreports) => {
                state.handled.push(id);
                state.sent[id].1 = Outcome::NotDelivered;
            }
        }
    }

    /// Links have broken, which may lose what was in flight.
    pub fn allow_losses_so_far(&self) {
        let mut state = self.state();
        state.safe_from = state.sent.len();
    }

    pub fn is_open(&self) -> bool {
        !self.state().is_closed
    }

    pub fn close(&self) {
        self.state().is_closed = true;
    }

    pub fn check(&self, dead_letters: u64) -> Result<(), String> {
        let state = self.state();
        let (mut times, mut latest) = (vec![0; state.sent.len()], BTreeMap::new());
        for &id in &state.handled {
            times[id] += 1;
            if let Some(stream) = state.sent[id].0
                && latest.insert(stream, id) > Some(id)
            {
                return Err(format!("{id} is out of order"));
            }
        }
        for (id, (&(_, outcome), times)) in state.sent.iter().zip(times).enumerate() {
            let wrong = match (outcome, times) {
                (_, 2..) => "was handled twice",
                (Outcome::Pending, _) => "never ended",
                (Outcome::Misanswered, _) | (Outcome::Answered, 0) => "got another's answer",
                (Outcome::NotDelivered, 1) => "was handled, though reported as not delivered",
                (Outcome::Accepted, 0) | (Outcome::MaybeDelivered, _) if id >= state.safe_from => {
                    "was lost"
                }
                _ => continue,
            };
            return Err(format!("{id} {wrong}"));
        }
        let is_flowing = state.handled.iter().filter(|id| **id >= state.safe_from).count() > 300;
        match (is_flowing, state.safe_from == 0 && dead_letters > 0) {
            (false, _) => Err("messages do not flow again".into()),
            (_, true) => Err(format!("all was handled, yet there are {dead_letters} dead letters")),
            _ => Ok(()),
        }
    }
}
