//! A place where handlers wait until the test lets them go on.

use std::sync::{Arc, Condvar, Mutex};

use tokio::sync::watch;

use crate::systems::{TIMEOUT, with_timeout};

#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    arrivals: watch::Sender<usize>,
    for_tasks: watch::Sender<bool>,
    for_threads: (Mutex<bool>, Condvar),
}

impl Gate {
    /// Holds this thread until the gate opens, or until the test has surely failed.
    pub fn block(&self) {
        self.0.arrivals.send_modify(|count| *count += 1);
        let (open, changed) = &self.0.for_threads;
        drop(changed.wait_timeout_while(open.lock().unwrap(), 2 * TIMEOUT, |open| !*open));
    }

    pub async fn wait(&self) {
        self.0.arrivals.send_modify(|count| *count += 1);
        self.0.for_tasks.subscribe().wait_for(|open| *open).await.unwrap();
    }

    pub fn arrivals(&self) -> usize {
        *self.0.arrivals.borrow()
    }

    pub async fn wait_for_arrivals(&self, count: usize) {
        with_timeout(self.0.arrivals.subscribe().wait_for(|arrivals| *arrivals >= count))
            .await
            .unwrap();
    }

    pub fn open(&self) {
        *self.0.for_threads.0.lock().unwrap() = true;
        self.0.for_threads.1.notify_all();
        self.0.for_tasks.send_replace(true);
    }
}
