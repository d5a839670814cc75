//! A started dispatcher, which gives each new actor its dispatch context.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::owned_executors::thread_name;
use super::thread_pool::{ThreadPool, ThreadPoolSettings};
use super::{ActorInfo, DispatchContext, Dispatcher, Executor, TaskSpawner};
use crate::observe::MetricsRegistry;
use crate::sync::Lock;

/// A started dispatcher.
pub(crate) struct DispatcherInstance {
    /// The context from which the context of each actor is derived.
    base_context: Arc<DispatchContext>,
    /// Copies of `base_context` that have metrics, one for each kind of actor.
    contexts_with_metrics: Lock<Vec<Arc<DispatchContext>>>,
    assignment: ThreadAssignment,
    /// `Some` for a balancing dispatcher, whose actors share a mailbox. The value is Akka's
    /// `attempt-teamwork`: whether a message may wake any idle actor.
    pub(crate) teamwork: Option<bool>,
}

/// How a dispatcher assigns threads to its actors.
///
/// `io` is the runtime that drives the timers and sockets of those actors.
pub(super) enum ThreadAssignment {
    /// All actors run on the task spawner of the base context.
    Shared,
    /// Each actor gets its own pool of one thread.
    Pinned { pool: ThreadPoolSettings, io: Handle },
    /// A user's dispatcher chooses an executor for each actor. It is offered `configured`, the
    /// executor that the config names.
    Custom { dispatcher: Arc<dyn Dispatcher>, configured: Arc<dyn Executor>, io: Handle },
}

impl DispatcherInstance {
    pub(super) fn new(
        base_context: DispatchContext,
        assignment: ThreadAssignment,
        teamwork: Option<bool>,
    ) -> Self {
        debug_assert!(base_context.throughput > 0, "a turn handles at least one message");
        Self {
            base_context: Arc::new(base_context),
            contexts_with_metrics: Lock::default(),
            assignment,
            teamwork,
        }
    }

    /// Returns the dispatch context for a new actor at `path`. The actor's metrics are recorded
    /// under `kind`, or under `actor_type` if it has no kind.
    pub(crate) fn attach(
        &self,
        path: &str,
        actor_type: &'static str,
        registry: &MetricsRegistry,
        kind: Option<&str>,
    ) -> Arc<DispatchContext> {
        let context = self.context_for(registry, kind.unwrap_or(actor_type));
        let (executor, io, pinned) = match &self.assignment {
            ThreadAssignment::Shared => return context,
            ThreadAssignment::Pinned { pool, io } => {
                let name = thread_name(&self.base_context.dispatcher);
                let thread: Arc<dyn Executor> = Arc::new(ThreadPool::new(name, pool.clone()));
                (thread.clone(), io, Some(thread))
            }
            ThreadAssignment::Custom { dispatcher, configured, io } => {
                let actor = ActorInfo { path, actor_type, executor: configured };
                (dispatcher.attach(&actor), io, None)
            }
        };
        Arc::new(DispatchContext {
            task_spawner: TaskSpawner::Turns { executor, runtime: io.clone() },
            pinned,
            has_watchdog: false,
            steals_work: false,
            ..(*context).clone()
        })
    }

    /// Returns the context that all actors of `kind` share. While metrics are off, that is the
    /// base context.
    fn context_for(&self, registry: &MetricsRegistry, kind: &str) -> Arc<DispatchContext> {
        let Some(metrics) = registry.metrics(&self.base_context.dispatcher, kind) else {
            return self.base_context.clone();
        };
        let mut contexts = self.contexts_with_metrics.lock();
        for context in contexts.iter() {
            if context.metrics.as_ref().is_some_and(|other| Arc::ptr_eq(other, &metrics)) {
                return context.clone();
            }
        }
        let context =
            Arc::new(DispatchContext { metrics: Some(metrics), ..(*self.base_context).clone() });
        contexts.push(context.clone());
        context
    }
}
