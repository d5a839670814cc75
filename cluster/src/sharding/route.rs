//! The sender's side of one shard: its gate on the owner, or a buffer while there is none.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use airside_core::ErrorKind;
use airside_core::internal::{Fault, Lock, Parcel, Proxy, Stamp, wait_for};
use airside_remote::{cost, too_large};
use tokio::sync::Notify;
use tokio::time::Instant;

pub(super) struct Route {
    state: Lock<State>,
    /// The cost of all letters so far, and of those that exist no more.
    accepted: AtomicU64,
    freed: AtomicU64,
    /// Asks may use twice this, so that a flood of tells to one entity does not silence the others.
    capacity: u64,
    max_message: usize,
    /// Told when there is room, a gate, or an end.
    room: Notify,
    arrived: Notify,
}

#[derive(Default)]
struct State {
    /// Set only while `letters` is empty, and none is on its way from there.
    gate: Option<Arc<dyn Proxy>>,
    letters: VecDeque<Letter>,
    is_closed: bool,
}

/// A message that waits for its shard.
pub(super) struct Letter {
    pub(super) parcel: Parcel,
    pub(super) stamp: Stamp,
    pub(super) since: Instant,
    pub(super) room: Room,
}

/// A letter's part of the buffer, which is free again when this is dropped.
pub(super) struct Room(Arc<Route>, u64);

impl Drop for Room {
    fn drop(&mut self) {
        let freed = self.0.freed.fetch_add(self.1, SeqCst);
        if self.0.accepted.load(SeqCst) - freed >= self.0.capacity {
            self.0.room.notify_waiters();
        }
    }
}

/// Whether the gate is of no more use, though another may be.
pub(super) fn is_gone(fault: &Fault) -> bool {
    matches!(fault.kind, ErrorKind::Stopped | ErrorKind::Unreachable)
}

pub(super) fn left() -> Fault {
    Fault::before_delivery(ErrorKind::Unreachable).because("this node has left the cluster")
}

impl Route {
    pub(super) fn new(capacity: usize, max_message: usize) -> Self {
        let (state, accepted, freed, room, arrived) = Default::default();
        Self { state, accepted, freed, capacity: capacity as u64, max_message, room, arrived }
    }

    #[inline]
    pub(super) fn offer(self: &Arc<Self>, parcel: &Parcel, stamp: &Stamp) -> Result<(), Fault> {
        self.attempt(parcel, stamp).map_err(|(fault, _)| fault)
    }

    /// A refusal comes with the gate, if it is the gate's.
    #[inline]
    fn attempt(
        self: &Arc<Self>,
        parcel: &Parcel,
        stamp: &Stamp,
    ) -> Result<(), (Fault, Option<Arc<dyn Proxy>>)> {
        let mut state = self.state.lock();
        match state.gate.as_ref().map(|gate| gate.offer(parcel, stamp)) {
            Some(Err(fault)) if is_gone(&fault) => state.gate = None,
            Some(offered) => return offered.map_err(|fault| (fault, state.gate.clone())),
            None => {}
        }
        if state.is_closed {
            return Err((left(), None));
        } else if parcel.body.len() > self.max_message {
            return Err((too_large(parcel.body.len(), self.max_message), None));
        } else if self.held() >= self.capacity << parcel.askers.len().min(1) {
            return Err((Fault::before_delivery(ErrorKind::Full), None));
        }
        let cost = (cost(parcel.body.len(), parcel.askers.len()) + size_of::<Letter>()) as u64;
        self.accepted.fetch_add(cost, SeqCst);
        let (parcel, stamp, room) = (parcel.clone(), stamp.clone(), Room(self.clone(), cost));
        state.letters.push_back(Letter { parcel, stamp, since: Instant::now(), room });
        let is_first = state.letters.len() == 1;
        drop(state);
        if is_first {
            self.arrived.notify_waiters();
        }
        Ok(())
    }

    pub(super) async fn offer_when_room(
        self: &Arc<Self>,
        parcel: &Parcel,
        stamp: &Stamp,
    ) -> Result<(), Fault> {
        loop {
            let attempt = || match self.attempt(parcel, stamp) {
                Err((fault, gate)) if fault.kind == ErrorKind::Full => gate.map(Err),
                offered => Some(Ok(offered.map_err(|(fault, _)| fault))),
            };
            match wait_for(&self.room, attempt).await {
                Ok(offered) => return offered,
                Err(gate) => match gate.offer_when_room(parcel, stamp).await {
                    Err(fault) if is_gone(&fault) => {}
                    offered => return offered,
                },
            }
        }
    }

    /// Waits for letters, and takes them all. While there are none, senders use `gate` directly.
    pub(super) async fn collect(&self, gate: Option<&Arc<dyn Proxy>>) -> VecDeque<Letter> {
        wait_for(&self.arrived, || {
            let mut state = self.state.lock();
            let letters = std::mem::take(&mut state.letters);
            if letters.is_empty() && gate.is_some() {
                state.gate = gate.cloned();
                self.room.notify_waiters();
            }
            (!letters.is_empty()).then_some(letters)
        })
        .await
    }

    /// Has senders buffer again, behind the `unsent` letters.
    pub(super) fn withdraw(&self, mut unsent: VecDeque<Letter>) {
        let mut state = self.state.lock();
        unsent.append(&mut state.letters);
        (state.gate, state.letters) = (None, unsent);
    }

    /// Takes the letters that are `due`.
    pub(super) fn take_if(&self, due: impl Fn(&Letter) -> bool) -> VecDeque<Letter> {
        let (letters, mut taken) = (&mut self.state.lock().letters, VecDeque::new());
        if letters.iter().any(&due) {
            (taken, *letters) = letters.drain(..).partition(due);
        }
        taken
    }

    /// Whether no letter exists, here or in a mailbox of this node.
    pub(super) fn is_empty(&self) -> bool {
        self.held() == 0
    }

    fn held(&self) -> u64 {
        let freed = self.freed.load(SeqCst);
        self.accepted.load(SeqCst) - freed
    }

    /// A test of whether as many letters have gone as there have been until now.
    pub(super) fn has_caught_up(self: &Arc<Self>) -> impl Fn() -> bool + use<> {
        let (route, mark) = (self.clone(), self.accepted.load(SeqCst));
        move || route.freed.load(SeqCst) >= mark
    }

    /// Refuses all further messages.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        (state.gate, state.is_closed) = (None, true);
        self.room.notify_waiters();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }
}
