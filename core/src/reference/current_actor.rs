//! What this thread is doing, so that a dropped reply can say why it was dropped.
//!
//! A handler drops its reply before anyone knows whether it is about to return, fail or panic.
//! So a reply dropped inside an actor becomes an orphan, which the run loop settles with the
//! outcome. Code that drops a message for a known reason states that reason as a verdict.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{ActorHandle, LocalActor};
use crate::error::{DeliveryError, ErrorKind};

type CurrentActor = Option<Arc<dyn LocalActor>>;
type DroppedReply = Box<dyn FnOnce(Option<DeliveryError>)>;

/// Why replies are being dropped.
#[derive(Clone, Copy, PartialEq)]
enum DropReason {
    /// It is not known yet.
    Unknown,
    /// For the reason in `DROP_ERROR`.
    Failed,
    /// A copy of each reply lives on elsewhere.
    Moved,
}

/// What every poll touches. It has no destructor, which makes it cheap to reach; and needs none,
/// since each scope takes back what it put in.
struct ThreadState {
    actor: ManuallyDrop<Cell<CurrentActor>>,
    drop_reason: Cell<DropReason>,
    /// How many of `DROPPED_REPLIES`, counted from their end, belong to this scope and not an outer one.
    dropped_replies: Cell<u32>,
}

thread_local! {
    static THREAD_STATE: ThreadState = const {
        let actor = ManuallyDrop::new(Cell::new(None));
        ThreadState { actor, drop_reason: Cell::new(DropReason::Unknown), dropped_replies: Cell::new(0) }
    };
    static DROPPED_REPLIES: RefCell<Vec<DroppedReply>> = const { RefCell::new(Vec::new()) };
    /// With the token of the one ask that it does not count as delivered.
    static DROP_ERROR: RefCell<Option<(usize, DeliveryError)>> = const { RefCell::new(None) };
}

/// Runs `poll`, which must not unwind, as `actor`, or as none.
///
/// The `Arc` is lent to the thread and returned, which spares two atomic operations a poll.
#[inline]
pub(crate) fn as_actor<R>(actor: CurrentActor, poll: impl FnOnce() -> R) -> (R, CurrentActor) {
    let outer_actor = THREAD_STATE.with(|scope| scope.actor.replace(actor));
    let (drop_reason, orphans) = THREAD_STATE
        .with(|it| (it.drop_reason.replace(DropReason::Unknown), it.dropped_replies.take()));
    let result = poll();
    fail_replies_as_dropped();
    THREAD_STATE
        .with(|scope| (scope.drop_reason.set(drop_reason), scope.dropped_replies.set(orphans)));
    (result, THREAD_STATE.with(|scope| scope.actor.replace(outer_actor)))
}

#[inline]
fn with_actor<R>(look: impl FnOnce(&dyn LocalActor) -> R) -> Option<R> {
    let actor = THREAD_STATE.with(|scope| scope.actor.take())?;
    let result = look(&*actor);
    THREAD_STATE.with(|scope| scope.actor.set(Some(actor)));
    Some(result)
}

/// Ends the asks whose replies the running actor has dropped and carried on.
#[inline]
pub(crate) fn fail_replies_as_dropped() {
    if THREAD_STATE.with(|scope| scope.dropped_replies.get()) > 0 {
        fail_dropped_replies(&DeliveryError::after_delivery(ErrorKind::ReplyDropped));
    }
}

/// Ends the asks whose replies the running actor has dropped, with `error`.
#[cold]
pub(crate) fn fail_dropped_replies(error: &DeliveryError) {
    let own = THREAD_STATE.with(|scope| scope.dropped_replies.take()) as usize;
    for dropped_reply in DROPPED_REPLIES.with_borrow_mut(|all| all.split_off(all.len() - own)) {
        dropped_reply(Some(error.clone()));
    }
}

#[inline]
pub(super) fn is_running<'a>(actor: impl FnOnce() -> &'a dyn ActorHandle) -> bool {
    with_actor(|running| std::ptr::addr_eq(running, actor())) == Some(true)
}

#[inline]
pub(super) fn note_answer() {
    with_actor(|actor| actor.record_reply());
}

/// Calls `end`, now or when the running handler's outcome is known, with the reason why the
/// reply to the ask `token` was dropped.
pub(super) fn reply_dropped(token: usize, end: impl FnOnce(Option<DeliveryError>) + 'static) {
    match THREAD_STATE.with(|scope| scope.drop_reason.get()) {
        DropReason::Moved => end(None),
        DropReason::Failed => {
            let known = DROP_ERROR.try_with(|error| error.borrow().clone()).ok().flatten();
            end(known.map(|(ask, error)| error.or_delivered(ask != token)));
        }
        DropReason::Unknown if with_actor(|_| ()).is_some() => {
            DROPPED_REPLIES.with_borrow_mut(|orphans| orphans.push(Box::new(end)));
            THREAD_STATE.with(|scope| scope.dropped_replies.update(|count| count + 1));
        }
        DropReason::Unknown => end(Some(DeliveryError::after_delivery(ErrorKind::ReplyDropped))),
    }
}

/// Drops `value`, and ends the asks in it with `error`. All but `ask` count as perhaps delivered.
pub(crate) fn discard<T>(value: T, ask: usize, error: &DeliveryError) {
    let outer = DROP_ERROR.try_with(|known| known.replace(Some((ask, error.clone()))));
    // The panic hook has reported a panic in a user's `Drop`, and nothing here can act on it.
    let _ = with_drop_reason(DropReason::Failed, || drop(value));
    let _ = DROP_ERROR.try_with(|known| known.replace(outer.ok().flatten()));
}

/// Runs `work`, in which dropping a reply blames nobody because a copy lives on. Catches panics.
#[inline]
pub(crate) fn moving<R>(work: impl FnOnce() -> R) -> std::thread::Result<R> {
    with_drop_reason(DropReason::Moved, work)
}

#[inline]
fn with_drop_reason<R>(
    drop_reason: DropReason,
    work: impl FnOnce() -> R,
) -> std::thread::Result<R> {
    let outer = THREAD_STATE.with(|scope| scope.drop_reason.replace(drop_reason));
    let result = catch_unwind(AssertUnwindSafe(work));
    THREAD_STATE.with(|scope| scope.drop_reason.set(outer));
    result
}
