//! Tasks that are paused and killed together.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker, ready};

use airside_core::internal::runtime::SimulatedSpawner;
use airside_core::internal::util::Lock;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

/// Spawns tasks on the simulation's runtime, and can pause, resume or kill all of them at once.
pub(super) struct TaskGroup {
    runtime: Handle,
    state: Arc<Lock<TaskGroupState>>,
}

#[derive(Default)]
struct TaskGroupState {
    running: BTreeMap<u64, AbortHandle>,
    last_id: u64,
    /// This is `Some` while the group is paused, and holds the tasks that were woken since then.
    paused: Option<BTreeMap<u64, Waker>>,
    is_killed: bool,
}

impl TaskGroup {
    pub(super) fn new() -> Self {
        Self { runtime: Handle::current(), state: Arc::default() }
    }

    pub(super) fn pause(&self) {
        self.state.lock().paused.get_or_insert_default();
    }

    pub(super) fn resume(&self) {
        let paused = self.state.lock().paused.take();
        for waker in paused.unwrap_or_default().into_values() {
            waker.wake();
        }
    }

    pub(super) fn kill(&self) {
        let mut state = self.state.lock();
        state.is_killed = true;
        let running = mem::take(&mut state.running);
        drop(state);
        for task in running.values() {
            task.abort();
        }
    }
}

impl SimulatedSpawner for TaskGroup {
    fn spawn(&self, mut task: BoxFuture<'static, ()>) {
        let shared = self.state.clone();
        let mut state = self.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        drop(state);
        let spawned = self.runtime.spawn(poll_fn(move |cx| {
            match &mut *shared.lock() {
                TaskGroupState { is_killed: true, .. } => return Poll::Ready(()),
                TaskGroupState { paused: Some(paused), .. } => {
                    paused.insert(id, cx.waker().clone());
                    return Poll::Pending;
                }
                _ => {}
            }
            ready!(task.as_mut().poll(cx));
            shared.lock().running.remove(&id);
            Poll::Ready(())
        }));
        self.state.lock().running.insert(id, spawned.abort_handle());
    }
}
