//! Learning that an idle actor has got work, without polling its load.

use std::fmt;
use std::sync::{Arc, Weak};

/// Something that follows the load of an actor, and that sleeps while the load is 0.
pub trait LoadWatcher: Send + Sync {
    /// Is called once for each registration, on any thread, after the load may have risen.
    fn wake(self: Arc<Self>);
}

/// The watchers that wait for the next message in one place.
#[derive(Default)]
pub(crate) struct LoadWatchers(Vec<Weak<dyn LoadWatcher>>);

impl LoadWatchers {
    /// Adds `watcher` unless it is already there, and forgets the watchers that have been dropped.
    pub(crate) fn add(&mut self, watcher: &Weak<dyn LoadWatcher>) {
        self.0.retain(|known| known.strong_count() > 0 && !known.ptr_eq(watcher));
        self.0.reserve_exact(1);
        self.0.push(watcher.clone());
    }

    /// Wakes every watcher. The caller must hold no lock, because a watcher takes its own.
    pub(crate) fn wake(self) {
        for watcher in self.0.iter().filter_map(Weak::upgrade) {
            watcher.wake();
        }
    }
}

impl fmt::Debug for LoadWatchers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LoadWatchers").field(&self.0.len()).finish()
    }
}
