//! Calls the quorum service of a node, given the node's address.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ErrorKind, ReplyTo};
use airside_remote::{Address, NodeId};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::protocol::{QuorumRequest, SERVICE_NAME, VoterStatus};
use crate::context::ClusterContext;
use crate::receptionist::find;
use crate::settings::QuorumSettings;

/// A client for the quorum services of the cluster's members, including this node.
pub(super) struct QuorumPeers {
    pub(super) cluster: ClusterContext,
    pub(super) settings: QuorumSettings,
    services: Lock<BTreeMap<Address, CachedService>>,
}

/// The quorum service that a lookup has found on one incarnation of a node.
struct CachedService {
    node: NodeId,
    service: ActorRef<QuorumRequest>,
}

impl QuorumPeers {
    pub(super) fn new(cluster: ClusterContext, settings: QuorumSettings) -> Self {
        Self { cluster, settings, services: Lock::default() }
    }

    pub(super) fn me(&self) -> &NodeId {
        self.cluster.network.id()
    }

    /// How often a lease is renewed, which is also the timeout of a renewal.
    pub(super) fn renew_interval(&self) -> Duration {
        self.settings.lease / 5
    }

    /// The incarnation of the node at `address`, if that node is a member and is reachable.
    pub(super) fn reachable_node(&self, address: &Address) -> Option<NodeId> {
        self.cluster
            .view
            .member(address)
            .filter(|member| member.is_answering)
            .map(|member| member.id)
    }

    /// Whether this node can reach a majority of the configured voters. It counts itself, even if
    /// it has been removed from the list.
    pub(super) fn reaches_majority(&self) -> bool {
        let voters = &self.settings.voters;
        let reachable_others = voters
            .iter()
            .filter(|voter| **voter != self.me().address && self.reachable_node(voter).is_some());
        2 * (reachable_others.count() + 1) > voters.len()
    }

    /// Asks the service at `address`. Returns `None` if the ask fails, or takes over `time_limit`.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        address: &Address,
        request: impl FnOnce(ReplyTo<T>) -> QuorumRequest,
        time_limit: Duration,
    ) -> Option<T> {
        let calling = async {
            let result = self.service(address).await?.ask(request, Duration::MAX).await;
            // Callers retry without a log line, but a retry does not cure these two errors.
            if let Err(error) = &result
                && matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Decode)
            {
                self.cluster.network.warn_throttled(error.to_string());
            }
            result.ok()
        };
        timeout(time_limit, calling).await.ok()?
    }

    /// The service of the node at `address`. It is looked up once for each incarnation.
    async fn service(&self, address: &Address) -> Option<ActorRef<QuorumRequest>> {
        let node = self.reachable_node(address)?;
        if let Some(cached) = self.services.lock().get(address)
            && cached.node == node
        {
            return Some(cached.service.clone());
        }
        let service =
            find(&self.cluster, &node, &format!("/{SERVICE_NAME}"), Duration::MAX).await.ok()?;
        let mut services = self.services.lock();
        services.retain(|address, _| self.reachable_node(address).is_some());
        services.insert(address.clone(), CachedService { node, service: service.clone() });
        Some(service)
    }

    pub(super) async fn voter_status(&self, address: &Address) -> Option<VoterStatus> {
        self.call(address, QuorumRequest::Status, self.renew_interval() / 2).await
    }

    /// Asks all of `addresses` at once, and returns the statuses of the nodes that answer.
    pub(super) async fn voter_statuses(
        &self,
        addresses: impl IntoIterator<Item = Address>,
    ) -> BTreeMap<Address, VoterStatus> {
        let mut calls = Vec::new();
        for address in addresses {
            calls.push(async { self.voter_status(&address).await.map(|status| (address, status)) });
        }
        join_all(calls).await.into_iter().flatten().collect()
    }

    /// Describes the mismatch, if a node in `statuses` has a different list of voters than this
    /// node.
    pub(super) fn voter_mismatch(
        &self,
        statuses: &BTreeMap<Address, VoterStatus>,
    ) -> Option<String> {
        let own = &self.settings.voters;
        let (address, other) = statuses.iter().find(|(_, status)| status.voters != *own)?;
        Some(format!("{address} has the voters {:?}, but this node has {own:?}", other.voters))
    }
}
