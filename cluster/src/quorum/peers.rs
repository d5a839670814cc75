//! Calling the quorum service of other nodes, by address.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::util::Lock;
use airside_core::{ActorRef, ErrorKind, ReplyTo};
use airside_remote::{Address, NodeId};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::protocol::{QuorumRequest, SERVICE, VoterStatus};
use crate::context::ClusterContext;
use crate::lookup::find;
use crate::settings::QuorumSettings;

pub(super) struct QuorumPeers {
    pub(super) cluster: ClusterContext,
    pub(super) settings: QuorumSettings,
    services: Lock<BTreeMap<Address, (NodeId, ActorRef<QuorumRequest>)>>,
}

impl QuorumPeers {
    pub(super) fn new(cluster: ClusterContext, settings: QuorumSettings) -> Self {
        Self { cluster, settings, services: Lock::default() }
    }

    pub(super) fn me(&self) -> &NodeId {
        self.cluster.network.id()
    }

    /// How long a call may take, and how often a lease is renewed.
    pub(super) fn renew_interval(&self) -> Duration {
        self.settings.lease / 5
    }

    /// The run of the node at `address`, if it is a member that answers.
    pub(super) fn answering(&self, address: &Address) -> Option<NodeId> {
        self.cluster.view.member(address).filter(|member| member.answers).map(|member| member.id)
    }

    /// This node counts, even if the list has dropped it.
    pub(super) fn reaches_most_voters(&self) -> bool {
        let voters = &self.settings.voters;
        let others =
            voters.iter().filter(|it| **it != self.me().address && self.answering(it).is_some());
        2 * (others.count() + 1) > voters.len()
    }

    /// `None` if no answer comes within `limit`.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        address: &Address,
        call: impl FnOnce(ReplyTo<T>) -> QuorumRequest,
        limit: Duration,
    ) -> Option<T> {
        let calling = async {
            let answer = self.service(address).await?.ask(call, Duration::MAX).await;
            if let Err(error) = &answer
                && matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Decode)
            {
                self.cluster.network.warn_throttled(error.to_string());
            }
            answer.ok()
        };
        timeout(limit, calling).await.ok()?
    }

    async fn service(&self, address: &Address) -> Option<ActorRef<QuorumRequest>> {
        let node = self.answering(address)?;
        let known = self.services.lock().get(address).filter(|it| it.0 == node).cloned();
        if let Some((_, service)) = known {
            return Some(service);
        }
        let service =
            find(&self.cluster, &node, &format!("/{SERVICE}"), Duration::MAX).await.ok()?;
        let mut system = self.services.lock();
        system.retain(|address, _| self.answering(address).is_some());
        system.insert(address.clone(), (node, service.clone()));
        Some(service)
    }

    pub(super) async fn voter_status(&self, address: &Address) -> Option<VoterStatus> {
        self.call(address, QuorumRequest::Status, self.renew_interval() / 2).await
    }

    /// Of those at `addresses` that answer.
    pub(super) async fn voter_statuses(
        &self,
        addresses: impl IntoIterator<Item = Address>,
    ) -> BTreeMap<Address, VoterStatus> {
        let mut asking = Vec::new();
        for address in addresses {
            asking.push(async { self.voter_status(&address).await.map(|it| (address, it)) });
        }
        join_all(asking).await.into_iter().flatten().collect()
    }

    /// What is wrong, if one of `voter_statuses` has another list of voters than this node.
    pub(super) fn voter_mismatch(
        &self,
        statuses: &BTreeMap<Address, VoterStatus>,
    ) -> Option<String> {
        let own = &self.settings.voters;
        let (address, other) = statuses.iter().find(|(_, status)| status.voters != *own)?;
        Some(format!("{address} has the voters {:?}, but this node has {own:?}", other.voters))
    }
}
