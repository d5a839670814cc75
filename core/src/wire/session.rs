//! The node that a value is being encoded or decoded for. Serde has no way to pass it.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use super::{Asker, Codec, Directory};

type Askers = Vec<Arc<dyn Asker>>;

pub(super) struct Session {
    /// It stays from one value to the next, which spares most of them two atomic operations.
    directory: Option<Weak<dyn Directory>>,
    /// `None` between values.
    codec: Option<Codec>,
    askers: Askers,
}

/// What a ref or a reply needs of the session.
pub(super) struct Open<'a> {
    pub(super) directory: Arc<dyn Directory>,
    pub(super) codec: Codec,
    pub(super) askers: &'a mut Askers,
}

const NONE: Session = Session { directory: None, codec: None, askers: Vec::new() };

thread_local!(static CURRENT: RefCell<Session> = const { RefCell::new(NONE) });

/// Runs `work`, which must not unwind, in a session whose askers are `askers`.
#[inline]
pub(super) fn enter<R>(
    directory: &Arc<dyn Directory>,
    codec: Codec,
    askers: &mut Askers,
    work: impl FnOnce() -> R,
) -> R {
    let outer = begin(directory, codec, askers);
    let result = work();
    end(outer, askers);
    result
}

/// Returns the session that this one interrupts, if a value's serde code sends a message.
#[inline]
fn begin(
    directory: &Arc<dyn Directory>,
    codec: Codec,
    askers: &mut Askers,
) -> Option<Box<Session>> {
    CURRENT.with_borrow_mut(|session| {
        let outer = session.codec.is_some().then(|| Box::new(mem::replace(session, NONE)));
        let is_same = |known: &Weak<_>| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(directory));
        if !session.directory.as_ref().is_some_and(is_same) {
            session.directory = Some(Arc::downgrade(directory));
        }
        session.codec = Some(codec);
        if !askers.is_empty() {
            mem::swap(&mut session.askers, askers);
        }
        outer
    })
}

#[inline]
fn end(outer: Option<Box<Session>>, askers: &mut Askers) {
    CURRENT.with_borrow_mut(|session| {
        session.codec = None;
        if !session.askers.is_empty() {
            mem::swap(&mut session.askers, askers);
        }
        if let Some(outer) = outer {
            *session = *outer;
        }
    });
}

pub(super) fn with<R>(work: impl FnOnce(Open<'_>) -> R) -> Result<R, &'static str> {
    let outside = "an ActorRef or ReplyTo can only be serialized in a message between nodes";
    CURRENT.with_borrow_mut(|Session { directory, codec, askers }| {
        let (codec, directory) =
            codec.zip(directory.as_ref().and_then(Weak::upgrade)).ok_or(outside)?;
        Ok(work(Open { directory, codec, askers }))
    })
}
