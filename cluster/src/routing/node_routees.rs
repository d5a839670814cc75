//! A pool's routees on one member.

use std::collections::BTreeMap;

use airside_core::{ActorRef, RemoteMessage};

use super::allocation::NodeAllocation;
use super::deployer::DeployRoutees;

pub(super) struct NodeRoutees<M: RemoteMessage> {
    pub(super) deployer: ActorRef<DeployRoutees<M>>,
    /// 0 while the member is leaving.
    pub(super) capacity: usize,
    pub(super) answers: bool,
    /// A routee has failed here a moment ago, so no other is started yet.
    pub(super) is_backing_off: bool,
    /// Since a routee last started here.
    pub(super) failures: u32,
    /// By numbers that the pool never uses twice.
    pub(super) slots: BTreeMap<u64, PoolSlot<M>>,
    /// The host has not been told of `slots` as they are. A new place starts so, because the host
    /// may still run routees from before a partition.
    pub(super) needs_deploy: bool,
    /// The number of the request that the host has yet to answer.
    pub(super) pending_request: Option<u64>,
}

pub(super) enum PoolSlot<M> {
    Starting,
    Live(ActorRef<M>),
    /// It is picked no more, and handles what it has.
    Draining(ActorRef<M>),
}

impl<M: RemoteMessage> NodeRoutees<M> {
    pub(super) fn new(deployer: ActorRef<DeployRoutees<M>>) -> Self {
        let (capacity, answers, is_backing_off, failures, slots, pending_request) =
            Default::default();
        Self {
            deployer,
            capacity,
            answers,
            is_backing_off,
            failures,
            slots,
            needs_deploy: true,
            pending_request,
        }
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (u64, &ActorRef<M>)> {
        self.slots.iter().filter_map(|(number, slot)| match slot {
            PoolSlot::Live(actor) => Some((*number, actor)),
            _ => None,
        })
    }

    /// The live routees, and those that drain.
    pub(super) fn running(&self) -> impl Iterator<Item = &ActorRef<M>> {
        self.slots.values().filter_map(|slot| match slot {
            PoolSlot::Live(actor) | PoolSlot::Draining(actor) => Some(actor),
            PoolSlot::Starting => None,
        })
    }

    pub(super) fn starting(&self) -> usize {
        self.slots.values().filter(|slot| matches!(slot, PoolSlot::Starting)).count()
    }

    pub(super) fn allocation(&self) -> NodeAllocation {
        let has = self.live().count() + self.starting();
        let room = if self.is_backing_off { self.capacity.min(has) } else { self.capacity };
        NodeAllocation { has, capacity: self.answers.then_some(room) }
    }

    /// Gives up as many as `count` slots that have not started, and returns how many that was.
    pub(super) fn cancel(&mut self, count: usize) -> usize {
        let starting =
            self.slots.iter().rev().filter(|(_, slot)| matches!(slot, PoolSlot::Starting));
        let numbers: Vec<_> = starting.take(count).map(|(number, _)| *number).collect();
        self.slots.retain(|number, _| numbers.binary_search_by(|it| number.cmp(it)).is_err());
        self.needs_deploy |= !numbers.is_empty();
        numbers.len()
    }

    /// Takes the newest `count` live routees out of use, and returns them to be stopped.
    pub(super) fn retire(&mut self, count: usize) -> Vec<ActorRef<M>> {
        let mut retired = Vec::new();
        for slot in self.slots.values_mut().rev() {
            if let (PoolSlot::Live(actor), true) = (&*slot, retired.len() < count) {
                retired.push(actor.clone());
                *slot = PoolSlot::Draining(actor.clone());
            }
        }
        retired
    }
}
