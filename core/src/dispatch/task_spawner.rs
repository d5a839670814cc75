//! Starting a future on an executor.

use std::sync::Arc;

use async_task::{ScheduleInfo, WithInfo};
use futures_util::future::BoxFuture;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Executor, Turn};

/// Spawns every task of a simulated node, so that the simulator can pause or kill the node.
pub trait SimulatedSpawner: Send + Sync + 'static {
    /// Starts `task`.
    fn spawn(&self, task: BoxFuture<'static, ()>);
}

/// Spawns futures on a tokio runtime, on an executor or in a simulator.
#[derive(Clone)]
pub enum TaskSpawner {
    /// Runs futures as tasks of a tokio runtime.
    Tokio(Handle),
    /// Runs futures in turns on an executor.
    Turns {
        /// The executor that runs each turn.
        executor: Arc<dyn Executor>,
        /// The runtime that drives the timers and sockets of the futures.
        runtime: Handle,
    },
    /// Runs futures as tasks of a simulated node.
    Simulated(Arc<dyn SimulatedSpawner>),
}

impl TaskSpawner {
    pub(super) fn steals_work(&self) -> bool {
        match self {
            Self::Tokio(runtime) => runtime.runtime_flavor() == RuntimeFlavor::MultiThread,
            Self::Turns { .. } | Self::Simulated(_) => false,
        }
    }

    /// Starts `future`. If the executor shuts down first, the future is dropped unfinished.
    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        match self {
            Self::Tokio(runtime) => {
                runtime.spawn(future);
            }
            Self::Simulated(simulator) => simulator.spawn(Box::pin(future)),
            Self::Turns { executor, runtime } => spawn_turns(executor, runtime, Box::pin(future)),
        }
    }
}

/// Starts `future` as a task that gives `executor` a [`Turn`] each time the task is woken.
fn spawn_turns(executor: &Arc<dyn Executor>, runtime: &Handle, future: BoxFuture<'static, ()>) {
    let executor = executor.clone();
    let runtime = runtime.clone();
    let schedule = move |task, info: ScheduleInfo| {
        let continues = info.woken_while_running;
        executor.execute(Turn { task, runtime: runtime.clone(), continues });
    };
    // A turn may run inside a tokio task. If that task has spent its cooperative budget, a future
    // that obeyed the budget would never make progress.
    let future = tokio::task::unconstrained(future);
    let builder = async_task::Builder::new().propagate_panic(true);
    let (first_turn, task) = builder.spawn(|()| future, WithInfo(schedule));
    task.detach();
    first_turn.schedule();
}

impl Executor for TaskSpawner {
    fn execute(&self, turn: Turn) {
        self.spawn(async {
            if turn.continues {
                tokio::task::yield_now().await;
            }
            turn.run();
        });
    }
}
