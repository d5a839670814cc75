//! Keeping a conversation between tasks on one of tokio's workers.
//!
//! A task that another has woken runs next on the same worker. After three such in a row, tokio
//! queues the next one and rouses a second worker for it, although the first is about to be free.
//! That system call costs more than twenty messages. But if the cooperative budget is spent, the
//! next task is queued and nobody is roused. So a turn spends what is left of it as it ends.
//!
//! Only speed depends on this.

use std::cell::Cell;
use std::task::{Context, Poll};

use tokio::task::coop::{RestoreOnPending, has_budget_remaining, poll_proceed};

/// More than any budget. A task can also have none, which cannot be spent.
const MAX_BUDGET: usize = 256;

thread_local! {
    /// Made when one unit was left. Dropping it sets the budget to that, whatever it is by then.
    static LAST_UNIT: Cell<Option<RestoreOnPending>> = const { Cell::new(None) };
}

/// Must be the last thing that a task does before it returns `Pending` to tokio.
#[inline]
pub(crate) fn spend_all(cx: &mut Context<'_>) {
    if !has_budget_remaining() {
        return;
    }
    LAST_UNIT.with(|last_unit| {
        drop(last_unit.take());
        for _ in 0..MAX_BUDGET {
            let Poll::Ready(unit) = poll_proceed(cx) else { return };
            if !has_budget_remaining() {
                return last_unit.set(Some(unit));
            }
            unit.made_progress();
        }
    });
}
