//! Tracks what this thread is doing, so that an ask can learn why its `ReplyTo` was dropped.
//!
//! A handler drops its `ReplyTo` before it is known whether the handler will return, fail or panic.
//! So a `ReplyTo` that is dropped inside an actor is put on a list, and the run loop fails its ask
//! once the handler's outcome is known. Code that drops a message for a known reason sets a
//! [`DropReason`] first.
//!
//! The thread also remembers the ask that the running handler was given. Most handlers answer at
//! once, which costs nothing more. Any other ask is recorded in the actor as unanswered.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{ActorHandle, ActorRef, LocalActor, WeakAsk};
use crate::error::{DeliveryError, ErrorKind};
use crate::observe::AwaitedAsk;

type CurrentActor = Option<Arc<dyn LocalActor>>;
/// Reports to an ask that one of its `ReplyTo`s was dropped, and why.
type DroppedReply = Box<dyn FnOnce(Option<DeliveryError>)>;

/// Why replies are being dropped.
#[derive(Clone, Copy, PartialEq)]
enum DropReason {
    /// The reason is not known yet.
    Unknown,
    /// Their message is discarded because of the error in `DROP_ERROR`.
    Failed,
    /// A copy of each reply exists elsewhere, so the drop is not an error.
    Moved,
}

/// The thread-local state that every poll of an actor touches.
///
/// It has no destructor, which makes it cheap to access. It needs none, because [`as_actor`] always
/// takes back the actor and the ask that were stored.
struct ThreadState {
    actor: ManuallyDrop<Cell<CurrentActor>>,
    drop_reason: Cell<DropReason>,
    /// How many entries at the end of `DROPPED_REPLIES` belong to the innermost call of
    /// [`as_actor`]. Calls nest when a send runs another actor inline.
    dropped_replies: Cell<u32>,
    /// The ask that `actor` has taken during this poll, and is not known to have answered.
    taken_ask: ManuallyDrop<Cell<Option<WeakAsk>>>,
}

/// The error for which [`discard`] is dropping a message.
#[derive(Clone)]
struct DropError {
    /// The token of the only ask that may be told "not delivered".
    ask: usize,
    error: DeliveryError,
}

thread_local! {
    static THREAD_STATE: ThreadState = const {
        ThreadState {
            actor: ManuallyDrop::new(Cell::new(None)),
            drop_reason: Cell::new(DropReason::Unknown),
            dropped_replies: Cell::new(0),
            taken_ask: ManuallyDrop::new(Cell::new(None)),
        }
    };
    static DROPPED_REPLIES: RefCell<Vec<DroppedReply>> = const { RefCell::new(Vec::new()) };
    static DROP_ERROR: RefCell<Option<DropError>> = const { RefCell::new(None) };
}

/// Runs `poll` with `actor` as this thread's current actor. `poll` must not unwind.
///
/// The `Arc` is moved in and returned, not cloned, which saves two atomic operations per poll.
#[inline]
pub(crate) fn as_actor<R>(actor: CurrentActor, poll: impl FnOnce() -> R) -> (R, CurrentActor) {
    hold_taken_ask();
    let outer_actor = THREAD_STATE.with(|state| state.actor.replace(actor));
    let outer_reason = THREAD_STATE.with(|state| state.drop_reason.replace(DropReason::Unknown));
    let outer_dropped_replies = THREAD_STATE.with(|state| state.dropped_replies.take());
    let result = poll();
    fail_replies_as_dropped();
    hold_taken_ask();
    THREAD_STATE.with(|state| {
        state.drop_reason.set(outer_reason);
        state.dropped_replies.set(outer_dropped_replies);
    });
    (result, THREAD_STATE.with(|state| state.actor.replace(outer_actor)))
}

/// Calls `read` with the actor that runs on this thread, if there is one.
#[inline]
fn with_actor<R>(read: impl FnOnce(&dyn LocalActor) -> R) -> Option<R> {
    let actor = THREAD_STATE.with(|state| state.actor.take())?;
    let result = read(&*actor);
    THREAD_STATE.with(|state| state.actor.set(Some(actor)));
    Some(result)
}

/// Returns the address of the actor that runs on this thread, or 0 if there is none.
pub(super) fn address() -> usize {
    with_actor(|actor| std::ptr::from_ref(actor).addr()).unwrap_or(0)
}

/// Fails the asks whose replies the running actor has dropped without failing itself.
#[inline]
pub(crate) fn fail_replies_as_dropped() {
    if THREAD_STATE.with(|state| state.dropped_replies.get()) > 0 {
        fail_dropped_replies(&DeliveryError::after_delivery(ErrorKind::ReplyDropped));
    }
}

/// Fails the asks whose replies the running actor has dropped, with `error`.
#[cold]
pub(crate) fn fail_dropped_replies(error: &DeliveryError) {
    let own = THREAD_STATE.with(|state| state.dropped_replies.take()) as usize;
    let dropped_replies = DROPPED_REPLIES.with_borrow_mut(|all| {
        debug_assert!(own <= all.len(), "each counted reply is on the list");
        all.split_off(all.len() - own)
    });
    for dropped_reply in dropped_replies {
        dropped_reply(Some(error.clone()));
    }
}

/// Remembers that the running actor has taken `ask` from its mailbox.
#[inline]
pub(crate) fn take_ask(ask: WeakAsk) {
    let earlier = THREAD_STATE.with(|state| state.taken_ask.replace(Some(ask)));
    debug_assert!(earlier.is_none(), "`hold_taken_ask` follows each handler");
}

/// Records the ask that the running actor has taken as unanswered, unless it has been answered.
#[inline]
pub(crate) fn hold_taken_ask() {
    if let Some(ask) = THREAD_STATE.with(|state| state.taken_ask.take()) {
        with_actor(|actor| actor.hold_ask(ask));
    }
}

/// Forgets the ask that the running actor has taken, if `is_answered` returns true for it. Its
/// caller may not have seen the answer yet.
#[inline]
pub(super) fn record_answer(is_answered: impl FnOnce(&WeakAsk) -> bool) {
    THREAD_STATE.with(|state| {
        state.taken_ask.set(state.taken_ask.take().filter(|taken| !is_answered(taken)));
    });
}

/// Returns whether `actor` is running on this thread. Outside an actor, `actor` is not called.
#[inline]
pub(super) fn is_running<'a>(actor: impl FnOnce() -> &'a dyn ActorHandle) -> bool {
    let is_same = |running: &dyn LocalActor| {
        let actor = actor();
        std::ptr::addr_eq(running, actor) || (running.is_entity() && actor.names_entity(running))
    };
    with_actor(is_same) == Some(true)
}

/// Records that the running actor, if there is one, has made the ask `token` of `target`.
#[inline]
pub(super) fn record_ask<M: Send + 'static>(token: usize, target: &ActorRef<M>) {
    with_actor(|actor| actor.record_ask(AwaitedAsk { token, target: Arc::new(target.clone()) }));
}

/// Records that the running actor, if there is one, has sent a reply.
#[inline]
pub(super) fn record_reply() {
    with_actor(|actor| actor.record_reply());
}

/// Calls `report` with the reason why a `ReplyTo` of the ask `token` was dropped. If the reason
/// depends on the outcome of the running handler, the call waits until that is known.
pub(super) fn reply_dropped(token: usize, report: impl FnOnce(Option<DeliveryError>) + 'static) {
    match THREAD_STATE.with(|state| state.drop_reason.get()) {
        DropReason::Moved => report(None),
        DropReason::Failed => {
            let known = DROP_ERROR.try_with(|error| error.borrow().clone()).ok().flatten();
            report(known.map(|DropError { ask, error }| error.or_delivered(ask != token)));
        }
        DropReason::Unknown if with_actor(|_| ()).is_some() => {
            DROPPED_REPLIES.with_borrow_mut(|replies| replies.push(Box::new(report)));
            THREAD_STATE.with(|state| state.dropped_replies.update(|count| count + 1));
        }
        DropReason::Unknown => report(Some(DeliveryError::after_delivery(ErrorKind::ReplyDropped))),
    }
}

/// Drops `value`, and fails the asks in it with `error`. Every ask other than `ask` is marked as
/// maybe delivered.
pub(crate) fn discard<T>(value: T, ask: usize, error: &DeliveryError) {
    let outer =
        DROP_ERROR.try_with(|known| known.replace(Some(DropError { ask, error: error.clone() })));
    // A panic in a user's `Drop` is ignored. The panic hook has already reported it.
    let _ = with_drop_reason(DropReason::Failed, || drop(value));
    let _ = DROP_ERROR.try_with(|known| known.replace(outer.ok().flatten()));
}

/// Runs `work` and catches its panics. A reply that `work` drops records no error for its ask,
/// because a copy of the reply exists elsewhere.
#[inline]
pub(crate) fn moving<R>(work: impl FnOnce() -> R) -> std::thread::Result<R> {
    with_drop_reason(DropReason::Moved, work)
}

#[inline]
fn with_drop_reason<R>(
    drop_reason: DropReason,
    work: impl FnOnce() -> R,
) -> std::thread::Result<R> {
    let outer = THREAD_STATE.with(|state| state.drop_reason.replace(drop_reason));
    let result = catch_unwind(AssertUnwindSafe(work));
    THREAD_STATE.with(|state| state.drop_reason.set(outer));
    result
}
