//! What an actor must hear of, however full its mailbox is.

use std::task::Waker;

use crate::sync::Lock;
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
    Errand = 8,
}

#[derive(Default)]
pub(crate) struct Signals {
    bits: AtomicU8,
    /// The waker of the actor's task, from its first poll to its end.
    waker: Lock<Option<Waker>>,
}

impl Signals {
    /// Sets `signal` without a wake-up, and says whether it was clear.
    pub(crate) fn set(&self, signal: Signal) -> bool {
        self.bits.fetch_or(signal as u8, Ordering::AcqRel) & signal as u8 == 0
    }

    pub(crate) fn wake(&self) {
        let waker = self.waker.lock().clone();
        waker.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn clear(&self, signal: Signal) {
        self.bits.fetch_and(!(signal as u8), Ordering::AcqRel);
    }

    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.bits.load(Ordering::Acquire) != 0
    }

    #[inline]
    pub(crate) fn has(&self, signal: Signal) -> bool {
        self.bits.load(Ordering::Acquire) & signal as u8 != 0
    }

    /// Must come before the first look at the bits: a signal that found no waker is then seen.
    pub(crate) fn attach(&self, waker: Option<Waker>) {
        let _previous = std::mem::replace(&mut *self.waker.lock(), waker);
    }
}
