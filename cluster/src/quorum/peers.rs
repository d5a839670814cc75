//! Calling the quorum service of other nodes, by address.

use std::collections::BTreeMap;
use std::time::Duration;

use airside_core::internal::Lock;
use airside_core::{ActorRef, ErrorKind, ReplyTo};
use airside_remote::{Address, NodeId};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::protocol::{Call, SERVICE, Standing};
use crate::lookup::find;
use crate::settings::QuorumSettings;
use crate::site::Site;

pub(super) struct Peers {
    pub(super) site: Site,
    pub(super) settings: QuorumSettings,
    services: Lock<BTreeMap<Address, (NodeId, ActorRef<Call>)>>,
}

impl Peers {
    pub(super) fn new(site: Site, settings: QuorumSettings) -> Self {
        Self { site, settings, services: Lock::default() }
    }

    pub(super) fn me(&self) -> &NodeId {
        self.site.network.id()
    }

    /// How long a call may take, and how often a lease is renewed.
    pub(super) fn beat(&self) -> Duration {
        self.settings.lease / 5
    }

    /// The run of the node at `address`, if it is a member that answers.
    pub(super) fn answering(&self, address: &Address) -> Option<NodeId> {
        self.site.view.member(address).filter(|member| member.answers).map(|member| member.id)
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
        call: impl FnOnce(ReplyTo<T>) -> Call,
        limit: Duration,
    ) -> Option<T> {
        let calling = async {
            let answer = self.service(address).await?.ask(call, Duration::MAX).await;
            if let Err(error) = &answer
                && matches!(error.kind(), ErrorKind::TooLarge | ErrorKind::Decode)
            {
                self.site.network.complain(error.to_string());
            }
            answer.ok()
        };
        timeout(limit, calling).await.ok()?
    }

    async fn service(&self, address: &Address) -> Option<ActorRef<Call>> {
        let node = self.answering(address)?;
        let known = self.services.lock().get(address).filter(|it| it.0 == node).cloned();
        if let Some((_, service)) = known {
            return Some(service);
        }
        let service = find(&self.site, &node, &format!("/{SERVICE}"), Duration::MAX).await.ok()?;
        let mut services = self.services.lock();
        services.retain(|address, _| self.answering(address).is_some());
        services.insert(address.clone(), (node, service.clone()));
        Some(service)
    }

    pub(super) async fn standing(&self, address: &Address) -> Option<Standing> {
        self.call(address, Call::Standing, self.beat() / 2).await
    }

    /// Of those at `addresses` that answer.
    pub(super) async fn standings(
        &self,
        addresses: impl IntoIterator<Item = Address>,
    ) -> BTreeMap<Address, Standing> {
        let mut asking = Vec::new();
        for address in addresses {
            asking.push(async { self.standing(&address).await.map(|it| (address, it)) });
        }
        join_all(asking).await.into_iter().flatten().collect()
    }

    /// What is wrong, if one of `standings` has another list of voters than this node.
    pub(super) fn discord(&self, standings: &BTreeMap<Address, Standing>) -> Option<String> {
        let own = &self.settings.voters;
        let (address, other) = standings.iter().find(|(_, standing)| standing.voters != *own)?;
        Some(format!("{address} has the voters {:?}, but this node has {own:?}", other.voters))
    }
}
