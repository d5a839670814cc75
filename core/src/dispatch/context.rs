//! Where an actor runs, and the limits of its turns.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::{Executor, Lease, TaskSpawner, inline};
use crate::observe::ActorMetrics;

/// Says where an actor runs, and for how long at a time. Many actors can share one context.
///
/// The alignment puts the `Arc`'s reference count, which every spawn changes, on its own cache line.
#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct DispatchContext {
    /// The name of the dispatcher.
    pub(crate) dispatcher: Arc<str>,
    pub(crate) task_spawner: TaskSpawner,
    /// The most messages that an actor handles in one turn.
    pub(crate) throughput: u32,
    /// The time after which an actor ends its turn, even if it has not reached `throughput`.
    pub(crate) deadline: Option<Duration>,
    /// Whether a send runs the actor on the sender's thread.
    pub(crate) inline: bool,
    /// Whether the watchdog checks the actor's turns, because blocking would starve other actors.
    pub(crate) has_watchdog: bool,
    /// Whether the actor is a task of a work-stealing tokio runtime.
    pub(crate) steals_work: bool,
    /// The thread of a pinned actor. It is shut down when the actor terminates.
    pub(crate) pinned: Option<Arc<dyn Executor>>,
    pub(crate) metrics: Option<Arc<ActorMetrics>>,
    pub(crate) lease: Option<Arc<dyn Lease>>,
}

impl DispatchContext {
    /// Returns whether the actors run under a lease that is no longer valid.
    #[inline]
    pub(crate) fn lease_lost(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.is_valid())
    }

    /// Returns whether the actor runs on threads that it may block, and that no watchdog checks.
    #[inline]
    pub(crate) fn may_block(&self) -> bool {
        matches!(self.task_spawner, TaskSpawner::Turns { .. }) && !self.inline
    }

    /// Yields the thread, so that other actors and tasks can run.
    pub(crate) async fn end_turn(&self) {
        if !matches!(self.task_spawner, TaskSpawner::Turns { .. }) {
            // A task that woke itself instead would keep tokio from polling its timers and sockets.
            return tokio::task::yield_now().await;
        }
        // A turn may run inside a call of any runtime, such as `block_on`. `yield_now` would leave
        // the wake-up to that runtime, which forgets it when the call returns. So wake directly.
        let mut has_yielded = false;
        poll_fn(move |cx| {
            if has_yielded {
                return Poll::Ready(());
            }
            has_yielded = true;
            cx.waker().wake_by_ref();
            if self.inline {
                inline::run_next_inline();
            }
            Poll::Pending
        })
        .await;
    }
}
