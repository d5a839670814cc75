//! The node that a value is being encoded or decoded for. Serde has no way to pass it.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use super::{Codec, RefResolver, ReplyChannel};

type ReplyChannels = Vec<Arc<dyn ReplyChannel>>;

pub(super) struct SerdeContext {
    /// It stays from one value to the next, which spares most of them two atomic operations.
    resolver: Option<Weak<dyn RefResolver>>,
    /// `None` between values.
    codec: Option<Codec>,
    reply_channels: ReplyChannels,
}

/// What a ref or a reply needs of the session.
pub(super) struct ActiveContext<'a> {
    pub(super) resolver: Arc<dyn RefResolver>,
    pub(super) codec: Codec,
    pub(super) reply_channels: &'a mut ReplyChannels,
}

const NONE: SerdeContext = SerdeContext { resolver: None, codec: None, reply_channels: Vec::new() };

thread_local!(static CURRENT: RefCell<SerdeContext> = const { RefCell::new(NONE) });

/// Runs `work`, which must not unwind, in a session whose askers are `reply_channels`.
#[inline]
pub(super) fn enter<R>(
    resolver: &Arc<dyn RefResolver>,
    codec: Codec,
    reply_channels: &mut ReplyChannels,
    work: impl FnOnce() -> R,
) -> R {
    let outer = begin(resolver, codec, reply_channels);
    let result = work();
    end(outer, reply_channels);
    result
}

/// Returns the session that this one interrupts, if a value's serde code sends a message.
#[inline]
fn begin(
    resolver: &Arc<dyn RefResolver>,
    codec: Codec,
    reply_channels: &mut ReplyChannels,
) -> Option<Box<SerdeContext>> {
    CURRENT.with_borrow_mut(|session| {
        let outer = session.codec.is_some().then(|| Box::new(mem::replace(session, NONE)));
        let is_same = |known: &Weak<_>| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(resolver));
        if !session.resolver.as_ref().is_some_and(is_same) {
            session.resolver = Some(Arc::downgrade(resolver));
        }
        session.codec = Some(codec);
        if !reply_channels.is_empty() {
            mem::swap(&mut session.reply_channels, reply_channels);
        }
        outer
    })
}

#[inline]
fn end(outer: Option<Box<SerdeContext>>, reply_channels: &mut ReplyChannels) {
    CURRENT.with_borrow_mut(|session| {
        session.codec = None;
        if !session.reply_channels.is_empty() {
            mem::swap(&mut session.reply_channels, reply_channels);
        }
        if let Some(outer) = outer {
            *session = *outer;
        }
    });
}

pub(super) fn with<R>(work: impl FnOnce(ActiveContext<'_>) -> R) -> Result<R, &'static str> {
    let outside = "an ActorRef or ReplyTo can only be serialized in a message between nodes";
    CURRENT.with_borrow_mut(|SerdeContext { resolver, codec, reply_channels }| {
        let (codec, resolver) =
            codec.zip(resolver.as_ref().and_then(Weak::upgrade)).ok_or(outside)?;
        Ok(work(ActiveContext { resolver, codec, reply_channels }))
    })
}
