//! Holds requests back from a target that is busy with the requests of clients that have gone.
//!
//! A message cannot be taken back out of a mailbox. If clients give up faster than an actor works,
//! its mailbox fills with *abandoned* requests, and new requests wait behind them long after the
//! overload has ended. A limit on all requests cannot prevent that, because it must allow a large
//! burst from patient clients. So once a target has too many abandoned requests, new requests wait
//! here, where they vanish if their client goes, and the mailbox is kept short.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

/// One request is sent this often even to a target that takes none. If the target is a pool with
/// one stuck routee, the answer shows that the abandoned requests do not delay new ones.
pub(super) const TRIAL_PERIOD: Duration = Duration::from_secs(1);

/// The requests for one target that it has not taken yet. Requests are numbered as they arrive.
pub(super) struct Backlog {
    max_abandoned: usize,
    /// The requests that were sent, and that no later request has overtaken.
    sent: BTreeSet<u64>,
    /// The part of `sent` whose replies nobody waits for.
    abandoned: BTreeSet<u64>,
    /// The requests that are held back, each with the signal that it may be sent.
    held: BTreeMap<u64, oneshot::Sender<()>>,
    last_sent_at: Instant,
}

impl Backlog {
    pub(super) fn new(max_abandoned: usize, now: Instant) -> Self {
        Self {
            max_abandoned,
            sent: BTreeSet::new(),
            abandoned: BTreeSet::new(),
            held: BTreeMap::new(),
            last_sent_at: now,
        }
    }

    fn is_overloaded(&self) -> bool {
        self.abandoned.len() >= self.max_abandoned
    }

    /// Whether a new request must be refused.
    pub(super) fn is_full(&self) -> bool {
        self.is_overloaded() && self.held.len() >= self.max_abandoned
    }

    /// Adds a request. Returns `None` if it may be sent now, and otherwise the signal to wait for.
    pub(super) fn push(&mut self, number: u64, now: Instant) -> Option<oneshot::Receiver<()>> {
        if !self.is_overloaded() && self.held.is_empty() {
            self.sent.insert(number);
            self.last_sent_at = now;
            return None;
        }
        let (signal, receiver) = oneshot::channel();
        self.held.insert(number, signal);
        self.release_held(now);
        Some(receiver)
    }

    /// Forgets a request, because the target has taken it or because it was dropped.
    pub(super) fn remove(&mut self, number: u64, now: Instant) {
        self.sent.remove(&number);
        self.abandoned.remove(&number);
        self.held.remove(&number);
        self.release_held(now);
    }

    /// Records that nobody waits for the reply to a request any more.
    pub(super) fn handle_abandoned(&mut self, number: u64) {
        if self.sent.contains(&number) {
            self.abandoned.insert(number);
        }
    }

    /// Records that a request was answered. So the earlier requests do not hold up new ones.
    pub(super) fn handle_answered(&mut self, number: u64, now: Instant) {
        self.sent = self.sent.split_off(&(number + 1));
        self.abandoned = self.abandoned.split_off(&(number + 1));
        self.release_held(now);
    }

    /// Lets held requests be sent, in order, while the target has fewer than twice
    /// `max_abandoned` requests. One more is sent if none has been sent for `TRIAL_PERIOD`.
    pub(super) fn release_held(&mut self, now: Instant) {
        debug_assert!(self.abandoned.len() <= self.sent.len());
        while (self.sent.len() < 2 * self.max_abandoned || now >= self.last_sent_at + TRIAL_PERIOD)
            && let Some((number, signal)) = self.held.pop_first()
        {
            self.sent.insert(number);
            self.last_sent_at = now;
            let _ = signal.send(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug)]
    enum Event {
        Push(u64),
        Remove(u64),
        Abandon(u64),
        Answer(u64),
        TrialPeriodPasses,
    }
    use Event::*;

    #[test]
    fn requests_are_held_back_only_behind_abandoned_requests() {
        // Each row starts with the requests 1 to 5 in the mailbox, and a limit of 2. It ends with
        // the requests that are held back, and whether the next one is refused.
        let rows: [(&[Event], &[u64], bool); 9] = [
            (&[Push(6), Push(7)], &[], false),
            (&[Abandon(1), Push(6)], &[], false),
            (&[Abandon(1), Abandon(2), Push(6)], &[6], false),
            (&[Abandon(1), Abandon(2), Push(6), Push(7)], &[6, 7], true),
            (&[Abandon(1), Abandon(2), Push(6), Push(7), Remove(6)], &[7], false),
            (&[Abandon(1), Abandon(2), Push(6), Remove(1), Push(7), Remove(2)], &[7], false),
            (&[Abandon(1), Abandon(2), Push(6), Push(7), TrialPeriodPasses], &[7], false),
            (&[Abandon(1), Abandon(2), Push(6), Push(7), Answer(5), Push(8)], &[], false),
            (&[Remove(1), Remove(2), Abandon(1), Abandon(2), Push(6), Push(7)], &[], false),
        ];
        for (events, held, is_full) in rows {
            let now = Instant::now();
            let mut backlog = Backlog::new(2, now);
            assert!((1..=5).all(|number| backlog.push(number, now).is_none()));
            for event in events {
                match *event {
                    Push(number) => drop(backlog.push(number, now)),
                    Remove(number) => backlog.remove(number, now),
                    Abandon(number) => backlog.handle_abandoned(number),
                    Answer(number) => backlog.handle_answered(number, now),
                    TrialPeriodPasses => backlog.release_held(now + TRIAL_PERIOD),
                }
            }
            assert_eq!(backlog.held.keys().copied().collect::<Vec<_>>(), held, "{events:?}");
            assert_eq!(backlog.is_full(), is_full, "{events:?}");
        }
    }
}
