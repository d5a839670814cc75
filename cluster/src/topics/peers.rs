//! What each peer has acknowledged, and whether this node has heard enough to trust its directory.
//!
//! This is a state machine. It is given the time, and the driver carries out what it decides.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use airside_remote::NodeId;
use tokio::time::Instant;
use tracing::debug;

use super::bucket::Bucket;

/// A peer's entries stay listed for this long after it stops answering, so that a reconnection does
/// not make its users go offline and come back.
const HIDE_AFTER: Duration = Duration::from_secs(3);
/// Within this time of a node's start, or of its first contact if that is late, every running member
/// has dialled it or answered it.
const JOIN_TIME: Duration = Duration::from_secs(3);
/// A node that has reached none of its seeds for this long takes itself to be alone.
const ALONE_AFTER: Duration = Duration::from_secs(10);

/// The peers that have channels, which leaves out the nodes of release 1.
pub(super) struct Peers {
    peers: BTreeMap<NodeId, Peer>,
    /// The other members. A member may be known before its channel opens.
    members: BTreeSet<NodeId>,
    started_at: Instant,
    has_other_seeds: bool,
    /// When this node first had another member.
    first_contact: Option<Instant>,
    /// The nodes that peers have named in their `Hello`, while this node is not settled.
    expected_nodes: BTreeSet<NodeId>,
    /// Whether a `Hello` has come from a settled peer, whose list of nodes is therefore complete.
    has_settled_peer: bool,
    /// Whether members may exist that this node is about to connect to.
    is_joining: bool,
    /// Whether this node has had the entries of all its peers, or has given up waiting for them.
    is_settled: bool,
}

#[derive(Default)]
struct Peer {
    connection: Option<PeerConnection>,
    is_member: bool,
    is_silent: bool,
    /// Whether the last decision on this peer's entries was `Show`, and not `Hide`.
    is_shown: bool,
    /// When the peer stopped answering. It is set only while the peer's entries are still shown.
    unreachable_since: Option<Instant>,
}

#[derive(Default)]
struct PeerConnection {
    /// The version of this node's interests that the peer follows.
    acked_version: Option<u64>,
    /// The highest id among this node's entries that the peer has.
    acked_entry: Option<u64>,
    /// Whether the subscribers have been given the gaps of the peer's `Start` record.
    has_started: bool,
    has_snapshot: bool,
    has_acked_end: bool,
    /// The buckets whose subscribers stopped waiting for this peer, and the version of each.
    unconfirmed: BTreeMap<Bucket, u64>,
}

/// A change that the driver must make to the directory.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum DirectoryAction {
    /// Lists the peer's entries.
    Show(NodeId),
    /// Stops listing the peer's entries, but keeps them.
    Hide(NodeId),
    /// Removes the entries that the peer dropped while it was not connected.
    DropStale(NodeId),
    /// Drops the peer's entries. It sends them again if it reconnects.
    Forget(NodeId),
    /// Lets the watchers have their first snapshot, because this node has heard from its peers.
    Settle,
}

impl PeerConnection {
    fn follows(&self, version: u64) -> bool {
        self.has_started && self.acked_version >= Some(version)
    }
}

impl Peer {
    /// Returns the connection, if the peer answers on it.
    fn answering(&self) -> Option<&PeerConnection> {
        self.connection.as_ref().filter(|_| !self.is_silent)
    }

    /// Returns whether the peer answers, and has sent all its entries on the present connection.
    fn is_synced(&self) -> bool {
        self.answering().is_some_and(|connection| connection.has_snapshot)
    }
}

impl Peers {
    pub(super) fn new(has_other_seeds: bool, now: Instant) -> Self {
        Self {
            peers: BTreeMap::new(),
            members: BTreeSet::new(),
            started_at: now,
            has_other_seeds,
            first_contact: None,
            expected_nodes: BTreeSet::new(),
            has_settled_peer: false,
            is_joining: has_other_seeds,
            is_settled: false,
        }
    }

    /// Creates the table of a node that is a cluster of one, and so has nobody to wait for.
    pub(super) fn standalone(now: Instant) -> Self {
        Self { has_settled_peer: true, ..Self::new(false, now) }
    }

    pub(super) fn handle_opened(&mut self, node: &NodeId) {
        let peer = self.peers.entry(node.clone()).or_default();
        peer.connection = Some(PeerConnection::default());
        peer.is_member = self.members.contains(node);
        peer.is_silent = false;
    }

    pub(super) fn handle_closed(&mut self, node: &NodeId) {
        if let Some(peer) = self.peers.get_mut(node) {
            peer.connection = None;
        }
    }

    /// Drops a peer that has left, or that another incarnation has replaced.
    pub(super) fn remove(&mut self, node: &NodeId) {
        self.peers.remove(node);
    }

    /// Returns the earlier incarnations at the address of `node`.
    pub(super) fn predecessors(&self, node: &NodeId) -> Vec<NodeId> {
        self.peers.keys().filter(|it| it.address == node.address && *it != node).cloned().collect()
    }

    /// Takes the other members, and whether each answers. Returns the peers for which that changed.
    pub(super) fn handle_members(
        &mut self,
        members: &BTreeMap<NodeId, bool>,
        now: Instant,
    ) -> Vec<NodeId> {
        if !members.is_empty() {
            self.first_contact.get_or_insert(now);
        }
        self.members = members.keys().cloned().collect();
        let mut changed = Vec::new();
        for (node, peer) in &mut self.peers {
            peer.is_member = members.contains_key(node);
            let is_silent = members.get(node).map_or(peer.is_silent, |is_answering| !is_answering);
            if peer.is_silent != is_silent {
                peer.is_silent = is_silent;
                changed.push(node.clone());
            }
        }
        changed
    }

    pub(super) fn handle_hello(&mut self, named: Vec<NodeId>, is_settled: bool) {
        if !self.is_settled {
            self.expected_nodes.extend(named);
            self.has_settled_peer |= is_settled;
        }
    }

    pub(super) fn handle_start(&mut self, node: &NodeId) {
        if let Some(connection) = self.connection_mut(node) {
            connection.has_started = true;
        }
    }

    pub(super) fn handle_snapshot_end(&mut self, node: &NodeId) {
        if let Some(connection) = self.connection_mut(node) {
            connection.has_snapshot = true;
        }
    }

    /// Returns the buckets for which this acknowledgement is late. Their subscribers need a gap.
    pub(super) fn handle_ack(&mut self, node: &NodeId, version: u64) -> Vec<Bucket> {
        let Some(connection) = self.connection_mut(node) else { return Vec::new() };
        connection.acked_version = Some(version);
        let late = connection.unconfirmed.extract_if(.., |_, needed| *needed <= version);
        late.map(|(bucket, _)| bucket).collect()
    }

    pub(super) fn handle_entry_ack(&mut self, node: &NodeId, id: u64) {
        if let Some(connection) = self.connection_mut(node) {
            connection.acked_entry = Some(id);
        }
    }

    pub(super) fn handle_end_ack(&mut self, node: &NodeId) {
        if let Some(connection) = self.connection_mut(node) {
            connection.has_acked_end = true;
        }
    }

    fn connection_mut(&mut self, node: &NodeId) -> Option<&mut PeerConnection> {
        self.peers.get_mut(node)?.connection.as_mut()
    }

    fn answering_connections(&self) -> impl Iterator<Item = &PeerConnection> {
        self.peers.values().filter_map(Peer::answering)
    }

    pub(super) fn answering_nodes(&self) -> Vec<NodeId> {
        let answering = self.peers.iter().filter(|(_, peer)| peer.answering().is_some());
        answering.map(|(node, _)| node.clone()).collect()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.is_settled
    }

    pub(super) fn is_joining(&self) -> bool {
        self.is_joining
    }

    pub(super) fn have_acked_end(&self) -> bool {
        self.answering_connections().all(|it| it.has_acked_end)
    }

    /// Returns whether this node has joined, and every peer that answers follows `version` of the
    /// interests.
    pub(super) fn have_acked_version(&self, version: u64) -> bool {
        !self.is_joining && self.answering_connections().all(|it| it.follows(version))
    }

    /// Returns whether every peer that answers has this node's entry `id`.
    pub(super) fn have_acked_entry(&self, id: u64) -> bool {
        self.answering_connections().all(|it| it.acked_entry >= Some(id))
    }

    /// Returns whether every node that may publish answers, and follows `version` of the interests.
    pub(super) fn all_follow(&self, version: u64) -> bool {
        let follows = |peer: &Peer| peer.answering().is_some_and(|it| it.follows(version));
        !self.is_joining && self.peers.values().all(follows)
    }

    /// Records that a subscriber of `bucket` has stopped waiting for `version` to be acknowledged.
    pub(super) fn mark_unconfirmed(&mut self, bucket: Bucket, version: u64) {
        for connection in self.peers.values_mut().filter_map(|peer| peer.connection.as_mut()) {
            if connection.acked_version < Some(version) {
                connection.unconfirmed.insert(bucket, version);
            }
        }
    }

    /// Forgets all peers, which ends every wait for an acknowledgement.
    pub(super) fn stop(&mut self) {
        self.peers.clear();
        self.is_joining = false;
    }

    /// Decides what follows from the events so far, and from the time.
    pub(super) fn poll_actions(&mut self, now: Instant) -> Vec<DirectoryAction> {
        let mut actions = Vec::new();
        self.peers.retain(|node, peer| {
            // The entries of an earlier connection stay listed while a new snapshot arrives.
            if peer.is_synced() || (peer.is_shown && peer.answering().is_some()) {
                peer.unreachable_since = None;
                if !peer.is_shown {
                    peer.is_shown = true;
                    actions.push(DirectoryAction::Show(node.clone()));
                }
            } else if peer.is_shown
                && now >= *peer.unreachable_since.get_or_insert(now) + HIDE_AFTER
            {
                peer.is_shown = false;
                peer.unreachable_since = None;
                actions.push(DirectoryAction::Hide(node.clone()));
            }
            let is_gone = peer.connection.is_none() && !peer.is_member && !peer.is_shown;
            if is_gone {
                actions.push(DirectoryAction::Forget(node.clone()));
            }
            !is_gone
        });
        if !self.is_settled && self.update_startup(now) {
            actions.push(DirectoryAction::Settle);
        }
        actions
    }

    /// Updates `is_joining` and `is_settled`, and returns the latter.
    fn update_startup(&mut self, now: Instant) -> bool {
        let age = now - self.started_at;
        let is_synced = |node: &NodeId| self.peers.get(node).is_some_and(Peer::is_synced);
        let has_expected_nodes = self.expected_nodes.iter().all(is_synced);
        if age >= JOIN_TIME || (has_expected_nodes && self.peers.values().any(Peer::is_synced)) {
            self.is_joining = false;
        }
        let has_all_snapshots = self.answering_connections().all(|it| it.has_snapshot);
        let knows_cluster =
            (self.has_settled_peer && has_expected_nodes) || now >= self.settles_at();
        if has_all_snapshots && knows_cluster {
            debug!(peers = self.peers.len(), "this node has heard from its peers");
            self.is_settled = true;
            self.is_joining = false;
            self.expected_nodes.clear();
        }
        self.is_settled
    }

    /// Returns when this node stops waiting for members that it has not heard of or heard from.
    fn settles_at(&self) -> Instant {
        match self.first_contact {
            Some(first_contact) => first_contact + JOIN_TIME,
            None if self.has_other_seeds => self.started_at + ALONE_AFTER,
            None => self.started_at + JOIN_TIME,
        }
    }

    /// Returns when [`Self::poll_actions`] must next be called, if no event comes first.
    pub(super) fn next_deadline(&self, now: Instant) -> Option<Instant> {
        let hide_deadlines =
            self.peers.values().filter_map(|it| Some(it.unreachable_since? + HIDE_AFTER));
        let startup_deadlines = [self.started_at + JOIN_TIME, self.settles_at()];
        hide_deadlines
            .chain(startup_deadlines.into_iter().filter(|at| !self.is_settled && *at > now))
            .min()
    }
}
