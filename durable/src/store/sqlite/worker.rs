//! The threads that run SQLite's blocking calls. Each ends when its handle is dropped.

use std::fs::File;
use std::sync::mpsc;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::store::{StoreError, StoreFuture};

/// How long a write waits for the writes before it.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(4);

pub(super) fn lock_timeout_error() -> StoreError {
    StoreError::Locked(format!(
        "an earlier write has not ended within {LOCK_TIMEOUT:?}; the disk is very slow, or a \
         process that shares the file is frozen"
    ))
}

fn thread_ended_error() -> StoreError {
    StoreError::Failed("its thread has ended".into())
}

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Starts a thread that runs jobs on `state`.
fn spawn<S: Send + 'static>(name: &str, mut state: S) -> Result<mpsc::Sender<Job<S>>, StoreError> {
    let (sender, jobs) = mpsc::channel::<Job<S>>();
    let thread = std::thread::Builder::new().name(name.into()).spawn(move || {
        for job in jobs {
            job(&mut state);
        }
    });
    thread.map_err(|error| StoreError::Failed(error.to_string()))?;
    Ok(sender)
}

pub(super) struct Reader(mpsc::Sender<Job<Connection>>);

impl Reader {
    pub(super) fn start(connection: Connection) -> Result<Self, StoreError> {
        spawn("airside-sqlite-read", connection).map(Self)
    }

    /// Runs `read` on one snapshot of the store.
    pub(super) fn call<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Box::new(move |connection| {
            if !answer.is_closed() {
                let snapshot = connection.transaction().map_err(StoreError::from);
                let _ = answer.send(snapshot.and_then(|snapshot| read(&snapshot)));
            }
        }));
        Box::pin(async { answered.await.map_err(|_| thread_ended_error())? })
    }
}

struct WriterState {
    connection: Connection,
    lock_file: File,
}

pub(super) struct Writer(mpsc::Sender<Job<WriterState>>);

impl Writer {
    pub(super) fn start(connection: Connection, lock_file: File) -> Result<Self, StoreError> {
        spawn("airside-sqlite-write", WriterState { connection, lock_file }).map(Self)
    }

    /// Runs `write` in a transaction, while this process holds the lock file.
    pub(super) fn call<T: Send + 'static>(
        &self,
        write: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        let (begin, begun) = oneshot::channel();
        let (answer, answered) = oneshot::channel();
        let _ = self.0.send(Box::new(move |WriterState { connection, lock_file }| {
            let locked = lock_file.lock().map_err(|error| StoreError::Failed(error.to_string()));
            // The write is skipped if its caller has given up while this thread waited for the lock.
            if begin.send(()).is_ok() {
                let _ = answer.send(locked.and_then(|()| in_transaction(connection, write)));
            }
            let _ = lock_file.unlock();
        }));
        Box::pin(async {
            let _ = timeout(LOCK_TIMEOUT, begun).await.map_err(|_| lock_timeout_error())?;
            answered.await.map_err(|_| thread_ended_error())?
        })
    }
}

fn in_transaction<T>(
    connection: &mut Connection,
    write: impl FnOnce(&Connection) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let result = write(&transaction)?;
    transaction.commit()?;
    Ok(result)
}
