//! Starting a future on an executor.

use std::sync::Arc;

use async_task::{ScheduleInfo, WithInfo};
use futures_util::future::BoxFuture;
use tokio::runtime::{Handle, RuntimeFlavor};

use super::{Executor, Turn};

/// Takes every task of a node, so that a simulator can pause or kill it.
pub trait SimulatedSpawner: Send + Sync + 'static {
    /// Starts `task`.
    fn spawn(&self, task: BoxFuture<'static, ()>);
}

/// Polls futures.
#[derive(Clone)]
pub enum TaskSpawner {
    /// As tasks of a tokio runtime.
    Tokio(Handle),
    /// In turns on an executor, with a runtime for their timers and sockets.
    Turns(Arc<dyn Executor>, Handle),
    /// As tasks of a simulated node.
    Simulated(Arc<dyn SimulatedSpawner>),
}

impl TaskSpawner {
    pub(super) fn steals_work(&self) -> bool {
        matches!(self, Self::Tokio(it) if it.runtime_flavor() == RuntimeFlavor::MultiThread)
    }

    /// Starts `future`. It is dropped unfinished if the executor goes away.
    pub fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        match self {
            Self::Tokio(runtime) => drop(runtime.spawn(future)),
            Self::Simulated(host) => host.spawn(Box::pin(future)),
            Self::Turns(executor, runtime) => spawn_turns(executor, runtime, Box::pin(future)),
        }
    }
}

fn spawn_turns(executor: &Arc<dyn Executor>, runtime: &Handle, future: BoxFuture<'static, ()>) {
    let (executor, runtime) = (executor.clone(), runtime.clone());
    let schedule = move |task, info: ScheduleInfo| {
        let continues = info.woken_while_running;
        executor.execute(Turn { task, runtime: runtime.clone(), continues });
    };
    // A turn may run inside a tokio task, whose spent budget would stall it for ever.
    let future = tokio::task::unconstrained(future);
    let builder = async_task::Builder::new().propagate_panic(true);
    let (first, task) = builder.spawn(|()| future, WithInfo(schedule));
    task.detach();
    first.schedule();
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
