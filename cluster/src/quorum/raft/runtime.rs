//! Runs openraft's tasks on the node's `TaskSpawner`, so that a simulation can pause and kill them.

use std::sync::Arc;
use std::time::Duration;

use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Observable;
use openraft::{AsyncRuntime, TokioRuntime};
use tokio::sync::oneshot::{self, error::RecvError};
use tokio::time::{self, Instant, Sleep, Timeout};

tokio::task_local! {
    /// The spawner is task-local because `AsyncRuntime::spawn` has no `self` that could hold it.
    static TASK_SPAWNER: RaftSpawner;
}

#[derive(Clone)]
struct RaftSpawner {
    task_spawner: TaskSpawner,
    is_stopped: Arc<Observable<bool>>,
}

/// The tasks of one instance of Raft. None of them runs again once this is dropped, so an old
/// instance cannot write to a store that a new one uses.
pub(in crate::quorum) struct RaftTasks(RaftSpawner);

impl RaftTasks {
    pub(in crate::quorum) fn new(task_spawner: TaskSpawner) -> Self {
        Self(RaftSpawner { task_spawner, is_stopped: Arc::default() })
    }

    /// Runs `future`. The tasks that openraft spawns in it belong to `self`.
    pub(super) async fn scope<F: Future>(&self, future: F) -> F::Output {
        TASK_SPAWNER.scope(self.0.clone(), future).await
    }
}

impl Drop for RaftTasks {
    fn drop(&mut self) {
        self.0.is_stopped.update(|is_stopped| *is_stopped = true);
    }
}

/// openraft's tokio runtime, except for how it spawns tasks and limits RPCs.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct RaftRuntime;

impl AsyncRuntime for RaftRuntime {
    type JoinError = RecvError;
    type JoinHandle<T: Send + 'static> = oneshot::Receiver<T>;
    type Sleep = Sleep;
    type Instant = Instant;
    type TimeoutError = time::error::Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = Timeout<T>;
    type ThreadLocalRng = <TokioRuntime as AsyncRuntime>::ThreadLocalRng;
    type OneshotSender<T: Send> = <TokioRuntime as AsyncRuntime>::OneshotSender<T>;
    type OneshotReceiverError = RecvError;
    type OneshotReceiver<T: Send> = oneshot::Receiver<T>;

    fn spawn<T>(future: T) -> oneshot::Receiver<T::Output>
    where
        T: Future<Output: Send + 'static> + Send + 'static,
    {
        let (sender, receiver) = oneshot::channel();
        let spawner = TASK_SPAWNER.get();
        let is_stopped = spawner.is_stopped.clone();
        let task = async move {
            tokio::select! {
                biased;
                () = is_stopped.until(|is_stopped| is_stopped.then_some(())) => {}
                output = future => drop(sender.send(output)),
            }
        };
        spawner.task_spawner.spawn(TASK_SPAWNER.scope(spawner.clone(), task));
        receiver
    }

    fn sleep(duration: Duration) -> Sleep {
        time::sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> Sleep {
        time::sleep_until(deadline)
    }

    /// openraft uses this only for its RPCs, with limits that it derives from the heartbeat interval
    /// and that a slow disk exceeds. `RaftClient` sets the limits instead.
    fn timeout<R, F: Future<Output = R> + Send>(_: Duration, future: F) -> Timeout<F> {
        time::timeout(Duration::MAX, future)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(deadline: Instant, future: F) -> Timeout<F> {
        time::timeout_at(deadline, future)
    }

    /// A task ends without a result only if it panics, or if all of Raft's tasks are dropped
    /// together. In the second case, no task is left to see the error.
    fn is_panic(_: &RecvError) -> bool {
        true
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        TokioRuntime::thread_rng()
    }

    fn oneshot<T: Send>() -> (Self::OneshotSender<T>, oneshot::Receiver<T>) {
        TokioRuntime::oneshot()
    }
}
