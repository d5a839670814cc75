//! A pool's routees on one member.

use std::collections::BTreeMap;

use airside_core::{ActorRef, RemoteMessage};

use super::allotment::Share;
use super::host::Want;

pub(super) struct Place<M: RemoteMessage> {
    pub(super) host: ActorRef<Want<M>>,
    /// 0 while the member is leaving.
    pub(super) room: usize,
    pub(super) answers: bool,
    /// A routee has failed here a moment ago, so no other is started yet.
    pub(super) is_resting: bool,
    /// Since a routee last started here.
    pub(super) failures: u32,
    /// By numbers that the pool never uses twice.
    pub(super) slots: BTreeMap<u64, Slot<M>>,
    /// The host has not been told of `slots` as they are. A new place starts so, because the host
    /// may still run routees from before a partition.
    pub(super) has_news: bool,
    /// The number of the request that the host has yet to answer.
    pub(super) asking: Option<u64>,
}

pub(super) enum Slot<M> {
    Starting,
    Live(ActorRef<M>),
    /// It is picked no more, and handles what it has.
    Draining(ActorRef<M>),
}

impl<M: RemoteMessage> Place<M> {
    pub(super) fn new(host: ActorRef<Want<M>>) -> Self {
        let (room, answers, is_resting, failures, slots, asking) = Default::default();
        Self { host, room, answers, is_resting, failures, slots, has_news: true, asking }
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (u64, &ActorRef<M>)> {
        self.slots.iter().filter_map(|(number, slot)| match slot {
            Slot::Live(actor) => Some((*number, actor)),
            _ => None,
        })
    }

    /// The live routees, and those that drain.
    pub(super) fn running(&self) -> impl Iterator<Item = &ActorRef<M>> {
        self.slots.values().filter_map(|slot| match slot {
            Slot::Live(actor) | Slot::Draining(actor) => Some(actor),
            Slot::Starting => None,
        })
    }

    pub(super) fn starting(&self) -> usize {
        self.slots.values().filter(|slot| matches!(slot, Slot::Starting)).count()
    }

    pub(super) fn share(&self) -> Share {
        let has = self.live().count() + self.starting();
        let room = if self.is_resting { self.room.min(has) } else { self.room };
        Share { has, room: self.answers.then_some(room) }
    }

    /// Gives up as many as `count` slots that have not started, and returns how many that was.
    pub(super) fn cancel(&mut self, count: usize) -> usize {
        let starting = self.slots.iter().rev().filter(|(_, slot)| matches!(slot, Slot::Starting));
        let numbers: Vec<_> = starting.take(count).map(|(number, _)| *number).collect();
        self.slots.retain(|number, _| numbers.binary_search_by(|it| number.cmp(it)).is_err());
        self.has_news |= !numbers.is_empty();
        numbers.len()
    }

    /// Takes the newest `count` live routees out of use, and returns them to be stopped.
    pub(super) fn retire(&mut self, count: usize) -> Vec<ActorRef<M>> {
        let mut retired = Vec::new();
        for slot in self.slots.values_mut().rev() {
            if let (Slot::Live(actor), true) = (&*slot, retired.len() < count) {
                retired.push(actor.clone());
                *slot = Slot::Draining(actor.clone());
            }
        }
        retired
    }
}
