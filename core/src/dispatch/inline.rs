//! Running a turn inside the call that woke it.

use std::cell::Cell;

use super::{Executor, Runner, Turn};

/// How deep inline turns may nest on one stack. Deeper ones are handed to an executor.
const MAX_NESTING: u32 = 32;

thread_local! {
    static NESTING: Cell<u32> = const { Cell::new(0) };
    /// The next turn of a calling-thread actor that this thread schedules is to run here.
    static INVITED: Cell<bool> = const { Cell::new(false) };
    /// Such a turn, handed over by the turn that is just ending.
    static NEXT: Cell<Option<Turn>> = const { Cell::new(None) };
}

/// Keeps all turns off this thread, which must never run user code.
pub fn forbid_on_this_thread() {
    NESTING.set(MAX_NESTING);
}

pub(super) fn is_allowed() -> bool {
    NESTING.get() < MAX_NESTING
}

/// Runs `work`, counting it toward the nesting limit.
pub(super) fn nested(work: impl FnOnce()) {
    NESTING.set(NESTING.get() + 1);
    work();
    NESTING.set(NESTING.get() - 1);
}

/// Calls `wake`. If that wakes a calling-thread actor, its turn runs before this returns.
pub(crate) fn invite(wake: impl FnOnce()) {
    INVITED.set(true);
    wake();
    INVITED.set(false);
}

/// Called by a calling-thread actor that goes idle. If a message comes before its turn has
/// ended, the sender has left it to this thread.
pub(crate) fn invite_next() {
    INVITED.set(true);
}

/// Runs turns that a send caused on the sender's thread, and all others on `fallback`.
pub(super) struct CallingThread {
    pub(super) fallback: Runner,
}

impl Executor for CallingThread {
    fn execute(&self, turn: Turn) {
        match INVITED.take() {
            true if turn.continues => NEXT.set(Some(turn)),
            true if is_allowed() => nested(|| run_in_a_loop(turn)),
            _ => self.fallback.spawn(async { run_in_a_loop(turn) }),
        }
    }
}

/// A loop rather than recursion, so that a busy actor does not deepen the stack.
fn run_in_a_loop(turn: Turn) {
    let mut next = Some(turn);
    while let Some(turn) = next {
        turn.run();
        INVITED.set(false);
        next = NEXT.take();
    }
}
