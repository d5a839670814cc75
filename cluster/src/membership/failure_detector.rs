//! This node's own judgement of its peers.
//!
//! Time is counted in ticks, so a node that was paused does not blame the others when it wakes.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_remote::NodeId;

use super::member::{Member, Status};
use super::messages::NodeMetadata;

/// A peer is silent after this many pings in a row without an answer. One goes out each tick.
const SILENT_AFTER: u32 = 8;
/// A peer that answers is left alone for this many ticks, or for more if that would mean pinging
/// more than `PINGS_PER_TICK` peers in each.
const MIN_REST: u32 = 3;
const PINGS_PER_TICK: u32 = 5;

pub(super) struct FailureDetector {
    peers: BTreeMap<NodeId, PeerState>,
    /// In ticks.
    remove_after: u32,
    changes: Vec<Member>,
}

struct PeerState {
    /// As last published.
    member: Member,
    metadata: Arc<NodeMetadata>,
    is_down_in_gossip: bool,
    rested: u32,
    unanswered: u32,
    unreachable_for: u32,
}

/// What a tick asks for.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct TickActions {
    pub(super) ping: Vec<NodeId>,
    pub(super) remove: Vec<NodeId>,
}

impl PeerState {
    fn is_silent(&self) -> bool {
        self.unanswered > SILENT_AFTER
    }

    fn review(&mut self, changes: &mut Vec<Member>) {
        let status = match (self.is_silent() && self.is_down_in_gossip, self.metadata.is_leaving) {
            (true, _) => Status::Unreachable,
            (false, true) => Status::Leaving,
            (false, false) => Status::Up,
        };
        let (member, answers) = (&self.member, !self.is_silent());
        let same_profile =
            Arc::ptr_eq(&member.metadata, &self.metadata) || member.metadata == self.metadata;
        if (member.status, member.answers) != (status, answers) || !same_profile {
            self.member =
                Member { id: member.id.clone(), metadata: self.metadata.clone(), status, answers };
            changes.push(self.member.clone());
        }
    }
}

impl FailureDetector {
    pub(super) fn new(remove_after: u32) -> Self {
        Self { peers: BTreeMap::new(), remove_after, changes: Vec::new() }
    }

    pub(super) fn ids(&self) -> impl ExactSizeIterator<Item = &NodeId> {
        self.peers.keys()
    }

    pub(super) fn contains(&self, id: &NodeId) -> bool {
        self.peers.contains_key(id)
    }

    pub(super) fn is_silent(&self, id: &NodeId) -> bool {
        self.peers.get(id).is_some_and(PeerState::is_silent)
    }

    /// The peers that answer, though gossip takes them for down.
    pub(super) fn falsely_down(&self) -> Vec<NodeId> {
        let peers =
            self.peers.iter().filter(|(_, peer)| peer.is_down_in_gossip && !peer.is_silent());
        peers.map(|(id, _)| id.clone()).collect()
    }

    /// `id` has described itself, which makes it a member.
    pub(super) fn introduce(&mut self, id: &NodeId, metadata: NodeMetadata) {
        let metadata = Arc::new(metadata);
        let peer = self.peers.entry(id.clone()).or_insert_with(|| PeerState {
            member: Member {
                id: id.clone(),
                metadata: metadata.clone(),
                status: Status::Removed,
                answers: true,
            },
            metadata: metadata.clone(),
            is_down_in_gossip: false,
            rested: 0,
            unanswered: 0,
            unreachable_for: 0,
        });
        peer.metadata = metadata;
        peer.review(&mut self.changes);
    }

    /// The link to `id` has been shown to work both ways.
    pub(super) fn heard(&mut self, id: &NodeId) {
        if let Some(peer) = self.peers.get_mut(id) {
            (peer.rested, peer.unanswered, peer.unreachable_for) = (0, 0, 0);
            peer.review(&mut self.changes);
        }
    }

    pub(super) fn set_down_in_gossip(&mut self, id: &NodeId, is_said_down: bool) {
        if let Some(peer) = self.peers.get_mut(id) {
            peer.is_down_in_gossip = is_said_down;
            peer.review(&mut self.changes);
        }
    }

    pub(super) fn remove(&mut self, id: &NodeId) {
        let removed =
            |peer: PeerState| Member { status: Status::Removed, answers: false, ..peer.member };
        self.changes.extend(self.peers.remove(id).map(removed));
    }

    pub(super) fn tick(&mut self) -> TickActions {
        let (mut tick, rest) =
            (TickActions::default(), MIN_REST.max(self.peers.len() as u32 / PINGS_PER_TICK));
        for (id, peer) in &mut self.peers {
            peer.rested = peer.rested.saturating_add(1);
            if peer.rested > rest || peer.is_down_in_gossip {
                peer.unanswered = peer.unanswered.saturating_add(1);
                tick.ping.push(id.clone());
            }
            let was_unreachable = peer.member.status == Status::Unreachable;
            peer.unreachable_for = if was_unreachable { peer.unreachable_for + 1 } else { 0 };
            peer.review(&mut self.changes);
            if peer.unreachable_for >= self.remove_after {
                tick.remove.push(id.clone());
            }
        }
        tick
    }

    /// The members that have changed, in order.
    pub(super) fn take_changes(&mut self) -> Vec<Member> {
        std::mem::take(&mut self.changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The statuses that a peer goes through in 100 ticks, and whether it is removed.
    fn history(answers: bool, is_said_down: bool) -> (Vec<(Status, bool)>, bool) {
        let id = NodeId { address: "a:1".parse().unwrap(), incarnation: 1 };
        let (mut failure_detector, mut is_removed) = (FailureDetector::new(20), false);
        failure_detector.introduce(&id, NodeMetadata::default());
        failure_detector.set_down_in_gossip(&id, is_said_down);
        for _ in 0..100 {
            let tick = failure_detector.tick();
            is_removed |= !tick.remove.is_empty();
            tick.ping.iter().filter(|_| answers).for_each(|id| failure_detector.heard(id));
        }
        (
            failure_detector.take_changes().iter().map(|it| (it.status, it.answers)).collect(),
            is_removed,
        )
    }

    #[test]
    fn it_takes_both_gossip_and_silence_to_lose_a_member() {
        use Status::{Unreachable, Up};
        assert_eq!(history(true, false), (vec![(Up, true)], false));
        assert_eq!(history(true, true), (vec![(Up, true)], false));
        assert_eq!(history(false, false), (vec![(Up, true), (Up, false)], false));
        assert_eq!(history(false, true), (vec![(Up, true), (Unreachable, false)], true));
    }
}
