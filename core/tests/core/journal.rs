//! What actors did, in the order in which they did it.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::StopReason;
use tokio::sync::watch;

use crate::systems::soon;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Started,
    Noted(u32),
    Stopped(StopReason),
    Dropped,
}

#[derive(Clone, Debug, Default)]
pub struct Journal(Arc<watch::Sender<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    all: Vec<(String, Event)>,
    notes: Vec<u32>,
}

impl Journal {
    pub fn record(&self, path: &str, event: Event) {
        self.0.send_modify(|entries| {
            if let Event::Noted(number) = event {
                entries.notes.push(number);
            }
            entries.all.push((path.to_owned(), event));
        });
    }

    pub fn events_of(&self, path: &str) -> Vec<Event> {
        let entries = self.0.borrow();
        entries.all.iter().filter(|(of, _)| of == path).map(|(_, event)| event.clone()).collect()
    }

    pub fn paths_with(&self, event: &Event) -> Vec<String> {
        let entries = self.0.borrow();
        entries.all.iter().filter(|(_, it)| it == event).map(|(path, _)| path.clone()).collect()
    }

    pub fn notes(&self) -> Vec<u32> {
        self.0.borrow().notes.clone()
    }

    /// All notes, once there are at least `count`.
    pub async fn await_notes(&self, count: usize) -> Vec<u32> {
        soon(self.0.subscribe().wait_for(|entries| entries.notes.len() >= count)).await.unwrap();
        self.notes()
    }

    /// How many notes each actor made, in the order of their paths. Those with none are left out.
    pub fn shares(&self) -> Vec<usize> {
        let mut shares = BTreeMap::new();
        for (path, event) in &self.0.borrow().all {
            if let Event::Noted(_) = event {
                *shares.entry(path.clone()).or_default() += 1;
            }
        }
        shares.into_values().collect()
    }
}
