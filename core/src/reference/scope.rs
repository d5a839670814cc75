//! What this thread is doing, so that a dropped reply can say why it was dropped.
//!
//! A handler drops its reply before anyone knows whether it is about to return, fail or panic.
//! So a reply dropped inside an actor becomes an orphan, which the run loop settles with the
//! outcome. Code that drops a message for a known reason states that reason as a verdict.

use std::cell::RefCell;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Control;
use crate::error::{ErrorKind, Fault};

type Orphan = Box<dyn FnOnce(Option<Fault>)>;

#[derive(Default)]
struct Scope {
    actor: Option<Arc<dyn Control>>,
    verdict: Option<Verdict>,
    orphans: Vec<Orphan>,
}

enum Verdict {
    Failed {
        ask: usize,
        fault: Fault,
    },
    /// A copy of each reply lives on elsewhere.
    Moved,
}

thread_local! {
    static SCOPE: RefCell<Scope> =
        const { RefCell::new(Scope { actor: None, verdict: None, orphans: Vec::new() }) };
}

/// Runs `poll`, which must not unwind, as the actor in `actor`.
///
/// The `Arc` is lent to the thread and returned, which spares two atomic operations a poll.
#[inline]
pub(crate) fn as_actor<R>(actor: &mut Option<Arc<dyn Control>>, poll: impl FnOnce() -> R) -> R {
    let outer = SCOPE.replace(Scope { actor: actor.take(), ..Scope::default() });
    let result = poll();
    settle_as_dropped();
    *actor = SCOPE.replace(outer).actor;
    result
}

/// Ends the asks whose replies the running actor has dropped and carried on.
#[inline]
pub(crate) fn settle_as_dropped() {
    if SCOPE.with_borrow(|scope| !scope.orphans.is_empty()) {
        settle(&Fault::after_delivery(ErrorKind::ReplyDropped));
    }
}

/// Ends the asks whose replies the running actor has dropped, with `fault`.
#[cold]
pub(crate) fn settle(fault: &Fault) {
    for orphan in SCOPE.with_borrow_mut(|scope| mem::take(&mut scope.orphans)) {
        orphan(Some(fault.clone()));
    }
}

pub(super) fn is_running(actor: &dyn Control) -> bool {
    SCOPE.with_borrow(|scope| scope.actor.as_deref().is_some_and(|it| std::ptr::addr_eq(it, actor)))
}

#[inline]
pub(super) fn note_answer() {
    let _ = SCOPE.try_with(|scope| scope.borrow().actor.as_deref().map(Control::answered));
}

/// Calls `end`, now or when the running handler's outcome is known, with the reason why the
/// reply to the ask `token` was dropped.
pub(super) fn reply_dropped(token: usize, end: impl FnOnce(Option<Fault>) + 'static) {
    let dropped = || Some(Fault::after_delivery(ErrorKind::ReplyDropped));
    let known = SCOPE.try_with(|scope| {
        let scope = scope.borrow();
        match &scope.verdict {
            Some(Verdict::Moved) => Some(None),
            Some(Verdict::Failed { ask, fault }) => {
                Some(Some(fault.clone().or_delivered(*ask != token)))
            }
            None => scope.actor.is_none().then(dropped),
        }
    });
    match known.unwrap_or_else(|_| Some(dropped())) {
        Some(fault) => end(fault),
        None => SCOPE.with_borrow_mut(|scope| scope.orphans.push(Box::new(end))),
    }
}

/// Drops `value`, and ends the asks in it with `fault`. All but `ask` count as perhaps delivered.
pub(crate) fn discard<T>(value: T, ask: usize, fault: &Fault) {
    // The panic hook has reported a panic in a user's `Drop`, and nothing here can act on it.
    let _ = under(Verdict::Failed { ask, fault: fault.clone() }, || drop(value));
}

/// Runs `work`, in which dropping a reply blames nobody because a copy lives on. Catches panics.
pub(crate) fn moving<R>(work: impl FnOnce() -> R) -> std::thread::Result<R> {
    under(Verdict::Moved, work)
}

fn under<R>(verdict: Verdict, work: impl FnOnce() -> R) -> std::thread::Result<R> {
    let swap = |verdict| SCOPE.try_with(|it| mem::replace(&mut it.borrow_mut().verdict, verdict));
    let outer = swap(Some(verdict));
    let result = catch_unwind(AssertUnwindSafe(work));
    let _ = swap(outer.ok().flatten());
    result
}
