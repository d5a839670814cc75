//! The thread-local context that refs and replies need while a message is encoded or decoded.
//! Serde has no way to pass such a context as an argument.

use std::cell::RefCell;
use std::mem;
use std::sync::{Arc, Weak};

use super::{Codec, RefResolver, ReplyChannel};

type ReplyChannels = Vec<Arc<dyn ReplyChannel>>;

/// The context of the value that this thread is encoding or decoding.
pub(super) struct SerdeContext {
    /// The resolver is kept from one value to the next, which usually saves two atomic operations.
    resolver: Option<Weak<dyn RefResolver>>,
    /// The codec is `None` while no value is being encoded or decoded.
    codec: Option<Codec>,
    reply_channels: ReplyChannels,
}

/// The view of the [`SerdeContext`] that the serde impls of `ActorRef` and `ReplyTo` get.
pub(super) struct ActiveContext<'a> {
    pub(super) resolver: Arc<dyn RefResolver>,
    pub(super) codec: Codec,
    pub(super) reply_channels: &'a mut ReplyChannels,
}

const EMPTY: SerdeContext =
    SerdeContext { resolver: None, codec: None, reply_channels: Vec::new() };

thread_local!(static CURRENT: RefCell<SerdeContext> = const { RefCell::new(EMPTY) });

/// Runs `work` in a new context. `work` must not unwind. Decoding reads from `reply_channels`, and
/// encoding adds to it.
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

/// Sets up the context, and returns the outer context that it interrupts, if any. Contexts nest
/// when a value's serde code sends a message.
#[inline]
fn begin(
    resolver: &Arc<dyn RefResolver>,
    codec: Codec,
    reply_channels: &mut ReplyChannels,
) -> Option<Box<SerdeContext>> {
    CURRENT.with_borrow_mut(|context| {
        let outer = if context.codec.is_some() {
            Some(Box::new(mem::replace(context, EMPTY)))
        } else {
            None
        };
        let is_same = |known: &Weak<_>| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(resolver));
        if !context.resolver.as_ref().is_some_and(is_same) {
            context.resolver = Some(Arc::downgrade(resolver));
        }
        context.codec = Some(codec);
        if !reply_channels.is_empty() {
            mem::swap(&mut context.reply_channels, reply_channels);
        }
        outer
    })
}

/// Moves the reply channels back to the caller, and restores the outer context.
#[inline]
fn end(outer: Option<Box<SerdeContext>>, reply_channels: &mut ReplyChannels) {
    CURRENT.with_borrow_mut(|context| {
        debug_assert!(context.codec.is_some(), "`end` follows `begin`");
        context.codec = None;
        if !context.reply_channels.is_empty() {
            mem::swap(&mut context.reply_channels, reply_channels);
        }
        if let Some(outer) = outer {
            *context = *outer;
        }
    });
}

/// Calls `work` with the current context. Fails if no message is being encoded or decoded.
pub(super) fn with<R>(work: impl FnOnce(ActiveContext<'_>) -> R) -> Result<R, &'static str> {
    let outside = "an ActorRef or ReplyTo can only be serialized in a message between nodes";
    CURRENT.with_borrow_mut(|SerdeContext { resolver, codec, reply_channels }| {
        let resolver = resolver.as_ref().and_then(Weak::upgrade).ok_or(outside)?;
        let codec = codec.ok_or(outside)?;
        Ok(work(ActiveContext { resolver, codec, reply_channels }))
    })
}
