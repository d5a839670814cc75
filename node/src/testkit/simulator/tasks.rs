//! Tasks that are paused and killed together.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Waker};

use airside_core::internal::runtime::SimulatedSpawner;
use airside_core::internal::util::Lock;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

pub(super) struct TaskGroup(Handle, Arc<Lock<TaskGroupState>>);

#[derive(Default)]
struct TaskGroupState {
    running: BTreeMap<u64, AbortHandle>,
    last_number: u64,
    /// The tasks that would have run, while paused.
    held: Option<BTreeMap<u64, Waker>>,
    is_killed: bool,
}

impl TaskGroup {
    pub(super) fn new() -> Self {
        Self(Handle::current(), Arc::default())
    }

    pub(super) fn pause(&self) {
        self.1.lock().held.get_or_insert_default();
    }

    pub(super) fn resume(&self) {
        let held = self.1.lock().held.take();
        held.unwrap_or_default().into_values().for_each(Waker::wake);
    }

    pub(super) fn kill(&self) {
        let mut state = self.1.lock();
        state.is_killed = true;
        let running = mem::take(&mut state.running);
        drop(state);
        running.values().for_each(AbortHandle::abort);
    }
}

impl SimulatedSpawner for TaskGroup {
    fn spawn(&self, mut task: BoxFuture<'static, ()>) {
        let shared = self.1.clone();
        let mut state = self.1.lock();
        state.last_number += 1;
        let number = state.last_number;
        drop(state);
        let spawned = self.0.spawn(poll_fn(move |cx| {
            match &mut *shared.lock() {
                TaskGroupState { is_killed: true, .. } => return Poll::Ready(()),
                TaskGroupState { held: Some(held), .. } => {
                    held.insert(number, cx.waker().clone());
                    return Poll::Pending;
                }
                _ => {}
            }
            task.as_mut().poll(cx).map(|()| drop(shared.lock().running.remove(&number)))
        }));
        self.1.lock().running.insert(number, spawned.abort_handle());
    }
}
