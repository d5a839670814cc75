//! Work that lasts as long as an actor does, at most once for each name and actor.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use airside_core::ActorRef;
use airside_core::internal::actors::{ActorId, actor_handle};
use airside_core::internal::runtime::TaskSpawner;
use airside_core::internal::util::Lock;
use futures_util::future::{AbortHandle, Abortable};

use super::error::TopicError;

type TaskKey = (Arc<str>, ActorId);

/// The running tasks. Each has a guard `G`, which is dropped as soon as the task is cancelled.
pub(super) struct ActorTasks<G>(Arc<Lock<BTreeMap<TaskKey, ActorTask<G>>>>);

struct ActorTask<G> {
    abort: AbortHandle,
    _guard: G,
}

impl<G> Drop for ActorTask<G> {
    fn drop(&mut self) {
        self.abort.abort();
    }
}

impl<G> Default for ActorTasks<G> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<G: Send + 'static> ActorTasks<G> {
    /// Runs `work` until it ends or `actor` stops. It does nothing if there already is a task for
    /// `name` and `actor`. `new_guard` is called under the lock.
    pub(super) fn start<M: Send + 'static>(
        &self,
        task_spawner: &TaskSpawner,
        name: &Arc<str>,
        actor: &ActorRef<M>,
        work: impl Future<Output = ()> + Send + 'static,
        new_guard: impl FnOnce() -> Result<G, TopicError>,
    ) -> Result<(), TopicError> {
        let key = (name.clone(), actor_handle(actor).id());
        let (abort, registration) = AbortHandle::new_pair();
        match self.0.lock().entry(key.clone()) {
            Entry::Vacant(vacant) => vacant.insert(ActorTask { abort, _guard: new_guard()? }),
            Entry::Occupied(_) => return Ok(()),
        };
        let (tasks, actor) = (self.0.clone(), actor.clone());
        task_spawner.spawn(async move {
            let until_stopped = async {
                tokio::select! {
                    biased;
                    _ = actor.terminated() => {}
                    () = work => {}
                }
            };
            if Abortable::new(until_stopped, registration).await.is_ok() {
                let task = tasks.lock().remove(&key);
                drop(task);
            }
        });
        Ok(())
    }

    pub(super) fn contains<M: Send + 'static>(&self, name: &Arc<str>, actor: &ActorRef<M>) -> bool {
        self.0.lock().contains_key(&(name.clone(), actor_handle(actor).id()))
    }

    pub(super) fn cancel<M: Send + 'static>(&self, name: &Arc<str>, actor: &ActorRef<M>) {
        let task = self.0.lock().remove(&(name.clone(), actor_handle(actor).id()));
        drop(task);
    }

    pub(super) fn cancel_all(&self) {
        let tasks = std::mem::take(&mut *self.0.lock());
        drop(tasks);
    }
}
