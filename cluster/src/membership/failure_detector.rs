//! Deciding the status of each peer, from this node's own pings and from gossip.
//!
//! Time is counted in ticks, so a node that was paused does not see its peers as silent when it
//! resumes.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_remote::NodeId;
use tracing::debug;

use super::member::{Member, Status};
use super::messages::NodeMetadata;

/// A peer is silent after this many pings in a row without an answer. One ping is sent per tick.
const SILENT_AFTER: u32 = 8;
/// A peer that has answered is not pinged for this many ticks. In a large cluster the pause is
/// longer, so that about `PINGS_PER_TICK` peers are pinged per tick.
const MIN_PING_PAUSE: u32 = 3;
const PINGS_PER_TICK: u32 = 5;
/// If gossip still has a peer as alive after this many pings without an answer, only the link to it
/// is cut. By then gossip has declared a crashed peer down.
const CUT_LINK_AFTER: u32 = 40;
/// A link that stays cut is reported again after this many ticks.
const CUT_LINK_REPORT_PERIOD: u32 = 240;

/// The state of every member other than this node.
pub(super) struct FailureDetector {
    peers: BTreeMap<NodeId, PeerState>,
    /// For how many ticks a peer may be unreachable before it is removed.
    remove_after: u32,
    changes: Vec<Member>,
}

/// What the failure detector knows about one peer.
struct PeerState {
    /// The member as it was last published.
    member: Member,
    metadata: Arc<NodeMetadata>,
    is_down_in_gossip: bool,
    ticks_since_heard: u32,
    unanswered_pings: u32,
    ticks_unreachable: u32,
    /// The number of unanswered pings at which the link is next reported as cut.
    report_cut_link_at: u32,
}

/// The peers that the caller must ping, remove and report after a tick.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct TickActions {
    pub(super) ping: Vec<NodeId>,
    pub(super) remove: Vec<NodeId>,
    /// The peers that are silent toward this node, although other members reach them.
    pub(super) cut_links: Vec<NodeId>,
}

impl PeerState {
    fn is_silent(&self) -> bool {
        self.unanswered_pings > SILENT_AFTER
    }

    /// Recomputes `member`, and adds it to `changes` if it has changed.
    fn update_member(&mut self, changes: &mut Vec<Member>) {
        let is_answering = !self.is_silent();
        let status = if !is_answering && self.is_down_in_gossip {
            Status::Unreachable
        } else if self.metadata.is_leaving {
            Status::Leaving
        } else {
            Status::Up
        };
        let old = &self.member;
        if old.is_answering && !is_answering {
            debug!(member = %old.id.address, "the member is silent: it does not answer pings");
        } else if !old.is_answering && is_answering {
            debug!(member = %old.id.address, "the member answers again");
        }
        let is_same_metadata =
            Arc::ptr_eq(&old.metadata, &self.metadata) || old.metadata == self.metadata;
        if old.status != status || old.is_answering != is_answering || !is_same_metadata {
            self.member = Member {
                id: old.id.clone(),
                metadata: self.metadata.clone(),
                status,
                is_answering,
            };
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

    /// Returns the peers that answer, although gossip says that they are down.
    pub(super) fn falsely_down(&self) -> Vec<NodeId> {
        let peers =
            self.peers.iter().filter(|(_, peer)| peer.is_down_in_gossip && !peer.is_silent());
        peers.map(|(id, _)| id.clone()).collect()
    }

    /// Records the metadata that `id` has sent. The first metadata makes the peer a member.
    pub(super) fn set_metadata(&mut self, id: &NodeId, metadata: NodeMetadata) {
        if !self.contains(id) {
            debug!(member = %id.address, incarnation = id.incarnation, "a node has joined");
        }
        let metadata = Arc::new(metadata);
        let peer = self.peers.entry(id.clone()).or_insert_with(|| PeerState {
            member: Member {
                id: id.clone(),
                metadata: metadata.clone(),
                // `update_member` never computes this status, so it publishes the new member.
                status: Status::Removed,
                is_answering: true,
            },
            metadata: metadata.clone(),
            is_down_in_gossip: false,
            ticks_since_heard: 0,
            unanswered_pings: 0,
            ticks_unreachable: 0,
            report_cut_link_at: CUT_LINK_AFTER,
        });
        peer.metadata = metadata;
        peer.update_member(&mut self.changes);
    }

    /// Records that the link to `id` works in both directions.
    pub(super) fn heard_from(&mut self, id: &NodeId) {
        if let Some(peer) = self.peers.get_mut(id) {
            peer.ticks_since_heard = 0;
            peer.unanswered_pings = 0;
            peer.ticks_unreachable = 0;
            peer.report_cut_link_at = CUT_LINK_AFTER;
            peer.update_member(&mut self.changes);
        }
    }

    pub(super) fn set_down_in_gossip(&mut self, id: &NodeId, is_down: bool) {
        if let Some(peer) = self.peers.get_mut(id) {
            if peer.is_down_in_gossip != is_down {
                let state = if is_down { "down" } else { "alive" };
                debug!(member = %id.address, "gossip says that the member is {state}");
            }
            peer.is_down_in_gossip = is_down;
            peer.update_member(&mut self.changes);
        }
    }

    pub(super) fn remove(&mut self, id: &NodeId) {
        if let Some(peer) = self.peers.remove(id) {
            debug!(member = %id.address, incarnation = id.incarnation, "the failure detector removes the member");
            self.changes.push(Member {
                status: Status::Removed,
                is_answering: false,
                ..peer.member
            });
        }
    }

    pub(super) fn tick(&mut self) -> TickActions {
        let mut actions = TickActions::default();
        let ping_pause = MIN_PING_PAUSE.max(self.peers.len() as u32 / PINGS_PER_TICK);
        for (id, peer) in &mut self.peers {
            peer.ticks_since_heard = peer.ticks_since_heard.saturating_add(1);
            if peer.ticks_since_heard > ping_pause || peer.is_down_in_gossip {
                peer.unanswered_pings = peer.unanswered_pings.saturating_add(1);
                actions.ping.push(id.clone());
            }
            if peer.unanswered_pings >= peer.report_cut_link_at && !peer.is_down_in_gossip {
                peer.report_cut_link_at =
                    peer.unanswered_pings.saturating_add(CUT_LINK_REPORT_PERIOD);
                actions.cut_links.push(id.clone());
            }
            let was_unreachable = peer.member.status == Status::Unreachable;
            peer.ticks_unreachable = if was_unreachable { peer.ticks_unreachable + 1 } else { 0 };
            peer.update_member(&mut self.changes);
            if peer.ticks_unreachable >= self.remove_after {
                actions.remove.push(id.clone());
            }
        }
        actions
    }

    /// Takes the members that have changed, in the order of the changes.
    pub(super) fn take_changes(&mut self) -> Vec<Member> {
        std::mem::take(&mut self.changes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each status of a peer during 100 ticks, with whether the peer answered then. It also
    /// returns whether the peer is to be removed.
    fn history(is_answering: bool, is_down: bool) -> (Vec<(Status, bool)>, bool) {
        let id = NodeId { address: "a:1".parse().unwrap(), incarnation: 1 };
        let mut failure_detector = FailureDetector::new(20);
        let mut is_removed = false;
        failure_detector.set_metadata(&id, NodeMetadata::default());
        failure_detector.set_down_in_gossip(&id, is_down);
        for _ in 0..100 {
            let actions = failure_detector.tick();
            is_removed |= !actions.remove.is_empty();
            if is_answering {
                for id in &actions.ping {
                    failure_detector.heard_from(id);
                }
            }
        }
        let changes = failure_detector.take_changes();
        (changes.iter().map(|member| (member.status, member.is_answering)).collect(), is_removed)
    }

    #[test]
    fn a_member_is_unreachable_only_if_it_is_silent_and_down_in_gossip() {
        use Status::{Unreachable, Up};
        assert_eq!(history(true, false), (vec![(Up, true)], false));
        assert_eq!(history(true, true), (vec![(Up, true)], false));
        assert_eq!(history(false, false), (vec![(Up, true), (Up, false)], false));
        assert_eq!(history(false, true), (vec![(Up, true), (Unreachable, false)], true));
    }
}
