//! What this thread is doing, so that a dropped reply can say why it was dropped.
//!
//! A handler drops its reply before anyone knows whether it is about to return, fail or panic.
//! So a reply dropped inside an actor becomes an orphan, which the run loop settles with the
//! outcome. Code that drops a message for a known reason states that reason as a verdict.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Control;
use crate::error::{ErrorKind, Fault};

type Lent = Option<Arc<dyn Control>>;
type Orphan = Box<dyn FnOnce(Option<Fault>)>;

/// Why replies are being dropped.
#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    /// It is not known yet.
    Open,
    /// For the reason in `FAULT`.
    Failed,
    /// A copy of each reply lives on elsewhere.
    Moved,
}

/// What every poll touches. It has no destructor, which makes it cheap to reach; and needs none,
/// since each scope takes back what it put in.
struct Scope {
    actor: ManuallyDrop<Cell<Lent>>,
    verdict: Cell<Verdict>,
    /// How many of `ORPHANS`, counted from their end, belong to this scope and not an outer one.
    orphans: Cell<u32>,
}

thread_local! {
    static SCOPE: Scope = const {
        let actor = ManuallyDrop::new(Cell::new(None));
        Scope { actor, verdict: Cell::new(Verdict::Open), orphans: Cell::new(0) }
    };
    static ORPHANS: RefCell<Vec<Orphan>> = const { RefCell::new(Vec::new()) };
    /// With the token of the one ask that it does not count as delivered.
    static FAULT: RefCell<Option<(usize, Fault)>> = const { RefCell::new(None) };
}

/// Runs `poll`, which must not unwind, as `actor`, or as none.
///
/// The `Arc` is lent to the thread and returned, which spares two atomic operations a poll.
#[inline]
pub(crate) fn as_actor<R>(actor: Lent, poll: impl FnOnce() -> R) -> (R, Lent) {
    let outer_actor = SCOPE.with(|scope| scope.actor.replace(actor));
    let (verdict, orphans) =
        SCOPE.with(|it| (it.verdict.replace(Verdict::Open), it.orphans.take()));
    let result = poll();
    settle_as_dropped();
    SCOPE.with(|scope| (scope.verdict.set(verdict), scope.orphans.set(orphans)));
    (result, SCOPE.with(|scope| scope.actor.replace(outer_actor)))
}

#[inline]
fn with_actor<R>(look: impl FnOnce(&dyn Control) -> R) -> Option<R> {
    let actor = SCOPE.with(|scope| scope.actor.take())?;
    let result = look(&*actor);
    SCOPE.with(|scope| scope.actor.set(Some(actor)));
    Some(result)
}

/// Ends the asks whose replies the running actor has dropped and carried on.
#[inline]
pub(crate) fn settle_as_dropped() {
    if SCOPE.with(|scope| scope.orphans.get()) > 0 {
        settle(&Fault::after_delivery(ErrorKind::ReplyDropped));
    }
}

/// Ends the asks whose replies the running actor has dropped, with `fault`.
#[cold]
pub(crate) fn settle(fault: &Fault) {
    let own = SCOPE.with(|scope| scope.orphans.take()) as usize;
    for orphan in ORPHANS.with_borrow_mut(|all| all.split_off(all.len() - own)) {
        orphan(Some(fault.clone()));
    }
}

#[inline]
pub(super) fn is_running<'a>(actor: impl FnOnce() -> &'a dyn Control) -> bool {
    with_actor(|running| std::ptr::addr_eq(running, actor())) == Some(true)
}

#[inline]
pub(super) fn note_answer() {
    with_actor(|actor| actor.answered());
}

/// Calls `end`, now or when the running handler's outcome is known, with the reason why the
/// reply to the ask `token` was dropped.
pub(super) fn reply_dropped(token: usize, end: impl FnOnce(Option<Fault>) + 'static) {
    match SCOPE.with(|scope| scope.verdict.get()) {
        Verdict::Moved => end(None),
        Verdict::Failed => {
            let known = FAULT.try_with(|fault| fault.borrow().clone()).ok().flatten();
            end(known.map(|(ask, fault)| fault.or_delivered(ask != token)));
        }
        Verdict::Open if with_actor(|_| ()).is_some() => {
            ORPHANS.with_borrow_mut(|orphans| orphans.push(Box::new(end)));
            SCOPE.with(|scope| scope.orphans.update(|count| count + 1));
        }
        Verdict::Open => end(Some(Fault::after_delivery(ErrorKind::ReplyDropped))),
    }
}

/// Drops `value`, and ends the asks in it with `fault`. All but `ask` count as perhaps delivered.
pub(crate) fn discard<T>(value: T, ask: usize, fault: &Fault) {
    let outer = FAULT.try_with(|known| known.replace(Some((ask, fault.clone()))));
    // The panic hook has reported a panic in a user's `Drop`, and nothing here can act on it.
    let _ = under(Verdict::Failed, || drop(value));
    let _ = FAULT.try_with(|known| known.replace(outer.ok().flatten()));
}

/// Runs `work`, in which dropping a reply blames nobody because a copy lives on. Catches panics.
#[inline]
pub(crate) fn moving<R>(work: impl FnOnce() -> R) -> std::thread::Result<R> {
    under(Verdict::Moved, work)
}

#[inline]
fn under<R>(verdict: Verdict, work: impl FnOnce() -> R) -> std::thread::Result<R> {
    let outer = SCOPE.with(|scope| scope.verdict.replace(verdict));
    let result = catch_unwind(AssertUnwindSafe(work));
    SCOPE.with(|scope| scope.verdict.set(outer));
    result
}
