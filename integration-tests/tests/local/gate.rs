//! A gate at which handlers wait until the test opens it.

use std::sync::{Arc, Condvar, Mutex};

use tokio::sync::watch;

use crate::systems::{TIMEOUT, with_timeout};

/// Makes tasks or threads wait until it is opened, and counts how many have arrived.
#[derive(Clone, Debug, Default)]
pub(crate) struct Gate(Arc<Shared>);

/// The state that all clones of a [`Gate`] share.
#[derive(Debug, Default)]
struct Shared {
    arrivals: watch::Sender<usize>,
    open_for_tasks: watch::Sender<bool>,
    open_for_threads: Mutex<bool>,
    opened: Condvar,
}

impl Gate {
    /// Blocks this thread until the gate opens. It gives up after twice [`TIMEOUT`], when the test
    /// has already failed.
    pub(crate) fn block(&self) {
        self.0.arrivals.send_modify(|count| *count += 1);
        let open = self.0.open_for_threads.lock().unwrap();
        drop(self.0.opened.wait_timeout_while(open, 2 * TIMEOUT, |open| !*open));
    }

    /// Suspends this task until the gate opens.
    pub(crate) async fn wait(&self) {
        self.0.arrivals.send_modify(|count| *count += 1);
        self.0.open_for_tasks.subscribe().wait_for(|open| *open).await.unwrap();
    }

    pub(crate) fn arrivals(&self) -> usize {
        *self.0.arrivals.borrow()
    }

    pub(crate) async fn wait_for_arrivals(&self, count: usize) {
        with_timeout(self.0.arrivals.subscribe().wait_for(|arrivals| *arrivals >= count))
            .await
            .unwrap();
    }

    pub(crate) fn open(&self) {
        *self.0.open_for_threads.lock().unwrap() = true;
        self.0.opened.notify_all();
        self.0.open_for_tasks.send_replace(true);
    }
}
