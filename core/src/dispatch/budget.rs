//! Keeping tasks that exchange messages on one tokio worker.
//!
//! When one task wakes another, tokio runs the woken task next on the same worker. After three such
//! tasks in a row, tokio queues the next task and unparks a second worker for it, although the
//! first worker is about to be free. That system call costs more than twenty messages. But if the
//! cooperative budget is spent, tokio queues the task and unparks no worker. So a turn spends the
//! rest of its budget as it ends.
//!
//! This is only an optimization. Correctness does not depend on it.

use std::cell::Cell;
use std::task::{Context, Poll};

use tokio::task::coop::{RestoreOnPending, has_budget_remaining, poll_proceed};

/// More units than tokio gives to any task. This bounds the loop for an unconstrained task, whose
/// budget never runs out.
const MAX_BUDGET: usize = 256;

thread_local! {
    /// A guard that was created when one unit of budget was left. Dropping the guard sets the
    /// current budget back to one unit, whatever the budget is by then.
    static LAST_UNIT: Cell<Option<RestoreOnPending>> = const { Cell::new(None) };
}

/// Spends the rest of the current task's cooperative budget. This must be the last thing that the
/// task does before it returns `Pending` to tokio.
#[inline]
pub(crate) fn spend_all(cx: &mut Context<'_>) {
    if !has_budget_remaining() {
        return;
    }
    LAST_UNIT.with(|last_unit| {
        // If an earlier call left a guard, this leaves only one unit for the loop to spend.
        drop(last_unit.take());
        for _ in 0..MAX_BUDGET {
            let Poll::Ready(unit) = poll_proceed(cx) else { return };
            if !has_budget_remaining() {
                last_unit.set(Some(unit));
                return;
            }
            unit.made_progress();
        }
    });
}
