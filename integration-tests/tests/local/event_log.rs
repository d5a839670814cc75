//! A log of what actors did, for tests to check.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::StopReason;
use tokio::sync::watch;

use crate::systems::with_timeout;

/// One thing that an actor did.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event {
    Started,
    /// The actor recorded this number, usually because it handled a `Job::Record`.
    Recorded(u32),
    Stopped(StopReason),
    Dropped,
}

/// The events of any number of actors, in the order in which they happened.
#[derive(Clone, Debug, Default)]
pub(crate) struct EventLog(Arc<watch::Sender<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    /// Every event, with the path of its actor.
    all: Vec<(String, Event)>,
    /// The number of every `Recorded` event.
    numbers: Vec<u32>,
}

impl EventLog {
    pub(crate) fn record(&self, path: &str, event: Event) {
        self.0.send_modify(|entries| {
            if let Event::Recorded(number) = event {
                entries.numbers.push(number);
            }
            entries.all.push((path.to_owned(), event));
        });
    }

    pub(crate) fn events_of(&self, path: &str) -> Vec<Event> {
        let entries = self.0.borrow();
        entries
            .all
            .iter()
            .filter(|(actor, _)| actor == path)
            .map(|(_, event)| event.clone())
            .collect()
    }

    /// Returns the path of the actor for each occurrence of `event`, in order.
    pub(crate) fn paths_with(&self, event: &Event) -> Vec<String> {
        let entries = self.0.borrow();
        entries
            .all
            .iter()
            .filter(|(_, logged)| logged == event)
            .map(|(path, _)| path.clone())
            .collect()
    }

    /// Returns the numbers that have been recorded so far.
    pub(crate) fn numbers(&self) -> Vec<u32> {
        self.0.borrow().numbers.clone()
    }

    /// Waits until at least `count` numbers are recorded, and returns all recorded numbers.
    pub(crate) async fn wait_for_numbers(&self, count: usize) -> Vec<u32> {
        with_timeout(self.0.subscribe().wait_for(|entries| entries.numbers.len() >= count))
            .await
            .unwrap();
        self.numbers()
    }

    /// Returns how many numbers each actor recorded, sorted by path. Actors that recorded no number
    /// are left out.
    pub(crate) fn counts_per_actor(&self) -> Vec<usize> {
        let mut counts = BTreeMap::new();
        for (path, event) in &self.0.borrow().all {
            if let Event::Recorded(_) = event {
                *counts.entry(path.clone()).or_default() += 1;
            }
        }
        counts.into_values().collect()
    }
}
