//! Letting messages gather for an actor that keeps up with a sender on another thread.
//!
//! Such an actor would go idle after every message or two, and waking it costs the sender more than
//! the send. A thread on which that happens many times in quick succession is *flooded*. There the
//! actor *lingers*: it yields once before it goes idle. Meanwhile a tell on the mailbox's fast path
//! does not wake it. An ask, a signal or a full buffer still does.
//!
//! Tokio resumes a task that has yielded only after the other tasks of its worker, and no other
//! worker can take it before that. So a slow turn of another actor delays the actors that linger on
//! its thread. That happens once, because the slow turn also ends the lingering.

use std::cell::Cell;
use std::hint::spin_loop;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

/// The actors of a thread linger for at least this long. A thread with nothing else to do spins.
const GATHERING_TIME: Duration = Duration::from_micros(5);
/// A flood has ended if no actor of the thread has caught up with a sender for this long.
const MAX_GAP: Duration = Duration::from_micros(20);
/// A thread is flooded while its score is at least this. An actor that has lingered and still has no
/// message lowers the score by the same amount.
const FLOOD_SCORE: u32 = 16;
const MAX_SCORE: u32 = 3 * FLOOD_SCORE;

/// Decides whether one thread is flooded. The score rises by one each time that an actor of the
/// thread catches up with a sender, and falls to 0 after a gap of more than `MAX_GAP`.
#[derive(Clone, Copy)]
struct FloodDetector {
    caught_up_at: Option<Instant>,
    score: u32,
}

impl FloodDetector {
    const NEW: Self = Self { caught_up_at: None, score: 0 };

    fn after_catching_up(self, now: Instant) -> Self {
        let continues = self.caught_up_at.is_some_and(|earlier| now <= earlier + MAX_GAP);
        let score = if continues { MAX_SCORE.min(self.score + 1) } else { 0 };
        Self { caught_up_at: Some(now), score }
    }

    fn after_empty_linger(self) -> Self {
        Self { score: self.score.saturating_sub(FLOOD_SCORE), ..self }
    }

    fn is_flooded(self) -> bool {
        self.score >= FLOOD_SCORE
    }
}

thread_local! {
    static DETECTOR: Cell<FloodDetector> = const { Cell::new(FloodDetector::NEW) };
    /// When the first of the actors that now linger on this thread began to do so.
    static LINGERING_SINCE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Records that an actor has caught up with a sender, and returns whether the actor should linger.
pub(crate) fn should_linger() -> bool {
    let detector = DETECTOR.get().after_catching_up(Instant::now());
    DETECTOR.set(detector);
    detector.is_flooded()
}

/// Has tokio wake the current task when its worker has run its other tasks. The task must then
/// return `Pending`.
pub(crate) fn begin(waker: &Waker) {
    LINGERING_SINCE.set(LINGERING_SINCE.get().or(DETECTOR.get().caught_up_at));
    let polled = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(waker));
    debug_assert!(polled.is_pending(), "the first poll of `yield_now` schedules a wake-up");
}

/// Waits for the rest of the gathering time, and records whether the actor now `has_messages`.
pub(crate) fn end(has_messages: impl FnOnce() -> bool) {
    if let Some(since) = LINGERING_SINCE.take() {
        while since.elapsed() < GATHERING_TIME {
            spin_loop();
        }
    }
    if !has_messages() {
        DETECTOR.set(DETECTOR.get().after_empty_linger());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn catch_up(mut detector: FloodDetector, times: u32, gap: Duration) -> FloodDetector {
        for _ in 0..times {
            let now = detector.caught_up_at.unwrap_or_else(Instant::now) + gap;
            detector = detector.after_catching_up(now);
        }
        detector
    }

    #[test]
    fn slow_turns_never_begin_a_flood_and_one_slow_turn_ends_it() {
        let slow = catch_up(FloodDetector::NEW, 1000, 2 * MAX_GAP);
        assert!(!slow.is_flooded());
        assert!(!catch_up(slow, FLOOD_SCORE - 1, MAX_GAP).is_flooded());
        let flooded = catch_up(slow, 1000, MAX_GAP);
        assert!(flooded.is_flooded());
        assert!(!catch_up(flooded, 1, 2 * MAX_GAP).is_flooded());
    }

    #[test]
    fn lingering_three_times_without_a_message_ends_a_flood() {
        let flooded = catch_up(FloodDetector::NEW, 1000, MAX_GAP);
        let twice = flooded.after_empty_linger().after_empty_linger();
        assert!(twice.is_flooded());
        assert!(!twice.after_empty_linger().is_flooded());
    }
}
