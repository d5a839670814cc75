//! Signals, which reach an actor however full its mailbox is.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::task::{Poll, Waker};

use crate::sync::atomic::{AtomicU8, Ordering};

/// One bit in [`Signals`]. Any thread may set a signal.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Signal {
    /// The actor must finish its mailbox and stop. This signal is never cleared.
    Stop = 1,
    /// The actor must cancel its handler and stop. This signal is never cleared.
    Kill = 2,
    /// The actor must drop everything at once. This signal is never cleared.
    Abort = 4,
    /// A timer, a pipe, a watch, a child or the stash may have something for the actor. The actor
    /// clears this signal before it looks at them.
    SelfEvent = 8,
    /// The actor must not wait for its work in progress, even if it was also told to stop
    /// gracefully. This signal is never cleared.
    NoGrace = 16,
    /// The actor must leave its queue itself, because whoever stopped it could not wait for the
    /// queue's lock. This signal is never cleared.
    Leave = 32,
}

/// The bit that says that the waker has been stored.
///
/// It is in the same atomic as the signals, and both the actor and the sender of a signal write to
/// that atomic. So either the actor sees the signal, or the sender sees this bit.
const ATTACHED: u8 = 128;

/// The signals of one actor, and the waker of its task.
#[derive(Default)]
pub(crate) struct Signals {
    bits: AtomicU8,
    /// The waker of the actor's task. The task stores it in its first poll.
    waker: OnceLock<Waker>,
}

impl Signals {
    /// Sets `signal`, but does not wake the actor.
    pub(crate) fn set(&self, signal: Signal) {
        self.bits.fetch_or(signal as u8, Ordering::AcqRel);
    }

    /// Wakes the actor's task. A task that has not been polled yet needs no wake-up.
    #[inline]
    pub(crate) fn wake(&self) {
        if self.bits.load(Ordering::Acquire) & ATTACHED != 0
            && let Some(waker) = self.waker.get()
        {
            waker.wake_by_ref();
        }
    }

    pub(crate) fn clear(&self, signal: Signal) {
        debug_assert!(matches!(signal, Signal::SelfEvent), "a signal to stop is never cleared");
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

    /// Stores the waker of the calling task. The task must await this before it first reads the
    /// signals, so that it sees every signal whose sender found no waker.
    pub(crate) fn attach_current_task(&self) -> impl Future<Output = ()> + Send {
        poll_fn(move |cx| {
            self.waker.get_or_init(|| cx.waker().clone());
            self.bits.fetch_or(ATTACHED, Ordering::AcqRel);
            Poll::Ready(())
        })
    }
}
