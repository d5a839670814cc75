//! The node that a value is being encoded or decoded for. Serde has no way to pass it.

use std::cell::RefCell;
use std::mem;
use std::sync::Arc;

use super::{Asker, Codec, Directory};

pub(super) struct Session {
    pub(super) directory: Arc<dyn Directory>,
    pub(super) codec: Codec,
    pub(super) askers: Vec<Arc<dyn Asker>>,
}

thread_local!(static CURRENT: RefCell<Option<Session>> = const { RefCell::new(None) });

/// Runs `work`, which must not unwind, in `session`. Returns the session's askers too.
#[inline]
pub(super) fn enter<R>(session: Session, work: impl FnOnce() -> R) -> (R, Vec<Arc<dyn Asker>>) {
    let outer = CURRENT.replace(Some(session));
    let result = work();
    let mut session = CURRENT.replace(outer);
    (result, session.as_mut().map(|it| mem::take(&mut it.askers)).unwrap_or_default())
}

pub(super) fn with<R>(work: impl FnOnce(&mut Session) -> R) -> Result<R, &'static str> {
    let outside = "an ActorRef or ReplyTo can only be serialized in a message between nodes";
    CURRENT.with_borrow_mut(|session| session.as_mut().map(work).ok_or(outside))
}
