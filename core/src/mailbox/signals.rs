//! What an actor must hear of, however full its mailbox is.

use std::sync::OnceLock;
use std::task::Waker;

use crate::sync::atomic::{AtomicU8, Ordering};

#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Signal {
    /// Finish the mailbox and stop. Set by anyone, never cleared.
    Stop = 1,
    /// Cancel the handler and stop. Set by anyone, never cleared.
    Kill = 2,
    /// Drop everything now. Set by anyone, never cleared.
    Abort = 4,
    /// A timer, pipe, watch or child may have news. Cleared by the actor before it looks.
    SelfEvent = 8,
}

/// Set once the waker is in its place. Both sides change the bits, so one sees what the other did.
const ATTACHED: u8 = 128;

#[derive(Default)]
pub(crate) struct Signals {
    bits: AtomicU8,
    /// The waker of the actor's task, from its first poll on.
    waker: OnceLock<Waker>,
}

impl Signals {
    /// Sets `signal` without a wake-up.
    pub(crate) fn set(&self, signal: Signal) {
        self.bits.fetch_or(signal as u8, Ordering::AcqRel);
    }

    /// An actor that has not been polled yet needs no wake-up.
    #[inline]
    pub(crate) fn wake(&self) {
        if self.bits.load(Ordering::Acquire) & ATTACHED != 0 {
            self.waker.get().into_iter().for_each(Waker::wake_by_ref);
        }
    }

    pub(crate) fn clear(&self, signal: Signal) {
        self.bits.fetch_and(!(signal as u8), Ordering::AcqRel);
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.bits.load(Ordering::Acquire) & !ATTACHED != 0
    }

    #[inline]
    pub(crate) fn has(&self, signal: Signal) -> bool {
        self.bits.load(Ordering::Acquire) & signal as u8 != 0
    }

    /// Must come before the first look at the bits: a signal that found no waker is then seen.
    pub(crate) fn attach(&self, waker: &Waker) {
        self.waker.get_or_init(|| waker.clone());
        self.bits.fetch_or(ATTACHED, Ordering::AcqRel);
    }
}
