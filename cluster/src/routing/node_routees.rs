//! A pool's routees on one member.

use std::collections::BTreeMap;

use airside_core::{ActorRef, RemoteMessage};

use super::allocation::NodeAllocation;
use super::deployer::DeployRoutees;

/// The routees that a pool has on one member, and the state of their deployment.
pub(super) struct NodeRoutees<M: RemoteMessage> {
    pub(super) deployer: ActorRef<DeployRoutees<M>>,
    /// The most routees that the member may have. It is 0 while the member is leaving.
    pub(super) capacity: usize,
    pub(super) is_answering: bool,
    /// Whether a routee has just failed on this member, so that no other is started there yet.
    pub(super) is_backing_off: bool,
    /// The number of failures since a routee last started on this member.
    pub(super) failures: u32,
    /// The slots by their numbers. The pool never uses a number twice.
    pub(super) slots: BTreeMap<u64, PoolSlot<M>>,
    /// Whether the deployer must be sent the current `slots`. This starts as true, because the
    /// deployer may still run routees from before a partition.
    pub(super) needs_deploy: bool,
    /// The number of the request that the deployer has yet to answer.
    pub(super) pending_request: Option<u64>,
}

/// The state of one routee of a pool.
pub(super) enum PoolSlot<M> {
    Starting,
    Live(ActorRef<M>),
    /// The routee gets no new messages, and handles the messages in its mailbox before it stops.
    Draining(ActorRef<M>),
}

impl<M: RemoteMessage> NodeRoutees<M> {
    pub(super) fn new(deployer: ActorRef<DeployRoutees<M>>) -> Self {
        Self {
            deployer,
            capacity: 0,
            is_answering: false,
            is_backing_off: false,
            failures: 0,
            slots: BTreeMap::new(),
            needs_deploy: true,
            pending_request: None,
        }
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (u64, &ActorRef<M>)> {
        self.slots.iter().filter_map(|(number, slot)| match slot {
            PoolSlot::Live(actor) => Some((*number, actor)),
            _ => None,
        })
    }

    /// Returns the routees that are live or draining.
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
        let current = self.live().count() + self.starting();
        let capacity = if self.is_backing_off { self.capacity.min(current) } else { self.capacity };
        NodeAllocation { current, capacity: self.is_answering.then_some(capacity) }
    }

    /// Returns whether the pool should send the deployer a request now.
    pub(super) fn is_deploy_due(&self) -> bool {
        self.needs_deploy
            && self.is_answering
            && !self.is_backing_off
            && self.pending_request.is_none()
    }

    /// Removes up to `count` slots that are still starting, newest first. Returns how many it
    /// removed.
    pub(super) fn cancel(&mut self, count: usize) -> usize {
        let starting =
            self.slots.iter().rev().filter(|(_, slot)| matches!(slot, PoolSlot::Starting));
        let numbers: Vec<_> = starting.take(count).map(|(number, _)| *number).collect();
        for number in &numbers {
            self.slots.remove(number);
        }
        self.needs_deploy |= !numbers.is_empty();
        numbers.len()
    }

    /// Marks the newest `count` live routees as draining, and returns them to be stopped.
    pub(super) fn start_draining(&mut self, count: usize) -> Vec<ActorRef<M>> {
        let mut draining = Vec::new();
        for slot in self.slots.values_mut().rev() {
            if let PoolSlot::Live(actor) = slot
                && draining.len() < count
            {
                draining.push(actor.clone());
                *slot = PoolSlot::Draining(actor.clone());
            }
        }
        draining
    }
}
