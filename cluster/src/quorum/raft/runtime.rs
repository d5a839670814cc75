//! Runs openraft's tasks on the node's `TaskSpawner`, so that a simulation can pause and kill them.

use std::time::Duration;

use airside_core::internal::runtime::TaskSpawner;
use openraft::{AsyncRuntime, TokioRuntime};
use tokio::sync::oneshot::{self, error::RecvError};
use tokio::time::{self, Instant, Sleep, Timeout};

tokio::task_local! {
    /// The spawner is task-local because `AsyncRuntime::spawn` has no `self` that could hold it.
    pub(super) static TASK_SPAWNER: TaskSpawner;
}

/// openraft's tokio runtime, except that it spawns on `TASK_SPAWNER`.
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
        let task_spawner = TASK_SPAWNER.get();
        let task = async {
            let _ = sender.send(future.await);
        };
        task_spawner.spawn(TASK_SPAWNER.scope(task_spawner.clone(), task));
        receiver
    }

    fn sleep(duration: Duration) -> Sleep {
        time::sleep(duration)
    }

    fn sleep_until(deadline: Instant) -> Sleep {
        time::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(duration: Duration, future: F) -> Timeout<F> {
        time::timeout(duration, future)
    }

    fn timeout_at<R, F: Future<Output = R> + Send>(deadline: Instant, future: F) -> Timeout<F> {
        time::timeout_at(deadline, future)
    }

    /// A task ends without a result only if it panics, or if all of the node's tasks are dropped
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
