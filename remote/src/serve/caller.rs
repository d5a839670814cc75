//! Askers on other nodes.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use airside_core::ErrorKind;
use airside_core::internal::{Asker, Fault, Lock, Parcel, deadline_after, without_slack};
use rustc_hash::FxHashMap;
use tokio::time::Instant;

use super::session::{Followed, Session};
use crate::frame::{Ask, failed};

/// The peer's asks on one connection that have not been answered.
pub(super) struct Callers {
    session: Arc<Session>,
    open: Lock<FxHashMap<u64, Weak<Caller>>>,
}

struct Caller {
    callers: Arc<Callers>,
    ask: u64,
    deadline: Instant,
    /// The actor that was asked. Its load goes out ahead of the reply, so that the asker's next
    /// pick knows that this request is done.
    followed: Option<Arc<Followed>>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    is_closed: bool,
    fault: Option<Fault>,
    on_close: Vec<Box<dyn FnOnce() + Send>>,
}

impl Callers {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self { session, open: Lock::default() }
    }

    /// The askers of `asks`, and the token of the one whose request no handler has seen.
    pub(super) fn admit(
        self: &Arc<Self>,
        asks: &[Ask],
        followed: Option<&Arc<Followed>>,
    ) -> (Vec<Arc<dyn Asker>>, usize) {
        let (mut askers, mut token) = (Vec::<Arc<dyn Asker>>::with_capacity(asks.len()), 0);
        for ask in asks {
            let caller = Arc::new(Caller {
                callers: self.clone(),
                ask: ask.id,
                deadline: deadline_after(Duration::from_millis(ask.millis_left)),
                followed: followed.cloned(),
                state: Lock::default(),
            });
            self.open.lock().insert(ask.id, Arc::downgrade(&caller));
            token = if ask.first_hand { caller.token() } else { token };
            askers.push(caller);
        }
        (askers, token)
    }

    pub(super) fn cancel(&self, ask: u64) {
        self.forget(ask).and_then(|caller| caller.upgrade()).map(|caller| caller.close());
    }

    pub(super) fn cancel_all(&self) {
        let open = mem::take(&mut *self.open.lock());
        for caller in open.values().filter_map(Weak::upgrade) {
            caller.close();
        }
    }

    fn forget(&self, ask: u64) -> Option<Weak<Caller>> {
        let mut open = self.open.lock();
        if let Some(capacity) = without_slack(open.len(), open.capacity()) {
            open.shrink_to(capacity);
        }
        open.remove(&ask)
    }
}

impl Caller {
    /// Says whether it was still open.
    fn close(&self) -> bool {
        let mut state = self.state.lock();
        let was_open = !mem::replace(&mut state.is_closed, true);
        let hooks = mem::take(&mut state.on_close);
        drop(state);
        hooks.into_iter().for_each(|hook| hook());
        was_open
    }

    /// Gives the ask its one outcome.
    fn conclude(&self, outcome: Result<Parcel, Fault>) {
        let session = &self.callers.session;
        self.callers.forget(self.ask);
        self.followed.iter().for_each(|followed| session.report(followed));
        let sent = outcome.and_then(|reply| {
            let sent = session.link.reply(session.epoch, self.ask, &reply);
            sent.map_err(|fault| fault.or_delivered(true)).inspect_err(|it| reply.fail(0, it))
        });
        if let Err(fault) = sent {
            session.link.say_last(session.epoch, &failed(self.ask, &fault));
        }
    }
}

impl Asker for Caller {
    fn answer(&self, reply: Parcel) {
        if self.close() {
            self.conclude(Ok(reply));
        }
    }

    fn record(&self, fault: Fault) {
        let mut state = self.state.lock();
        state.fault = Some(fault.merge(state.fault.take()));
    }

    fn is_closed(&self) -> bool {
        self.state.lock().is_closed || Instant::now() >= self.deadline
    }

    fn deadline(&self) -> Instant {
        self.deadline
    }

    fn token(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn on_close(&self, hook: Box<dyn FnOnce() + Send>) {
        let mut state = self.state.lock();
        if !state.is_closed {
            return state.on_close.push(hook);
        }
        drop(state);
        hook();
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        if self.close() {
            let fault = self.state.lock().fault.take();
            self.conclude(Err(fault.unwrap_or(Fault::after_delivery(ErrorKind::ReplyDropped))));
        }
    }
}
