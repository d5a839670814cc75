//! Makes the lease client's calls, and publishes its results in the `OwnershipState`.

use std::collections::BTreeMap;
use std::sync::Arc;

use airside_remote::Address;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep_until};

use super::calls::call_leader;
use super::diagnosis::why_no_leader;
use super::lease_client::{ClientEvent, HostState, LeaseClient, Now};
use crate::quorum::health::VoterHealth;
use crate::quorum::lease::NodeLease;
use crate::quorum::ownership::{OwnershipInner, OwnershipState};
use crate::quorum::peers::QuorumPeers;
use crate::quorum::voter::Voter;

/// The most shards that one renewal releases.
const MAX_RELEASED: usize = 1024;
/// A renewal releases one shard for this many bytes of a message, so that it fits into a small
/// `max-message-size`. A fence takes 9 bytes, and the offers need the rest.
const BYTES_PER_RELEASED: usize = 32;

struct Driver {
    peers: Arc<QuorumPeers>,
    ownership: Arc<OwnershipState>,
    own_voter: Option<Arc<Voter>>,
}

/// Starts the task that keeps `ownership` up to date.
pub(in crate::quorum) fn start_lease_client(
    peers: Arc<QuorumPeers>,
    ownership: Arc<OwnershipState>,
    own_voter: Option<Arc<Voter>>,
) {
    let task_spawner = peers.cluster.network.platform().task_spawner();
    task_spawner.spawn(Driver { peers, ownership, own_voter }.run());
}

impl Driver {
    async fn run(self) {
        let peers = &*self.peers;
        let ownership = &self.ownership.inner;
        let mut client = LeaseClient::new(peers.me().clone(), peers.timing(), Instant::now());
        let mut calls = FuturesUnordered::new();
        loop {
            let now = self.now();
            client.handle_timeout(now);
            self.publish(&mut client);
            let host = ownership.read(|state| self.host_state(state));
            for call in client.poll_calls(&host, &self.candidates(&client, now.instant), now) {
                calls.push(async move {
                    let response = call_leader(peers, &call.to, call.request.clone()).await;
                    (call, response)
                });
            }
            tokio::select! {
                biased;
                Some((call, response)) = calls.next() => {
                    client.handle_response(call, response, self.now());
                }
                () = ownership.until(|state| (self.host_state(state) != host).then_some(())) => {}
                () = sleep_until(client.next_deadline(now)) => {}
            }
        }
    }

    fn host_state(&self, state: &OwnershipInner) -> HostState {
        let limit = MAX_RELEASED.min(self.peers.part_len() / BYTES_PER_RELEASED);
        let released = state.released().into_iter().take(limit).collect();
        HostState { offers: state.offers.clone(), released }
    }

    fn now(&self) -> Now {
        Now { instant: Instant::now(), uptime: self.peers.cluster.network.platform().uptime() }
    }

    /// The nodes that may be the leader. During a change of voters, the leader can be a member that
    /// this node's list lacks. So a search includes the voters that the last leader has reported, and
    /// a long search includes every member.
    fn candidates(&self, client: &LeaseClient, now: Instant) -> Vec<Address> {
        let mut candidates = self.peers.settings.voters.clone();
        candidates.extend(client.reported_voters.iter().cloned());
        if client.is_long_without_leader(now) {
            let members = self.peers.cluster.view.members();
            candidates.extend(members.into_iter().map(|member| member.id.address));
        }
        candidates.retain(|address| self.peers.reachable_node(address).is_some());
        candidates
    }

    fn publish(&self, client: &mut LeaseClient) {
        let events = client.take_events();
        if events.contains(&ClientEvent::StillNoLeader) {
            let peers = self.peers.clone();
            let membership =
                self.own_voter.as_ref().map(|voter| voter.membership()).unwrap_or_default();
            self.peers.cluster.network.platform().task_spawner().spawn(async move {
                peers.warn(format!(
                    "entities wait for the quorum: {}",
                    why_no_leader(&peers, membership).await
                ));
            });
        }
        if events.contains(&ClientEvent::LeaseRanOut) {
            tracing::warn!(
                "the quorum has not renewed this node's lease, so this node aborts its entities"
            );
        }
        let voter_health = self.voter_health(client);
        let has_joined = client.leader().is_some() && self.has_own_voter_joined();
        self.ownership.inner.update(|state| {
            state.has_joined = has_joined;
            state.leader = client.leader().cloned();
            state.voter_health = voter_health;
            for event in events {
                self.apply(state, event);
            }
        });
    }

    fn apply(&self, state: &mut OwnershipInner, event: ClientEvent) {
        match event {
            ClientEvent::NewTable(group, table) => {
                state.group = Some(group);
                state.table = table;
                state.revision += 1;
            }
            ClientEvent::LeaseConfirmed { id, ends_at } => match &state.lease {
                Some(lease) => {
                    debug_assert_eq!(lease.id, id, "a held lease keeps its id");
                    lease.extend(ends_at);
                }
                None => {
                    let platform = self.peers.cluster.network.platform().clone();
                    state.lease = Some(Arc::new(NodeLease::new(id, ends_at, platform)));
                    state.revision += 1;
                }
            },
            // An entity checks the lease before it does any work. This stops the idle ones too.
            ClientEvent::LeaseRanOut | ClientEvent::LeaseDropped => state.give_up_lease(),
            ClientEvent::StillNoLeader => {}
        }
    }

    /// Whether this node's voter votes, and has caught up with the table that this node knows. It
    /// is true on a node that is not listed as a voter.
    fn has_own_voter_joined(&self) -> bool {
        let is_listed = self.peers.settings.voters.contains(&self.peers.me().address);
        let version = self.ownership.inner.read(|state| state.group.map(|_| state.table.version));
        match self.own_voter.as_ref().filter(|_| is_listed) {
            Some(voter) => version.is_some_and(|version| voter.has_joined(version)),
            None => true,
        }
    }

    /// The leader's report, and what this node can see for itself.
    fn voter_health(&self, client: &LeaseClient) -> BTreeMap<Address, VoterHealth> {
        let mut health = client.voter_health.clone();
        for address in &self.peers.settings.voters {
            if self.peers.reachable_node(address).is_none() {
                health.entry(address.clone()).or_insert(VoterHealth::NotAnswering);
            }
        }
        let own_address = &self.peers.me().address;
        if let Some(voter) = &self.own_voter
            && self.peers.settings.voters.contains(own_address)
        {
            let own = voter.disk_report().health(self.peers.timing());
            if own != VoterHealth::Healthy || !health.contains_key(own_address) {
                health.insert(own_address.clone(), own);
            }
        }
        health
    }
}
