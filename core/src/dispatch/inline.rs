//! Running a turn inside the call that woke it.

use std::cell::Cell;

use super::{Executor, TaskSpawner, Turn};

/// How deep inline turns may nest on one stack. Deeper ones are handed to an executor.
const MAX_NESTING: u32 = 32;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
    /// The next turn of a calling-thread actor that this thread schedules is to run here.
    static RUN_INLINE: Cell<bool> = const { Cell::new(false) };
    /// Such a turn, handed over by the turn that is just ending.
    static NEXT: Cell<Option<Turn>> = const { Cell::new(None) };
    static DRIVES_IO: Cell<bool> = const { Cell::new(false) };
}

/// Keeps all turns off this thread, which must never run user code.
pub fn forbid_on_this_thread() {
    NESTING.set(MAX_NESTING);
}

fn is_allowed() -> bool {
    NESTING.get() < MAX_NESTING
}

/// Keeps a thread pool's turns off this thread, on which the timers of all such turns depend.
pub(super) fn reserve_for_io() {
    DRIVES_IO.set(true);
}

/// Whether a turn that may block can run here.
pub(super) fn may_block() -> bool {
    is_allowed() && !DRIVES_IO.get()
}

/// Runs `work`, counting it toward the nesting limit.
pub(super) fn nested(work: impl FnOnce()) {
    NESTING.set(NESTING.get() + 1);
    work();
    NESTING.set(NESTING.get() - 1);
}

/// Calls `wake`. If that wakes a calling-thread actor, its turn runs before this returns.
pub(crate) fn run_inline(wake: impl FnOnce()) {
    RUN_INLINE.set(true);
    wake();
    RUN_INLINE.set(false);
}

/// Called by a calling-thread actor between two messages, as its turn ends. Whatever is sent to
/// it until then, the sender has left to this thread.
pub(crate) fn run_next_inline() {
    RUN_INLINE.set(true);
}

/// Runs turns that a send caused on the sender's thread, and all others on `fallback`.
pub(super) struct CallingThread {
    pub(super) fallback: TaskSpawner,
}

impl Executor for CallingThread {
    fn execute(&self, mut turn: Turn) {
        match RUN_INLINE.take() {
            true if turn.continues => NEXT.set(Some(turn)),
            // Loops rather than recursion, so that a busy actor does not deepen the stack.
            true if is_allowed() => nested(|| {
                while let Some(next) = run(turn) {
                    turn = next;
                }
            }),
            _ => self.fallback.spawn(async {
                while let Some(next) = run(turn) {
                    turn = next;
                    tokio::task::yield_now().await;
                }
            }),
        }
    }
}

/// Runs `turn`, and returns the one that it handed over.
fn run(turn: Turn) -> Option<Turn> {
    turn.run();
    RUN_INLINE.set(false);
    NEXT.take()
}
