//! One actor that peers can reach.
//!
//! The network thread only queues bytes here. A pump on the actor's own executor decodes them,
//! and exists only while there is something to pump.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Weak};

use airside_core::StopReason;
use airside_core::internal::{Directory, End, Lock, Runner, WireRef};

use super::batch::{Batch, Target};
use super::session::Session;
use crate::frame::ended;

pub(super) struct Export {
    pub(super) wire: WireRef,
    pub(super) target: Arc<Target>,
    runner: Runner,
    state: Lock<State>,
}

/// A stop waits in line, so that the messages before it are handled.
pub(super) enum Item {
    Messages(Batch),
    Stop,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    is_pumping: bool,
    watchers: Vec<Weak<Session>>,
}

impl Export {
    pub(super) fn new(wire: WireRef, target: Target, runner: Runner) -> Self {
        Self { wire, target: Arc::new(target), runner, state: Lock::default() }
    }

    pub(super) fn push(self: &Arc<Self>, item: Item, directory: &Arc<dyn Directory>) {
        let mut state = self.state.lock();
        state.items.push_back(item);
        if !mem::replace(&mut state.is_pumping, true) {
            drop(state);
            self.runner.spawn(self.clone().pump(directory.clone()));
        }
    }

    async fn pump(self: Arc<Self>, directory: Arc<dyn Directory>) {
        loop {
            let item = self.state.lock().items.pop_front();
            match item {
                Some(Item::Messages(batch)) => batch.deliver(&directory).await,
                Some(Item::Stop) => self.target.endpoint.control().end(End::Stop),
                None => {}
            }
            if self.rest() {
                return;
            }
            tokio::task::yield_now().await;
        }
    }

    /// Notes that the pump ends, unless there is more for it.
    fn rest(&self) -> bool {
        let mut state = self.state.lock();
        state.is_pumping = !state.items.is_empty();
        if !state.is_pumping {
            state.items.shrink_to(4);
        }
        !state.is_pumping
    }

    pub(super) fn set_watched(&self, by: &Arc<Session>, is_watched: bool) {
        let watchers = &mut self.state.lock().watchers;
        watchers.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(by));
        watchers.extend(is_watched.then(|| Arc::downgrade(by)));
    }

    /// Refuses what still waits, for the executor may have ended too, and tells the watchers.
    pub(super) fn finish(&self, reason: &StopReason) {
        let mut state = self.state.lock();
        let (items, watchers) = (mem::take(&mut state.items), mem::take(&mut state.watchers));
        drop((state, items));
        for session in watchers.iter().filter_map(Weak::upgrade) {
            session.link.say_last(session.epoch, &ended(self.wire.export, reason));
        }
    }
}
