//! What actors did, in the order in which they did it.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::StopReason;
use tokio::sync::watch;

use crate::systems::with_timeout;

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Started,
    Recorded(u32),
    Stopped(StopReason),
    Dropped,
}

#[derive(Clone, Debug, Default)]
pub struct EventLog(Arc<watch::Sender<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    all: Vec<(String, Event)>,
    numbers: Vec<u32>,
}

impl EventLog {
    pub fn record(&self, path: &str, event: Event) {
        self.0.send_modify(|entries| {
            if let Event::Recorded(number) = event {
                entries.numbers.push(number);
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

    pub fn numbers(&self) -> Vec<u32> {
        self.0.borrow().numbers.clone()
    }

    /// All notes, once there are at least `count`.
    pub async fn wait_for_numbers(&self, count: usize) -> Vec<u32> {
        with_timeout(self.0.subscribe().wait_for(|entries| entries.numbers.len() >= count))
            .await
            .unwrap();
        self.numbers()
    }

    /// How many notes each actor made, in the order of their paths. Those with none are left out.
    pub fn counts_per_actor(&self) -> Vec<usize> {
        let mut counts = BTreeMap::new();
        for (path, event) in &self.0.borrow().all {
            if let Event::Recorded(_) = event {
                *counts.entry(path.clone()).or_default() += 1;
            }
        }
        counts.into_values().collect()
    }
}
