//! The table of open connections, which chooses the connection to close at the limit.
//!
//! A connection that waits for an actor's reply is never closed to make room. Only some of the
//! connections may be in that state, so there is always another one to close, and a health probe
//! always gets a connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_core::internal::util::Lock;
use futures_util::future::AbortHandle;

/// The lowest limit on connections.
pub(super) const MIN_CONNECTIONS: usize = 8;
/// How many file descriptors are left for the rest of the process, such as a voter's store.
const RESERVED_DESCRIPTORS: usize = 128;

/// Lowers the `configured` limit on connections to what a limit on file `descriptors` allows.
pub(super) fn connection_limit(configured: usize, descriptors: Option<usize>) -> usize {
    let Some(descriptors) = descriptors else { return configured };
    let available = descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2);
    configured.min(available).max(MIN_CONNECTIONS)
}

/// Returns the process's limit on file descriptors, if it has one.
pub(super) fn descriptor_limit() -> Option<usize> {
    #[cfg(unix)]
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let limit = None::<u64>;
    limit?.try_into().ok()
}

/// The open connections.
pub(super) struct Connections {
    limit: usize,
    table: Lock<Table>,
}

#[derive(Default)]
struct Table {
    /// The connections that may be closed. The first has been quiet for the longest time.
    closable: BTreeMap<u64, AbortHandle>,
    last_position: u64,
    /// The number of connections that wait for an actor's reply.
    asking: usize,
}

impl Table {
    fn push_back(&mut self, task: AbortHandle) -> u64 {
        self.last_position += 1;
        self.closable.insert(self.last_position, task);
        self.last_position
    }
}

impl Connections {
    pub(super) fn new(limit: usize) -> Arc<Self> {
        debug_assert!(limit >= MIN_CONNECTIONS);
        Arc::new(Self { limit, table: Lock::default() })
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// Adds a connection, which is closed by aborting `task`.
    pub(super) fn add(self: &Arc<Self>, task: AbortHandle) -> Arc<ConnectionEntry> {
        let position = Lock::new(Some(self.table.lock().push_back(task.clone())));
        Arc::new(ConnectionEntry { connections: self.clone(), task, position })
    }

    pub(super) fn closable_count(&self) -> usize {
        self.table.lock().closable.len()
    }

    /// Closes the connection that has been quiet for the longest time. Returns false if every
    /// connection waits for an actor.
    pub(super) fn close_quietest(&self) -> bool {
        let Some((_, task)) = self.table.lock().closable.pop_first() else { return false };
        task.abort();
        true
    }

    /// One in every `MIN_CONNECTIONS` connections may not wait for an actor, so that even at the
    /// lowest limit one connection can be closed.
    fn max_asking(&self) -> usize {
        self.limit - self.limit / MIN_CONNECTIONS
    }
}

/// One connection's entry in the table.
pub(super) struct ConnectionEntry {
    connections: Arc<Connections>,
    task: AbortHandle,
    /// The key in `Table::closable`, or `None` while the connection waits for an actor.
    position: Lock<Option<u64>>,
}

impl ConnectionEntry {
    /// Records that bytes have moved, which makes this the last connection to be closed.
    pub(super) fn mark_active(&self) {
        if let Some(position) = &mut *self.position.lock() {
            let mut table = self.connections.table.lock();
            if let Some(task) = table.closable.remove(position) {
                *position = table.push_back(task);
            }
        }
    }

    /// Whether [`begin_ask`](Self::begin_ask) would succeed now.
    pub(super) fn may_ask(&self) -> bool {
        self.connections.table.lock().asking < self.connections.max_asking()
    }

    /// Keeps the connection open until the returned guard is dropped. Returns `None` if too many
    /// connections wait for actors already.
    pub(super) fn begin_ask(&self) -> Option<Asking<'_>> {
        let mut position = self.position.lock();
        let mut table = self.connections.table.lock();
        if table.asking >= self.connections.max_asking() {
            return None;
        }
        table.closable.remove(&position.take()?);
        table.asking += 1;
        Some(Asking(self))
    }
}

impl Drop for ConnectionEntry {
    fn drop(&mut self) {
        if let Some(position) = *self.position.lock() {
            self.connections.table.lock().closable.remove(&position);
        }
    }
}

/// A guard for the time in which a connection waits for an actor's reply.
pub(super) struct Asking<'a>(&'a ConnectionEntry);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let mut position = self.0.position.lock();
        let mut table = self.0.connections.table.lock();
        table.asking -= 1;
        *position = Some(table.push_back(self.0.task.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_leaves_descriptors_for_the_rest_of_the_process() {
        for (configured, descriptors, expected) in [
            (20_000, None, 20_000),
            (20_000, Some(1 << 20), 20_000),
            (20_000, Some(1024), 896),
            (100, Some(1024), 100),
            (20_000, Some(64), 32),
            (20_000, Some(0), MIN_CONNECTIONS),
        ] {
            assert_eq!(connection_limit(configured, descriptors), expected, "{descriptors:?}");
        }
    }

    fn add(connections: &Arc<Connections>, count: usize) -> Vec<Arc<ConnectionEntry>> {
        (0..count).map(|_| connections.add(AbortHandle::new_pair().0)).collect()
    }

    #[test]
    fn the_quietest_connection_is_closed_first_unless_it_waits_for_an_actor() {
        let connections = Connections::new(8);
        let entries = add(&connections, 3);
        let closed = || entries.iter().map(|entry| entry.task.is_aborted()).collect::<Vec<_>>();
        let asking = entries[0].begin_ask();
        entries[1].mark_active();
        assert!(connections.close_quietest());
        assert_eq!(closed(), [false, false, true]);
        assert!(connections.close_quietest());
        assert!(!connections.close_quietest());
        assert_eq!(closed(), [false, true, true]);
        drop(asking);
        assert!(connections.close_quietest());
        assert_eq!(closed(), [true, true, true]);
    }

    #[test]
    fn some_connections_are_never_given_to_asks() {
        let connections = Connections::new(16);
        let entries = add(&connections, 16);
        let asking: Vec<_> = entries.iter().filter_map(|entry| entry.begin_ask()).collect();
        assert_eq!((asking.len(), connections.closable_count()), (14, 2));
        drop(asking);
        drop(entries);
        assert_eq!(connections.closable_count(), 0);
    }
}
