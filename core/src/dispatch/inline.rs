//! Running a turn inline: on the thread, and inside the call, that woke the actor.

use std::cell::Cell;

use super::{Executor, TaskSpawner, Turn};

/// How deep inline turns may nest on one stack. A deeper turn goes to an executor.
const MAX_NESTING: u32 = 32;

thread_local! {
    /// How many inline turns are on this thread's stack.
    static NESTING: Cell<u32> = const { Cell::new(0) };
    /// Whether the next calling-thread turn that this thread schedules should run on this thread.
    static RUN_INLINE: Cell<bool> = const { Cell::new(false) };
    /// The turn that continues the calling-thread turn which is just ending on this thread.
    static NEXT_TURN: Cell<Option<Turn>> = const { Cell::new(None) };
    /// Whether this thread must neither run user code nor wait for it.
    static IS_NETWORK_THREAD: Cell<bool> = const { Cell::new(false) };
    /// Whether this thread belongs to the I/O runtime.
    static DRIVES_IO: Cell<bool> = const { Cell::new(false) };
}

/// Forbids inline turns on this thread. Call it on a thread that must never run user code.
pub fn forbid_on_this_thread() {
    NESTING.set(MAX_NESTING);
    IS_NETWORK_THREAD.set(true);
}

/// Returns whether [`forbid_on_this_thread`] was called on this thread.
pub(crate) fn is_network_thread() -> bool {
    IS_NETWORK_THREAD.get()
}

fn is_allowed() -> bool {
    NESTING.get() < MAX_NESTING
}

/// Marks this thread as the I/O thread. The turns of a thread pool must not run on it: they may
/// block, and the timers of all such turns depend on this thread.
pub(super) fn reserve_for_io() {
    DRIVES_IO.set(true);
}

/// Returns whether a turn that may block can run inline on this thread.
pub(super) fn may_block() -> bool {
    is_allowed() && !DRIVES_IO.get()
}

/// Runs `work`, and counts it toward the nesting limit.
pub(super) fn nested(work: impl FnOnce()) {
    debug_assert!(is_allowed(), "the caller checks the nesting limit");
    NESTING.set(NESTING.get() + 1);
    work();
    NESTING.set(NESTING.get() - 1);
}

/// Calls `wake`. If that wakes a calling-thread actor, the actor's turn runs before this returns,
/// unless inline turns are forbidden on this thread or nested too deeply.
pub(crate) fn run_inline(wake: impl FnOnce()) {
    RUN_INLINE.set(true);
    wake();
    RUN_INLINE.set(false);
}

/// Keeps the next turn of the running calling-thread actor on this thread.
///
/// The actor calls this between two messages, as its turn ends. A sender that found the actor
/// running did not start a turn, so it relies on this thread to handle its message.
pub(crate) fn run_next_inline() {
    RUN_INLINE.set(true);
}

/// The executor of a calling-thread dispatcher. A turn that a send caused runs on the sender's
/// thread. Every other turn runs on `fallback`.
pub(super) struct CallingThread {
    pub(super) fallback: TaskSpawner,
}

impl Executor for CallingThread {
    fn execute(&self, mut turn: Turn) {
        let wants_inline = RUN_INLINE.take();
        if wants_inline && turn.continues {
            // The previous turn is still on the stack. One of the loops below runs this turn after
            // that one returns, so a busy actor does not deepen the stack.
            NEXT_TURN.set(Some(turn));
        } else if wants_inline && is_allowed() {
            nested(|| {
                while let Some(next) = run_turn(turn) {
                    turn = next;
                }
            });
        } else {
            self.fallback.spawn(async {
                while let Some(next) = run_turn(turn) {
                    turn = next;
                    tokio::task::yield_now().await;
                }
            });
        }
    }
}

/// Runs `turn`, and returns the turn that continues it on this thread, if there is one.
fn run_turn(turn: Turn) -> Option<Turn> {
    turn.run();
    RUN_INLINE.set(false);
    NEXT_TURN.take()
}
