//! Exposing this node's actors, and looking up the actors of other nodes.

use std::sync::OnceLock;
use std::time::Duration;

use airside_core::internal::actors::root;
use airside_core::internal::delivery::DeliveryError;
use airside_core::{Actor, ActorRef, AskError, ErrorKind, Props, RemoteMessage, SpawnError};
use airside_remote::{Address, NodeId};
use tokio::time::{sleep, timeout};

use super::{Cluster, run_on};
use crate::membership::{Member, MembershipCommand, discover};
use crate::receptionist::find;

/// The pause before a lookup tries again, when the node cannot be reached.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

impl Cluster {
    /// Lets peers look `actor` up by its path.
    pub fn expose<M: RemoteMessage>(&self, actor: &ActorRef<M>) {
        self.receptionist.expose(&self.context, actor);
    }

    /// Spawns and exposes an actor that runs on the network thread, so that it answers even if the
    /// users' actors block all their threads. It must neither block nor run user code.
    pub fn spawn_system_actor<A: Actor, M: RemoteMessage>(
        &self,
        name: &str,
        props: Props<A>,
        to_message: fn(M) -> A::Message,
    ) -> Result<(), SpawnError> {
        self.expose(&root(&self.system_actors).spawn_internal(name, props)?.map(to_message));
        Ok(())
    }

    /// Returns the actor that `member` has exposed at `path`. It tries only once.
    pub async fn find_on<M: RemoteMessage>(
        &self,
        member: &Member,
        path: &str,
    ) -> Result<ActorRef<M>, AskError> {
        find(&self.context, &member.id, path, Duration::MAX).await
    }

    /// Returns the actor that the node at `address` has exposed at `path`. While the node cannot be
    /// reached, the lookup tries again for up to `limit`.
    pub async fn lookup<M: RemoteMessage>(
        &self,
        address: &str,
        path: &str,
        limit: Duration,
    ) -> Result<ActorRef<M>, AskError> {
        let lookup_error = |kind, why: String| {
            DeliveryError::before_delivery(kind)
                .because(why)
                .attempting(format_args!("look up {address}{path}"))
        };
        let address = address
            .parse::<Address>()
            .map_err(|error| lookup_error(ErrorKind::NotFound, error.to_string()))?;
        let attempts = async {
            loop {
                let node = match self.context.view.member(&address) {
                    Some(member) => Some(member.id),
                    None => self.join_address(address.clone()).await,
                };
                if let Some(node) = node {
                    match find(&self.context, &node, path, Duration::MAX).await {
                        Err(error) if error.kind() == ErrorKind::Unreachable => {}
                        result => return result,
                    }
                }
                sleep(RETRY_PAUSE).await;
            }
        };
        timeout(limit, attempts).await.map_err(|_| {
            lookup_error(ErrorKind::Unreachable, format!("no answer within {limit:?}"))
        })?
    }

    /// Joins the nodes at `address`, and returns the first that answers. The address may be a name
    /// that the node does not advertise.
    async fn join_address(&self, address: Address) -> Option<NodeId> {
        let network = self.context.network.clone();
        let membership = self.membership.clone();
        let discovery = async move {
            let first = OnceLock::new();
            discover(&network, &address, |node| {
                first.get_or_init(|| node.clone());
                let _ = membership.send(MembershipCommand::Discovered(node));
            })
            .await;
            first.into_inner()
        };
        run_on(&self.network().platform().task_spawner(), discovery).await?
    }
}
